"""A page's vectors as stored, in the layout that the kernels read. The stride is the width rounded up to 8.

int8: rows x stride bytes (value + 128), then a float32 scale for each row.
bits: rows x stride sign bits, lowest first and 1 for positive, then one float32: the size of every component.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.vectors import LARGEST, Floats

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
    bits: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Integers | slice) -> "Pages":
        return Pages(self.addresses[positions], self.rows[positions], self.norm, self.code_norm, self.bits)


def stride(width: int) -> int:
    return -(-width // 8) * 8


def half_norms(vectors: Floats) -> Floats:
    """(rows, 2): the norms of dimensions 0, 1, 4, 5... and of 2, 3, 6, 7..., which AVX2 sums apart in 16 bits."""
    halves = (np.arange(vectors.shape[1])[:, None] // 2 % 2 == (0, 1)).astype(np.float32)
    norms: Floats = np.sqrt(np.square(vectors) @ halves)
    return norms


def padded(vectors: Floats) -> Floats:
    width = vectors.shape[1]
    return vectors if width == stride(width) else np.pad(vectors, ((0, 0), (0, stride(width) - width)))


def encode(vectors: Floats, bits: bool = False) -> Encoded:
    if bits:
        norm = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).mean()
        return assemble(vectors, np.array([norm / vectors.shape[1] ** 0.5], np.float32), bits)
    scales = np.maximum(np.abs(vectors).max(axis=1) / np.float32(127), np.finfo(np.float32).tiny)
    return assemble(vectors, scales, bits)


def assemble(vectors: Floats, scales: Floats, bits: bool) -> Encoded:
    """With the scales given. Decoded vectors, even rounded to float16, then give back the very same bytes."""
    rows, width = vectors.shape
    if bits:
        # Eight bytes for the scale, since bits are read eight bytes at a time.
        parts = np.packbits(padded(vectors) > 0, bitorder="little"), np.array([scales[0], 0], "<f4")
        norm, code_norm = scales[0] * width**0.5, (stride(width) / 2) ** 0.5
    else:
        codes = np.rint(padded(vectors) / scales[:, None])
        halves = half_norms(codes)
        parts = (codes + 128).astype(np.uint8), scales.astype("<f4")
        norm, code_norm = (np.hypot(halves[:, 0], halves[:, 1]) * scales).max(), halves.max()
    data = b"".join([*(part.data for part in parts), bytes(-sum(part.nbytes for part in parts) % _ALIGNMENT)])
    return Encoded(data, rows, float(norm), float(code_norm))


def scales_of(data: bytes, rows: int, width: int, bits: bool) -> Floats:
    return np.frombuffer(data, "<f4", 1 if bits else rows, rows * stride(width) // (8 if bits else 1))


def adopt(data: bytes, rows: int, width: int, bits: bool) -> Encoded:
    """Bytes that a caller sent. The kernels trust their length and their bounds, so neither is taken on trust."""
    check_limit(rows, limits.PAGE_VECTORS, "vectors")
    with suppress(ValueError):
        scales = scales_of(data, rows, width, bits)
        if scales.min() >= (0 if bits else np.finfo(np.float32).tiny) and scales.max() < LARGEST:
            encoded = assemble(decode(data, rows, width, bits), scales, bits)
            if encoded.data == data:
                return encoded
    raise InvalidInput(f"{len(data):,} bytes are not {rows} stored vectors of width {width}; send them as they came")


def decode(data: bytes, rows: int, width: int, bits: bool = False) -> Floats:
    size = rows * stride(width) // (8 if bits else 1)
    stored, scales = np.frombuffer(data, np.uint8, size), scales_of(data, rows, width, bits)
    codes = np.unpackbits(stored, bitorder="little") * 2 + 127 if bits else stored
    vectors: Floats = (codes.reshape(rows, -1)[:, :width].astype(np.float32) - 128) * scales[:, None]
    return vectors
