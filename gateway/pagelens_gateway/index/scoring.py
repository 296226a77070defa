"""The best k pages of a set: scan them all with a query rounded to bytes, then rescore the contenders in float32.

Rounding the query is what makes the scan fast. Rescoring makes the scores true, and the same on every CPU.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index import kernel
from pagelens_gateway.index.encoding import Integers, Pages, half_norms, padded
from pagelens_proto.vectors import Floats

# A page is a contender if its scan score is this many standard errors, or fewer, below the k-th true score.
_STANDARD_ERRORS = 5
# Multiply-adds in one claim of pages (about 20 microseconds), and the least that is worth waking a thread for.
_RUN_WORK, _THREAD_WORK = 8e6, 4e7
# A float multiply-add takes as long as this many of bytes.
_FLOAT_COST = 5


def pack(query: NDArray[Any], group: int, lanes: int = kernel.LANES) -> NDArray[Any]:
    """(tokens, stride) to [block][stride / group][token][group], on a cache line, with zero tokens to fill it."""
    tokens, stride = query.shape
    blocks = -(-tokens // (2 * lanes))
    filled = np.zeros((blocks * 2 * lanes, stride), query.dtype)
    filled[:tokens] = query
    room = np.empty(filled.nbytes + 64, np.uint8)
    begin = -room.__array_interface__["data"][0] % 64
    packed = room[begin : begin + filled.nbytes].view(query.dtype).reshape(blocks, -1, 2 * lanes, group)
    packed[:] = filled.reshape(blocks, 2 * lanes, -1, group).swapaxes(1, 2)
    return packed


def round_query(query: Floats, code_norm: float, path: kernel.Path = kernel.PATH) -> tuple[Any, Any, Floats, Floats]:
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


class Scorer:
    path = kernel.PATH.name

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._helpers = ThreadPoolExecutor(max(1, threads - 1), "scan")

    def best(self, pages: Pages, query: Floats, k: int) -> tuple[Integers, Floats]:
        """Positions in `pages` and their scores, best first; equal scores by position."""
        query, count = padded(query), len(pages.rows)
        floats = pack(query, 1)

        def rescore(chosen: Integers) -> Floats:
            arguments = (pages.addresses[chosen], pages.rows[chosen], floats, len(query))
            return self._share(kernel.rescore, arguments, query.size * _FLOAT_COST)

        if count <= 2 * k:
            chosen = np.arange(count)
            scores = rescore(chosen)
        else:
            rough, error = self.scan(pages, query)
            floor = np.partition(rough, -k)[-k] - _STANDARD_ERRORS * error
            chosen = np.flatnonzero(rough >= floor)
            scores = rescore(chosen)
            # The estimate assumes that rounding errors are unrelated to the pages. The gaps seen can overrule it.
            while True:
                margin = max(_STANDARD_ERRORS * error, 2 * np.abs(scores - rough[chosen]).max())
                lower = np.partition(scores, -k)[-k] - margin
                if lower >= floor or not len(more := np.flatnonzero((rough >= lower) & (rough < floor))):
                    break
                floor, chosen, scores = lower, np.append(chosen, more), np.append(scores, rescore(more))
        order = np.lexsort((chosen, -scores))[:k]
        return chosen[order], scores[order]

    def scan(self, pages: Pages, query: Floats) -> tuple[Floats, np.float32]:
        """Every page's score with the rounded query, and the standard error of such a score."""
        packed, start, steps, lost = round_query(query, pages.code_norm)
        rough = self._share(kernel.scan, (pages.addresses, pages.rows, packed, start, steps), query.size)
        # Tokens' errors add in squares if they differ, and in line if they are the same.
        spread = max(np.linalg.norm(lost), np.linalg.norm(lost.sum(axis=0))) / query.shape[1] ** 0.5
        return rough, np.float32(spread * pages.norm + 1e-6 * np.abs(rough).max())

    def _share(self, function: Callable[..., None], arguments: tuple[Any, ...], work_per_row: int) -> Floats:
        """Run a kernel on this thread and on any helper that is free before the pages run out."""
        rows = arguments[1]
        scores, cursor = np.empty(len(rows), np.float32), np.zeros(1, np.int64)
        work = int(rows.sum()) * work_per_row + 1
        # Long runs keep each thread's reads in sequence; short ones let the threads finish together.
        run = max(1, int(len(rows) * _RUN_WORK / work), len(rows) // (64 * self._threads))
        call = partial(function, *arguments, cursor, run, scores)
        helpers = [self._helpers.submit(call) for _ in range(min(self._threads - 1, int(work / _THREAD_WORK)))]
        call()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return scores
