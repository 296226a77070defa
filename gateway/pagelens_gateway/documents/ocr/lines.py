"""From regions of a page to its lines of words, whichever way up they are, in the order of reading.

A line is four corners, clockwise from the top left of its text. Rolling them turns the line by a right angle.
"""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from pagelens_gateway.documents.ocr.ink import Mask, Pixels, Region
from pagelens_gateway.documents.ocr.models import LINE_HEIGHT, Reading, find_lines, read_line
from pagelens_gateway.documents.ocr.order import reading_order
from pagelens_gateway.documents.words import Points, Words, code_points, locate

_SMALL_PRINT = 11  # pixels of line height, under which lines run together or are missed
_DOUBTFUL, _LEGIBLE, _SURE = 0.7, 0.9, 0.95
_WIDEST_CHARACTER, _WIDEST_ICON = 2 * LINE_HEIGHT, 4 * LINE_HEIGHT
_MISREAD_COLUMNS = 20 * LINE_HEIGHT  # about a line of print; less is a logo or a stamp
_SAMPLED_LINES, _SAMPLED_COLUMNS = 3, 320
# About 60,000 characters. A bound in work and not in time, so that a page always gives the same text.
PAGE_COLUMNS = 1_000_000
_LINE_COLUMNS = 8000
_TOO_MUCH = "it holds more text than OCR reads on one page, and the rest was left out; split the page"
_MISREAD = (
    "OCR could not read much of it, and reads only clear print in Latin, Chinese or Japanese script; "
    "use a visual model, or a copy with a text layer"
)


def read(page: Pixels, enlarged: Callable[[], Pixels], regions: list[Region], covered: Mask) -> tuple[list[Words], str]:
    """The lines that are not `covered`, and a note for the user if that is not all of them."""
    enlarged = cache(enlarged)
    found = [line for region in regions for line in _find(page, enlarged, region) if not _is_covered(line, covered)]
    if not found:
        return [], ""
    sharp = enlarged()
    lines = _upright(np.array(found) * len(sharp) / len(page), sharp)
    words: list[Words] = []
    columns = misread = 0
    for line in lines[reading_order(lines)]:
        strip = _cut(sharp, line)
        if (columns := columns + strip.shape[1]) > PAGE_COLUMNS:
            return words, _TOO_MUCH
        if (reading := read_line(strip)).confidence >= _DOUBTFUL:
            words.append(_placed(reading, line / sharp.shape[1::-1]))
        misread += strip.shape[1] * _is_misread(reading, strip)
    return words, _MISREAD if misread > max(columns / 2, _MISREAD_COLUMNS) else ""


def _is_misread(reading: Reading, strip: Pixels) -> bool:
    """Letters that are not in its alphabet come out as others that it doubts, or as spaces that it is sure of."""
    columns, characters = strip.shape[1], len("".join(reading.text.split()))
    return columns >= _WIDEST_ICON and (reading.confidence < _LEGIBLE or characters < columns // _WIDEST_CHARACTER)


def _find(page: Pixels, enlarged: Callable[[], Pixels], region: Region) -> Points:
    rows, columns = region
    image, zoom = page[region], 1
    if not len(lines := find_lines(image)):
        return lines
    sides = _sides(lines)
    if len(lines) >= _SAMPLED_LINES and np.median(sides.min(axis=1)) < _SMALL_PRINT:
        zoom = len(enlarged()) // len(page)
        image = enlarged()[zoom * rows.start : zoom * rows.stop, zoom * columns.start : zoom * columns.stop]
    if sides[:, 1].sum() > 2 * sides[:, 0].sum():  # on its side, where the finder misses headings
        turned = np.roll(find_lines(np.rot90(image)), 1, axis=1)
        lines = np.stack([image.shape[1] - turned[..., 1], turned[..., 0]], axis=2)
    elif zoom > 1:
        lines = find_lines(image)
    on_page: Points = lines / zoom + np.array([columns.start, rows.start])
    return on_page


def _is_covered(line: Points, covered: Mask) -> bool:
    """Judged along its middle, since the finder leaves a margin."""
    middle = line.mean(axis=0)
    ends = (line[:2].mean(axis=0), line[1:3].mean(axis=0))
    reach = max((end - middle for end in ends), key=lambda arm: float(arm @ arm))
    x, y = np.linspace(middle - reach, middle + reach, 32).astype(int).T
    return bool(covered[y.clip(0, len(covered) - 1), x.clip(0, covered.shape[1] - 1)].mean() > 0.5)


def _sides(lines: Points) -> Points:
    """(lines, 2): length and height."""
    sides: Points = np.linalg.norm(lines[:, [1, 3]] - lines[:, :1], axis=2)
    return sides


def _upright(lines: Points, page: Pixels) -> Points:
    """Lines that run across are all one way up, and so are those that run down, such as the labels of an axis."""
    length, height = _sides(lines).T
    across, down = length > 2 * height, height > 2 * length
    # The shape of a character or two says nothing of their direction, so they follow most of the page.
    down = ~across if height[down].sum() > length[~down].sum() else down
    lines = np.where(down[:, None, None], np.roll(lines, -1, axis=1), lines)
    for group in (down, ~down):
        if group.any() and _upside_down(lines[group], page):
            lines[group] = np.roll(lines[group], 2, axis=1)
    return lines


def _upside_down(lines: Points, page: Pixels) -> bool:
    length, height = _sides(lines).T
    longest = lines[np.argsort(-length / height, kind="stable")[:_SAMPLED_LINES]]
    strips = [_cut(page, line)[:, :_SAMPLED_COLUMNS] for line in longest]
    as_found = [read_line(strip) for strip in strips]
    if min(reading.confidence for reading in as_found) > _SURE:
        return False
    turned = [read_line(strip[::-1, ::-1]) for strip in strips]
    # By a clear margin, since 6 and 9, or 0, 1 and 8, read well both ways.
    return sum(reading.confidence - 0.05 for reading in turned) > sum(reading.confidence for reading in as_found)


def _cut(page: Pixels, line: Points) -> Pixels:
    """The line, straightened, at the reader's height."""
    ((length, height),) = _sides(line[None])
    width = int(np.clip(round(LINE_HEIGHT * length / height / 8) * 8, 16, _LINE_COLUMNS))
    # Warping does not average, so large print is cut out large and then shrunk.
    zoom = max(1, round(height / LINE_HEIGHT))
    size = (zoom * width, zoom * LINE_HEIGHT)
    to_page = np.stack([(line[1] - line[0]) / size[0], (line[3] - line[0]) / size[1], line[0]], axis=1)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    strip = cv2.warpAffine(page, to_page, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(strip, (width, LINE_HEIGHT), interpolation=cv2.INTER_AREA))


def _placed(reading: Reading, line: Points) -> Words:
    along = reading.extents[:, :, None]
    corners = np.hstack([line[0] + along * (line[1] - line[0]), line[3] + along * (line[2] - line[3])])
    return locate(code_points(reading.text), lambda indices: corners[indices])
