"""The host's share of the packed forward pass: every index, worked out before the first kernel starts.

A cell is one of the decoder's tokens. It is 2 x 2 patches, which are the vision tower's. The tower sees a page's
cells window by window, so that each window is one run of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pagelens_embedder.visual.pages import raster
from pagelens_embedder.visual.pieces import Piece

Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Geometry:
    patch: int  # pixels along a patch's side
    merge: int  # patches along a cell's side
    window: int  # cells along a window's side

    @classmethod
    def of(cls, config: Any) -> "Geometry":
        patch, merge = config.patch_size, config.spatial_merge_size
        return cls(patch, merge, config.window_size // (patch * merge))

    def patches(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """(height, width, 3) -> (patches, patch x patch x 3), in the tower's order."""
        rows, columns = (side // (self.patch * self.merge) for side in pixels.shape[:2])
        cells = pixels.reshape(rows, self.merge, self.patch, columns, self.merge, -1).transpose(0, 3, 1, 4, 2, 5)
        row, column = np.divmod(_windows(self, rows, columns).order, columns)
        patches: NDArray[np.uint8] = cells[row, column].reshape(-1, self.patch**2 * 3)
        return patches


@dataclass(frozen=True)
class _Windows:
    order: Indices  # (cells,): the raster index of each cell, in the tower's order
    lengths: Indices  # (windows,): patches in each
    positions: Indices  # (patches, 2): row and column


@lru_cache(maxsize=256)
def _windows(geometry: Geometry, rows: int, columns: int) -> _Windows:
    cells = raster(rows, columns)
    window = cells[:, 0] // geometry.window * -(-columns // geometry.window) + cells[:, 1] // geometry.window
    order = window.argsort(kind="stable").astype(np.int32)
    positions = cells[order, None] * geometry.merge + raster(geometry.merge, geometry.merge)
    return _Windows(order, np.bincount(window).astype(np.int32) * geometry.merge**2, positions.reshape(-1, 2))


@dataclass(frozen=True)
class PackedText:
    ids: Indices  # (tokens,)
    positions: Indices  # (tokens, 3): time, row and column
    lengths: Indices  # (sequences,)

    def padded(self, tokens: int, sequences: int) -> "PackedText":
        """To a fixed shape. The spare tokens are one more sequence, and those after it are empty."""
        spare = tokens - len(self.ids)
        lengths = np.zeros(sequences, np.int32)
        lengths[: len(self.lengths) + 1] = [*self.lengths, spare]
        ids = np.concatenate([self.ids, np.zeros(spare, np.int32)])
        return PackedText(ids, np.concatenate([self.positions, np.zeros((spare, 3), np.int32)]), lengths)


@dataclass(frozen=True)
class PackedPages:
    positions: Indices  # (patches, 2)
    window_lengths: Indices
    page_lengths: Indices
    destinations: Indices  # (cells,): the row of each among the decoder's tokens


def pack_text(pieces: Sequence[Piece]) -> PackedText:
    ids = np.concatenate([piece.ids for piece in pieces], dtype=np.int32)
    lengths = np.array([len(piece.ids) for piece in pieces], np.int32)
    return PackedText(ids, np.concatenate([_positions(piece) for piece in pieces]), lengths)


def pack_pages(pieces: Sequence[Piece], geometry: Geometry) -> PackedPages:
    """At least one piece is a page."""
    pages, destinations, start = [], [], 0
    for piece in pieces:
        if piece.image:
            first, rows, columns = _placement(piece)
            pages.append(_windows(geometry, rows, columns))
            destinations.append(start + first + pages[-1].order)
        start += len(piece.ids)
    return PackedPages(
        positions=np.concatenate([page.positions for page in pages]),
        window_lengths=np.concatenate([page.lengths for page in pages]),
        page_lengths=np.array([len(page.positions) for page in pages], np.int32),
        destinations=np.concatenate(destinations),
    )


def _placement(page: Piece) -> tuple[int, int, int]:
    """The index of a page's first visual token, and its rows and columns."""
    visual = np.flatnonzero(page.origins[:, 0] >= 0)
    last_row, last_column = page.origins[visual[-1]].tolist()
    return int(visual[0]), last_row + 1, last_column + 1


def _positions(piece: Piece) -> Indices:
    """Text counts up on all three axes. An image is one moment, and text resumes past its longer side."""
    positions = np.arange(len(piece.ids), dtype=np.int32)[:, None].repeat(3, axis=1)
    if piece.image:
        first, rows, columns = _placement(piece)
        end = first + rows * columns
        positions[first:end, 0] = first
        positions[first:end, 1:] = first + piece.origins[first:end]
        positions[end:] -= rows * columns - max(rows, columns)
    return positions
