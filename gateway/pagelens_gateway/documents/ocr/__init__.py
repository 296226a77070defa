"""Reading from a page's pixels whatever its text layer lacks.

Three steps, each dearer than the last and each given only what the last one left: find ink that no known word
accounts for, find lines of text in it, and read those lines. Most pages stop at the first, which loads no model.
"""

import math
from collections.abc import Callable

from pagelens_gateway.documents.ocr.ink import Pixels, covered_by, regions
from pagelens_gateway.documents.words import Words, join

# A letter page at 103 DPI is enough to find lines. They are read from twice that.
_SEARCHED_PIXELS, _ZOOM = 1_000_000, 2


def read(
    draw: Callable[[int, int], Pixels], size: tuple[float, float], known: Words, enlarge: float = math.inf
) -> tuple[Words, str]:
    """The words that are not `known`, and a note for the user. `draw` gives the page at a width and height."""
    # A receipt or a screenshot of a long web page has small text for its area.
    pixels = _SEARCHED_PIXELS * min(max(max(size) / min(size) / 2, 1), 4)
    scale = min(math.sqrt(pixels / (size[0] * size[1])), enlarge)
    width, height = (int(side * scale) for side in size)
    if min(width, height) < 8:
        return Words(), ""
    page, covered = draw(width, height), covered_by(known, width, height)
    if not (inked := regions(page, covered)):
        return Words(), ""

    from pagelens_gateway.documents.ocr import lines

    found, note = lines.read(page, lambda: draw(_ZOOM * width, _ZOOM * height), inked, covered)
    # A text layer that another OCR program left may lie beside the ink and not on it.
    layer = _squeezed(known.text)
    new = [line for line in found if len(text := _squeezed(line.text)) < 12 or text not in layer]
    return join(new), note


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
