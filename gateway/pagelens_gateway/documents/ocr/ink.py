"""Where a page may show text that its text layer lacks.

One test serves scans, slides, screenshots in a manual, and letters drawn as outlines. Print is full of pixels where
the shade changes both across and down. Rules, table borders, flat fills and gradients have almost none.
"""

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.documents.words import Words

Pixels = NDArray[np.uint8]  # (height, width, RGB)
Mask = NDArray[np.bool_]
Region = tuple[slice, slice]  # rows, columns

_CONTRAST = 16  # of 255
_TILE = 16  # pixels: about a line of body text
_TILE_CORNERS = 12
_FEWEST_TILES = 12  # beside a text layer, less than a few words is a bullet or an icon
_MARGIN_TILES = 2
_LARGEST_WORD = 0.02  # of the page; the box of a slanted watermark would hide all that is under it


def covered_by(words: Words, width: int, height: int) -> Mask:
    covered = np.zeros((height, width), np.bool_)
    boxes = words.boxes[(words.boxes[:, 2:] - words.boxes[:, :2]).prod(axis=1) < _LARGEST_WORD]
    grown = (boxes * (width, height, width, height) + (-2, -2, 3, 3)).clip(0).astype(int)
    for left, top, right, bottom in grown.tolist():
        covered[top:bottom, left:right] = True
    return covered


def regions(page: Pixels, covered: Mask) -> list[Region]:
    """Bands of the page, top to bottom, that hold such ink outside what is `covered`."""
    shade = np.minimum(np.minimum(page[..., 0], page[..., 1]), page[..., 2]).astype(np.int16)
    inner = shade[1:, 1:]
    edges = abs(inner - shade[1:, :-1]) > _CONTRAST
    corners = edges & (abs(inner - shade[:-1, 1:]) > _CONTRAST) & ~covered[1:, 1:]
    if covered.any():
        tiles = _tiles_with(corners, _TILE_CORNERS)
        if len(tiles) < _FEWEST_TILES:
            return []
    elif np.count_nonzero(corners) >= _TILE_CORNERS:
        tiles = _tiles_with(edges, 1)  # the page has nothing else, so no ink is passed over
    else:
        return []
    # Besides saving time, cropping helps: the finder overlooks a word that stands alone on a page.
    bands = np.split(tiles, np.flatnonzero(np.diff(tiles[:, 0]) > 2 * _MARGIN_TILES) + 1)
    return [(_around(band[:, 0]), _around(band[:, 1])) for band in bands]


def _tiles_with(marks: Mask, least: int) -> NDArray[np.intp]:
    """(tiles, 2): row and column, top to bottom."""
    rows, columns = np.divmod(np.flatnonzero(marks), marks.shape[1])
    across = marks.shape[1] // _TILE + 1
    counts = np.bincount(rows // _TILE * across + columns // _TILE)
    return np.stack(np.divmod(np.flatnonzero(counts >= least), across), axis=1)


def _around(tiles: NDArray[np.intp]) -> slice:
    return slice(max(0, int(tiles.min()) - _MARGIN_TILES) * _TILE, (int(tiles.max()) + 1 + _MARGIN_TILES) * _TILE)
