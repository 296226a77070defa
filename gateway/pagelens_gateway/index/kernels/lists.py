"""An upper bound on each page's estimate (see `estimates`), from the few centroids that are nearest to the query.

Those are the hot ones. No other centroid gives a token more than its floor, so a page's best byte for a token is at
most the greatest of that floor and its hot centroids' bytes. Inverted lists say which pages have each hot centroid.

The lists of a span of pages are uint32 starts, one for each centroid and one for the end, and then the lists. Each of
their uint16 entries is the offset of a page's row of bytes, in the units of a record.
"""

from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from pagelens_gateway.index.kernels.estimates import ROW, ROWS_IN_REACH, TOKENS, UNIT, larger, level, total
from pagelens_gateway.index.kernels.llvm import (
    I8,
    I16,
    I64,
    address_of,
    as_pointer,
    at,
    call,
    claim,
    fetch_ahead,
    kernel,
    load,
    store,
)

# A token's usual best byte in a page is about that of its 64th centroid: the 16th of every fourth.
_RANK, _EVERY = 16, 4
_LISTS_AHEAD = 4


@intrinsic
def _raise_row(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        store(builder, larger(builder, *(load(builder, address, ROW) for address in values)), values[0])

    return types.void(types.int64, types.int64), generate


@intrinsic
def _excess(_: Any, row: Any, usual: Any) -> Any:
    """The most by which a byte of one row exceeds that of the other."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        over = call(builder, f"llvm.usub.sat.v{TOKENS}i8", ROW, *(load(builder, address, ROW) for address in values))
        return call(builder, f"llvm.vector.reduce.umax.v{TOKENS}i8", I8, over)

    return types.uint8(types.int64, types.int64), generate


@intrinsic
def _raise_rows(_: Any, rows: Any, entries: Any, count: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, entries, count, source = values
        row = load(builder, source, ROW)
        with cgutils.for_range(builder, count) as loop:
            target = at(builder, rows, builder.zext(load(builder, at(builder, entries, loop.index, 2), I16), I64), 8)
            store(builder, larger(builder, row, load(builder, target, ROW)), target)

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _drain_row(_: Any, target: Any, floor: Any) -> Any:
    """The sum of a row, with each byte raised to its floor. The row is left as zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = larger(builder, *(load(builder, address, ROW) for address in values))
        store(builder, ROW(None), values[0])
        return total(builder, row)

    return types.int32(types.int64, types.int64), generate


@kernel
def invert(records: Any, centroids: int) -> tuple[Any, Any]:
    """The starts and the lists of a span of pages, from their records' addresses."""
    starts = np.zeros(centroids + 2, np.uint32)
    for address in records:
        for offset in _offsets(address):
            starts[offset // UNIT + 2] += 1
    starts[:] = starts.cumsum()
    entries = np.empty(starts[-1], np.uint16)
    for page, address in enumerate(records):
        for offset in _offsets(address):
            entries[starts[offset // UNIT + 1]] = page * UNIT
            starts[offset // UNIT + 1] += 1
    return starts[:-1], entries


@kernel
def _offsets(record: int) -> Any:
    return carray(as_pointer(record + 2), 4 * np.int64(carray(as_pointer(record), 1, np.uint16)[0]), np.uint16)


@kernel
def choose(table: Any, centroids: int, hot: Any, floors: Any) -> None:
    """Fills `hot` with the centroids that most exceed what is usual for some token, and raises `floors` to the rest."""
    counts, excesses = np.zeros((TOKENS + 1, 257), np.int64), np.empty(centroids + TOKENS, np.uint8)
    for centroid in range(0, centroids, _EVERY):
        for token in range(TOKENS):
            counts[token, table[centroid, token]] += 1
    for token in range(TOKENS):
        excesses[centroids + token] = level(counts[token], _RANK)
    rows, usual, counts = address_of(table), address_of(excesses) + centroids, counts[TOKENS]
    for centroid in range(centroids):
        excesses[centroid] = _excess(rows + centroid * TOKENS, usual)
        counts[excesses[centroid]] += 1
    low, done = level(counts, len(hot)), 0
    ties = len(hot) - counts[low + 1 :].sum()
    for centroid in range(centroids):
        if excesses[centroid] > low or (excesses[centroid] == low and ties):
            hot[done], done, ties = centroid, done + 1, ties - (excesses[centroid] == low)
        else:
            _raise_row(address_of(floors), rows + centroid * TOKENS)


@kernel
def bound(spans: Any, centroids: int, table: Any, hot: Any, floors: Any, cursor: Any, run: int, bounds: Any) -> None:
    """bounds[span][page], for the spans whose lists are at the addresses `spans`."""
    room = np.empty((ROWS_IN_REACH + 2) * TOKENS, np.uint8)
    rows = (address_of(room) + 63) & -64
    room[: (bounds.shape[1] + 2) * TOKENS] = 0
    begins, ends = np.zeros((2, hot.shape[1] + _LISTS_AHEAD), np.int64)
    first = claim(cursor, run)
    while first < len(spans):
        for span in range(first, min(first + run, len(spans))):
            starts, entries = carray(as_pointer(spans[span]), centroids + 1, np.uint32), spans[span] + 4 * centroids + 4
            sums = bounds[span]
            sums[:] = 0
            for part in range(len(table)):
                for index, centroid in enumerate(hot[part]):
                    begins[index], ends[index] = starts[centroid], min(starts[centroid + 1], starts[centroids])
                for index, centroid in enumerate(hot[part]):
                    later = index + _LISTS_AHEAD
                    fetch_ahead(entries + 2 * begins[later], 2 * (ends[later] - begins[later]))
                    source = address_of(table) + part * table.strides[0] + centroid * TOKENS
                    _raise_rows(rows, entries + 2 * begins[index], ends[index] - begins[index], source)
                floor = address_of(floors) + part * TOKENS
                for page in range(len(sums)):
                    sums[page] += _drain_row(rows + page * TOKENS, floor)
        first = claim(cursor, run)
    room[0] = 0  # an address does not keep it alive


@kernel
def look_up(bounds: Any, numbers: Any, unknown: int, counts: Any) -> Any:
    """Each page's bound, which is `unknown` if it is in no list. They are tallied in `counts`."""
    found = np.empty(len(numbers), np.int32)
    for page, number in enumerate(numbers):
        found[page] = value = bounds[number - 1] if 0 < number <= len(bounds) else unknown
        counts[value] += 1
    return found
