"""A query in the forms that the kernels take."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pagelens_gateway.index.encoding import half_norms, padded
from pagelens_gateway.index.kernels.paths import LANES, PATH, Path
from pagelens_proto.vectors import Floats


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    begin = -room.ctypes.data % 64
    return room[begin : begin + size].view(dtype).reshape(shape)


def pack(query: NDArray[Any], group: int, lanes: int = LANES) -> NDArray[Any]:
    """(tokens, stride) to [block][stride / group][token][group], with zero tokens to fill it."""
    tokens, stride = query.shape
    blocks = -(-tokens // (2 * lanes))
    filled = np.zeros((blocks * 2 * lanes, stride), query.dtype)
    filled[:tokens] = query
    packed = aligned((blocks, stride // group, 2 * lanes, group), query.dtype)
    packed[:] = filled.reshape(blocks, 2 * lanes, -1, group).swapaxes(1, 2)
    return packed


def round_query(query: Floats, code_norm: float, path: Path = PATH) -> tuple[Any, Any, Floats, Floats]:
    """The packed bytes, the sums' start values, each token's step, and what rounding took from each token."""
    steps = np.abs(query).max(axis=1) / np.float32(127)
    if path.sum_bits == 16:
        # Pairs of products saturate beyond +-64. By Cauchy-Schwarz, `room` keeps each true half sum inside int16.
        room = 32767 / max(code_norm * 1.001, 1)
        steps = np.maximum(steps * np.float32(127 / 64), half_norms(query).max(axis=1) / np.float32(room))
    steps = np.maximum(steps, np.finfo(np.float32).tiny)
    codes = np.rint(query / steps[:, None])
    while path.sum_bits == 16 and (over := half_norms(codes).max(axis=1) > room).any():  # rounding lengthened them
        steps[over] *= 1.02
        codes = np.rint(query / steps[:, None])
    packed = pack(codes.astype(np.int8), 4, path.lanes)
    # Each sum starts at minus what the pages' offset will add to it, wrapping as the sum does.
    by_place = -path.offset * packed.sum(axis=1, dtype=np.int32)
    if path.sum_bits == 16:
        start = (by_place[..., 0::2] + by_place[..., 1::2]).astype(np.int16).view(np.int32)[..., 0]
    else:
        start = by_place.sum(axis=2, dtype=np.int32)
    return packed, np.ascontiguousarray(start), steps, query - codes * steps[:, None]


@dataclass
class Query:
    """Each form is made when first needed. `code_norm` bounds every vector that the bytes will meet."""

    vectors: Floats
    code_norm: float

    def __post_init__(self) -> None:
        self.vectors = padded(self.vectors)

    @cached_property
    def floats(self) -> NDArray[np.float32]:
        return pack(self.vectors, 1)

    @cached_property
    def rounded(self) -> tuple[Any, Any, Floats, Floats]:
        return round_query(self.vectors, self.code_norm)

    @cached_property
    def error(self) -> float:
        """The standard error that rounding gives a score against unit vectors."""
        lost = self.rounded[3]
        together = lost.sum(axis=0)
        # Tokens' errors add in squares if they differ, and in line if they are the same.
        return math.sqrt(max(np.vdot(lost, lost), np.vdot(together, together)) / lost.shape[1])
