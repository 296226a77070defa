"""A page's vectors as stored: int8 with a scale for each vector, laid out as the kernel reads them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagelens_proto.vectors import Floats

Integers = NDArray[np.int64]

# Pages start on a cache line.
_ALIGNMENT = 64


@dataclass(frozen=True)
class Encoded:
    data: bytes
    rows: int
    norm: float  # of the longest vector
    code_norm: float  # of the longest half (see `half_norms`) of a vector, in int8 steps


@dataclass(frozen=True)
class Pages:
    """Mapped pages, each with at least one row, and bounds on their vectors (see `Encoded`)."""

    addresses: Integers
    rows: Integers
    norm: float
    code_norm: float


def stride(width: int) -> int:
    return -(-width // 4) * 4


def stored_bytes(rows: int, width: int) -> int:
    return -(-rows * (stride(width) + 4) // _ALIGNMENT) * _ALIGNMENT


def half_norms(vectors: Floats) -> Floats:
    """(rows, 2): the norms of dimensions 0, 1, 4, 5... and of 2, 3, 6, 7..., which AVX2 sums apart in 16 bits."""
    squares = np.square(vectors).reshape(len(vectors), -1, 4)
    by_place = np.ones(squares.shape[1], np.float32) @ squares
    norms: Floats = np.sqrt(by_place[:, 0::2] + by_place[:, 1::2])
    return norms


def padded(vectors: Floats) -> Floats:
    width = vectors.shape[1]
    return vectors if width % 4 == 0 else np.pad(vectors, ((0, 0), (0, stride(width) - width)))


def encode(vectors: Floats) -> Encoded:
    rows, width = vectors.shape
    scales = np.maximum(np.abs(vectors).max(axis=1) / np.float32(127), np.finfo(np.float32).tiny)
    codes = np.rint(padded(vectors) / scales[:, None])
    halves = half_norms(codes)
    norm = (np.hypot(halves[:, 0], halves[:, 1]) * scales).max()
    data = (codes + 128).astype(np.uint8).tobytes() + scales.astype("<f4").tobytes()
    return Encoded(data.ljust(stored_bytes(rows, width), b"\0"), rows, float(norm), float(halves.max()))


def decode(data: bytes, rows: int, width: int) -> Floats:
    codes = np.frombuffer(data, np.uint8, rows * stride(width)).reshape(rows, -1)[:, :width]
    scales = np.frombuffer(data, "<f4", rows, offset=rows * stride(width))
    vectors: Floats = (codes.astype(np.float32) - 128) * scales[:, None]
    return vectors
