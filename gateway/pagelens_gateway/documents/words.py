"""Where a page's words stand: each one's span in the text, and its box on the page as a viewer shows it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Spans are in code points. A box is left, top, right, bottom, in 65,535ths of the page from its top left corner.
WORD = np.dtype([("span", "<u4", 2), ("box", "<u2", 4)])


def pack_words(spans: Sequence[tuple[int, int]], corners: NDArray[np.float64]) -> bytes:
    """`corners` is (words, 2, 2): two opposite corners of each box, as x and y from 0 to 1."""
    words = np.empty(len(spans), WORD)
    if spans:
        words["span"] = spans
        words["box"] = np.rint(np.sort(np.nan_to_num(corners), axis=1).reshape(-1, 4).clip(0, 1) * 65535)
    return words.tobytes()
