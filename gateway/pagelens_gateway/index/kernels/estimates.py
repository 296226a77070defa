"""MaxSim with each page vector replaced by its centroid.

The query's similarity to every centroid goes into a table, a row of 32 bytes for each centroid and 32 tokens. A page
then costs one row and one vector maximum for each distinct centroid that it has.

A page's record is uint16: a count n, then 4n row offsets in units of 8 bytes, filled up by repeating the first.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pagelens_gateway.index.kernels.llvm import I8, I16, I32, I64, address_of, at, call, claim, kernel, load, prefetch
from pagelens_gateway.index.kernels.paths import LANES
from pagelens_gateway.index.kernels.tiles import SLAB, block_dots

TOKENS = 32
UNIT = TOKENS // 8
_BLOCK = 2 * LANES


@intrinsic
def _estimate(_: Any, record: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record, table = values
        row = ir.VectorType(I8, TOKENS)
        tops = [cgutils.alloca_once_value(builder, row(None)) for _ in range(4)]

        def larger(one: Any, other: Any) -> Any:
            return call(builder, f"llvm.umax.v{TOKENS}i8", row, one, other)

        with cgutils.for_range(builder, builder.zext(load(builder, record, I16), I64)) as loop:
            four = at(builder, record, loop.index, 8)
            prefetch(builder, builder.add(four, I64(2048)))
            for index, top in enumerate(tops, 1):
                offset = builder.zext(load(builder, at(builder, four, index, 2), I16), I64)
                builder.store(larger(builder.load(top), load(builder, at(builder, table, offset, 8), row)), top)
        best = reduce(larger, map(builder.load, tops))
        return call(
            builder, f"llvm.vector.reduce.add.v{TOKENS}i32", I32, builder.zext(best, ir.VectorType(I32, TOKENS))
        )

    return types.int32(types.int64, types.int64), generate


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
def estimate(records: Any, table: Any, unknown: int, cursor: Any, run: int, estimates: Any) -> None:
    """The sum of each token's best byte, or `unknown` for a page whose record's address is 0 or less."""
    first = claim(cursor, run)
    while first < len(records):
        end = min(first + run, len(records))
        estimates[first:end] = 0
        for part in range(len(table)):  # one at a time, so that it stays in the L2 cache
            rows = address_of(table) + part * table.strides[0]
            for page in range(first, end):
                estimates[page] = estimates[page] + _estimate(records[page], rows) if records[page] > 0 else unknown
        first = claim(cursor, run)


@kernel
def between(estimates: Any, low: int, high: int, count: int) -> Any:
    """The `count` positions with low <= estimate < high."""
    found, end = np.empty(count + 1, np.int64), 0
    for first in range(0, len(estimates), 64):
        some = estimates[first : first + 64]
        inside = 0
        for index in range(len(some)):
            inside += (some[index] >= low) & (some[index] < high)
        for index in range(len(some) if inside else 0):
            found[end] = first + index
            end += (some[index] >= low) & (some[index] < high)
    return found[:end]


@kernel
def histogram(estimates: Any, length: int) -> Any:
    counts = np.zeros(length, np.int64)
    for value in estimates:
        counts[value] += 1
    return counts
