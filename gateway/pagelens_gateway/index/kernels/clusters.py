"""The loops of k-means: vectors, as rows of bytes, to their nearest centroids."""

from typing import Any

import numpy as np

from pagelens_gateway.index.kernels.llvm import address_of, kernel
from pagelens_gateway.index.kernels.maxsim import read_rows
from pagelens_gateway.index.kernels.paths import LANES
from pagelens_gateway.index.kernels.tiles import SLAB, block_dots

FAN = 128  # centroids in a group
_BLOCK = 2 * LANES


@kernel
def gather(addresses: Any, rows: Any, firsts: Any, counts: Any, stride: int, bits: bool) -> tuple[Any, Any, Any]:
    """Runs of pages' vectors, end to end: their bytes, their scales, and the lengths of their bytes."""
    total, done = counts.sum(), 0
    flat, scales, norms = (
        np.empty(total * stride + 64, np.uint8),
        np.empty(total, np.float32),
        np.empty(total, np.float32),
    )
    for run in range(len(counts)):
        read_rows(
            addresses[run], rows[run], firsts[run], counts[run], stride, bits, flat[done * stride :], scales[done:]
        )
        done += counts[run]
    codes = flat[: total * stride].reshape(total, stride)
    for row in range(total):
        square = np.int32(0)
        for index in range(stride):
            value = np.int32(np.int32(codes[row, index]) - np.int32(128))
            square = np.int32(square + np.int32(value * value))
        norms[row] = np.sqrt(np.float32(square or 1))
    return codes, scales, norms


@kernel
def nearest(codes: Any, order: Any, ends: Any, centroids: Any, start: Any, weights: Any, ids: Any, dots: Any) -> None:
    """The rows order[ends[g - 1]:ends[g]] choose among the FAN centroids of group g, packed as a query is."""
    stride = codes.shape[1]
    slab, ones = np.empty((SLAB, stride), np.uint8), np.ones(SLAB, np.float32)
    products = np.empty((SLAB, FAN), np.float32)
    keys = products.view(np.int32)
    for group in range(len(ends)):
        weight = weights[group * FAN : (group + 1) * FAN]
        for first in range(ends[group - 1] if group else 0, ends[group], SLAB):
            count = min(SLAB, ends[group] - first)
            for row in range(count):
                source = order[first + row]
                for index in range(stride):
                    slab[row, index] = codes[source, index]
            for part in range(FAN // _BLOCK):
                block = group * (FAN // _BLOCK) + part
                packed, begin = (
                    address_of(centroids) + block * centroids.strides[0],
                    address_of(start) + 4 * block * _BLOCK,
                )
                out = address_of(products) + 4 * part * _BLOCK
                block_dots(
                    _BLOCK, (address_of(slab), address_of(ones), count, stride // 4, packed, begin, out, 4 * FAN)
                )
            for row in range(count):
                for index in range(FAN):
                    products[row, index] *= weight[index]
            for row in range(count):
                # Positive floats order as their bits do, so with its index in the low bits, a maximum is an argmax.
                key = np.int32(-(2**31))
                for index in range(FAN):
                    key = max(key, np.int32(np.int32(keys[row, index] & np.int32(-FAN)) | np.int32(index)))
                ids[order[first + row]] = group * FAN + (key & (FAN - 1))
                dots[order[first + row]] = products[row, key & (FAN - 1)] * ones[row]


@kernel
def add_up(codes: Any, scales: Any, ids: Any, count: int) -> Any:
    """The sum of each centroid's vectors."""
    sums = np.zeros((count, codes.shape[1]), np.float32)
    for row in range(len(codes)):
        total, scale = sums[ids[row]], scales[row]
        for index in range(codes.shape[1]):
            total[index] += (np.float32(codes[row, index]) - np.float32(128)) * scale
    return sums


@kernel
def distinct(ids: Any, rows: Any, centroids: int, unit: int) -> tuple[Any, Any]:
    """Each page's record (see `estimates`), end to end, and where each begins."""
    records, begins = np.empty(len(ids) + 8 * len(rows), np.uint16), np.empty(len(rows), np.int64)
    seen = np.full(centroids, -1, np.int32)
    row = end = 0
    for page in range(len(rows)):
        begins[page] = begin = end
        end += 1
        for centroid in ids[row : row + rows[page]]:
            records[end] = centroid * unit
            end += seen[centroid] != page
            seen[centroid] = page
        while (end - begin - 1) % 4:
            records[end] = records[begin + 1]
            end += 1
        records[begin] = (end - begin - 1) // 4
        row += rows[page]
    return records[:end], begins
