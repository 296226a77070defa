"""The order in which to read lines: row by row, as a table is read, but with each paragraph kept whole."""

import numpy as np

from pagelens_gateway.documents.words import Points

_PROSE = 10  # a line this many times longer than high is taken to run on into the one below


def reading_order(lines: Points) -> list[int]:
    """`lines` is (lines, 4, 2), each clockwise from the top left of its text."""
    # Measured along the text, which undoes both a turned page and a skewed scan.
    right = (lines[:, 1] - lines[:, 0]).sum(axis=0)
    right /= np.linalg.norm(right) or 1
    x, y = lines @ right, lines @ np.array([-right[1], right[0]])
    left, end, middle, height = x.min(axis=1), x.max(axis=1), y.mean(axis=1), np.ptp(y, axis=1)

    downwards = np.argsort(middle, kind="stable")
    rows, row = np.empty(len(lines)), downwards[0]
    for line in downwards:
        if middle[line] - middle[row] > min(height[line], height[row]) / 2:
            row = line
        rows[line] = middle[row]

    order: list[int] = []
    unread = np.ones(len(lines), np.bool_)
    for line in np.lexsort((left, rows)):
        while unread[line]:
            unread[line] = False
            order.append(int(line))
            if end[line] - left[line] > _PROSE * height[line]:
                drop = (middle - middle[line]) / height[line]
                (below,) = np.nonzero(unread & (drop > 0.4) & (drop < 1.6) & (left < end[line]) & (end > left[line]))
                below = below[drop[below] < drop[below].min(initial=np.inf) + 0.4]
                if len(below) == 1:  # more would be the columns under a heading
                    line = below[0]
    return order
