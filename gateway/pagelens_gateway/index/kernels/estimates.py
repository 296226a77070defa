"""MaxSim with each page vector replaced by its centroid.

The query's similarity to every centroid goes into a table, a row of 32 bytes for each centroid and 32 tokens. A page
then costs one row and one vector maximum for each distinct centroid that it has.

A page's record is uint16: a count n, then 4n row offsets in units of 8 bytes, filled up by repeating the first.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from pagelens_gateway.index.kernels.llvm import (
    I8,
    I16,
    I32,
    I64,
    address_of,
    at,
    call,
    claim,
    kernel,
    load,
    prefetch,
    splat,
)
from pagelens_gateway.index.kernels.paths import LANES
from pagelens_gateway.index.kernels.tiles import SLAB, block_dots

TOKENS = 32
UNIT = TOKENS // 8
ROW = ir.VectorType(I8, TOKENS)
# An offset that is damaged can point this many rows ahead, and must not crash the gateway.
ROWS_IN_REACH = 2**16 // UNIT + 2
_BLOCK = 2 * LANES
_PAGES_AHEAD = 4


def larger(builder: Any, one: Any, other: Any) -> Any:
    return call(builder, f"llvm.umax.v{TOKENS}i8", ROW, one, other)


def total(builder: Any, row: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.add.v{TOKENS}i32", I32, builder.zext(row, ir.VectorType(I32, TOKENS)))


@intrinsic
def _estimate(_: Any, record: Any, table: Any, later: Any) -> Any:
    """Meanwhile it starts reading as much of the record `later`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record, table, later = values
        tops = [cgutils.alloca_once_value(builder, ROW(None)) for _ in range(4)]
        with cgutils.for_range(builder, builder.zext(load(builder, record, I16), I64)) as loop:
            four = at(builder, record, loop.index, 8)
            prefetch(builder, at(builder, later, loop.index, 8))
            for index, top in enumerate(tops, 1):
                offset = builder.zext(load(builder, at(builder, four, index, 2), I16), I64)
                row = load(builder, at(builder, table, offset, 8), ROW)
                builder.store(larger(builder, builder.load(top), row), top)
        return total(builder, reduce(partial(larger, builder), map(builder.load, tops)))

    return types.int32(types.int64, types.int64, types.int64), generate


@kernel
def fill_table(codes: Any, scales: Any, query: Any, start: Any, weights: Any, offset: float, table: Any) -> None:
    """table[part][centroid][token] = offset + weights[token] * (centroid . token), held within a byte."""
    products = np.zeros((SLAB, TOKENS), np.float32)
    for part in range(len(table)):
        weight, rows = weights[part * TOKENS : (part + 1) * TOKENS], table[part]
        for first in range(0, len(codes), SLAB):
            count = min(SLAB, len(codes) - first)
            some, their_scales = address_of(codes) + first * codes.shape[1], address_of(scales) + 4 * first
            for block in range(part * TOKENS // _BLOCK, min((part + 1) * TOKENS // _BLOCK, len(query))):
                packed, begin = address_of(query) + block * query.strides[0], address_of(start) + 4 * block * _BLOCK
                out = address_of(products) + 4 * (block * _BLOCK % TOKENS)
                block_dots(_BLOCK, (some, their_scales, count, query.shape[1], packed, begin, out, 4 * TOKENS))
            for row in range(count):
                for token in range(TOKENS):
                    value = np.int32(products[row, token] * weight[token] + np.float32(offset))
                    rows[first + row, token] = min(max(value, np.int32(0)), np.int32(255))


@kernel
def estimate(
    positions: Any, numbers: Any, records: Any, table: Any, unknown: int, cursor: Any, run: int, estimates: Any
) -> None:
    """The sum of each token's best byte, from records[numbers[position]], or `unknown` where the number is below 1."""
    addresses = np.zeros(run + _PAGES_AHEAD, np.int64)
    first = claim(cursor, run)
    while first < len(positions):
        sums = estimates[first : first + run]
        for page in range(len(sums)):
            addresses[page] = records[max(numbers[positions[first + page]], 0)]
            sums[page] = 0 if addresses[page] else unknown
        for part in range(len(table)):  # one at a time, so that it stays in the L2 cache
            rows = address_of(table) + part * table.strides[0]
            for page in range(len(sums)):
                if addresses[page]:
                    sums[page] += _estimate(addresses[page], rows, addresses[page + _PAGES_AHEAD])
        first = claim(cursor, run)


@intrinsic
def _inside(_: Any, address: Any, low: Any, high: Any) -> Any:
    """A bit for each of 64 int32s, lowest first: whether low <= it < high."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        some = load(builder, values[0], ir.VectorType(I32, 64))
        low, high = (splat(builder, builder.trunc(value, I32), 64) for value in values[1:])
        return builder.bitcast(builder.icmp_unsigned("<", builder.sub(some, low), builder.sub(high, low)), I64)

    return types.int64(types.int64, types.int64, types.int64), generate


@kernel
def between(estimates: Any, low: int, high: int, count: int) -> Any:
    """The positions with low <= estimate < high, of which there are `count` at most."""
    found, end, whole = np.empty(count, np.int64), 0, len(estimates) & -64
    for first in range(0, whole, 64):
        inside = _inside(address_of(estimates) + 4 * first, low, high)
        while inside:
            found[end], end, inside = first + trailing_zeros(inside), end + 1, inside & (inside - 1)
    for position in range(whole, len(estimates)):
        if low <= estimates[position] < high:
            found[end], end = position, end + 1
    return found[:end]


@kernel
def tally(estimates: Any, counts: Any) -> None:
    for value in estimates:
        counts[value] += 1


@kernel
def level(counts: Any, wanted: int) -> int:
    """The highest that `wanted` pages reach, or else 0. The last level is of the unknown, which do not count."""
    low = len(counts) - 1
    while low and wanted > 0:
        low -= 1
        wanted -= counts[low]
    return low


@kernel
def expect(counts: Any, chance: float, knee: float, scale: float) -> float:
    """The hits among pages whose `chance` falls by a factor of e for every `scale` levels below `knee`."""
    hits = 0.0
    for low in range(len(counts)):
        if counts[low]:
            hits += counts[low] * np.exp(min(low - knee, 0) / scale)
    return chance * hits
