"""MaxSim over stored pages, laid out as `encoding` says. Threads share `cursor`, and claim `run` pages at a time."""

from typing import Any

import numpy as np
from numba import carray

from pagelens_gateway.index.kernels.llvm import address_of, as_pointer, claim, fetch_ahead, kernel
from pagelens_gateway.index.kernels.paths import LANES
from pagelens_gateway.index.kernels.tiles import SLAB, block_float_maxima, block_maxima, unpack_bits

_BLOCK = 2 * LANES
_BIT_SLAB = 2 * SLAB


@kernel
def scan(
    addresses: Any, rows: Any, bits: bool, query: Any, start: Any, weights: Any, cursor: Any, run: int, scores: Any
) -> None:
    """Against a query of bytes, whose tokens count for `weights`."""
    groups, tokens = query.shape[1], len(weights)
    stride = 4 * groups
    best = np.empty(len(query) * _BLOCK, np.float32)
    # Sign bits are unpacked to here, on a cache line, and have their ones as scales.
    room = np.ones(_BIT_SLAB * (groups + 1) + 32 if bits else 1, np.float32)
    unpacked = (address_of(room) + 4 * _BIT_SLAB + 63) & -64
    first = claim(cursor, run)
    while first < len(rows):
        for page in range(first, min(first + run, len(rows))):
            address, count, following = addresses[page], rows[page], addresses[min(page + 1, len(rows) - 1)]
            best[:] = -np.inf
            for row in range(0, count, _BIT_SLAB if bits else count):
                if bits:
                    codes, scales, some = unpacked, address_of(room), min(_BIT_SLAB, count - row)
                    unpack_bits(address + row * stride // 8, some * stride, unpacked)
                    fetch_ahead(following + row * stride // 8, some * stride // 8)  # a shortlist's pages lie apart
                else:
                    codes, scales, some = address, address + count * stride, count
                for block in range(len(query)):
                    packed, begin = address_of(query) + block * query.strides[0], address_of(start) + 4 * block * _BLOCK
                    out = address_of(best) + 4 * block * _BLOCK
                    block_maxima(tokens - block * _BLOCK, (codes, scales, some, groups, packed, begin, out, 0))
            score = np.float32(0)
            for token in range(tokens):
                score += best[token] * weights[token]
            scores[page] = score * (
                carray(as_pointer(address + count * stride // 8), 1, np.float32)[0] if bits else room[0]
            )
        first = claim(cursor, run)


@kernel
def read_rows(
    address: int, rows: int, first: int, count: int, stride: int, bits: bool, codes: Any, scales: Any
) -> None:
    """Some of a page's vectors as bytes and scales, whatever its format. `codes` needs 64 bytes to spare."""
    if bits:
        unpack_bits(address + first * stride // 8, count * stride, address_of(codes))
        scales[:count] = carray(as_pointer(address + rows * stride // 8), 1, np.float32)[0]
    else:
        stored = carray(as_pointer(address + first * stride), count * stride, np.uint8)
        for index in range(count * stride):
            codes[index] = stored[index]
        scales[:count] = carray(as_pointer(address + rows * stride + 4 * first), count, np.float32)


@kernel
def rescore(addresses: Any, rows: Any, bits: bool, query: Any, tokens: int, cursor: Any, run: int, scores: Any) -> None:
    """Against a query of floats."""
    stride = query.shape[1]
    codes, scales = np.empty(SLAB * stride + 64, np.uint8), np.empty(SLAB, np.float32)
    widened = np.empty(SLAB * stride, np.float32)
    best = np.empty(len(query) * _BLOCK, np.float32)
    first = claim(cursor, run)
    while first < len(rows):
        for page in range(first, min(first + run, len(rows))):
            best[:] = -np.inf
            for row in range(0, rows[page], SLAB):
                count = min(SLAB, rows[page] - row)
                read_rows(addresses[page], rows[page], row, count, stride, bits, codes, scales)
                for index in range(count * stride):
                    widened[index] = np.float32(codes[index]) - np.float32(128)
                for block in range(len(query)):
                    packed, out = address_of(query) + block * query.strides[0], address_of(best) + 4 * block * _BLOCK
                    arguments = (address_of(widened), address_of(scales), count, stride, packed, 0, out, 0)
                    block_float_maxima(tokens - block * _BLOCK, arguments)
            score = 0.0
            for token in range(tokens):
                score += best[token]
            scores[page] = score
        first = claim(cursor, run)
