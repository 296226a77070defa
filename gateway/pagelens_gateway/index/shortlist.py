"""The best k pages without scoring them all: estimate each from its centroids, and scan the most promising.

No fixed depth is safe, so pages are scanned in growing waves, best estimate first. Each wave shows how far true
scores can exceed their estimates. The largest of those gaps are fitted with an exponential tail, which gives the
number of better pages to be expected among those not yet scanned. The search stops when that is small enough.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index import readahead, scoring
from pagelens_gateway.index.codebook import CENTROIDS, Codebook
from pagelens_gateway.index.encoding import Integers, Pages
from pagelens_gateway.index.estimating import LEAST_PAGES, Coded, Estimates
from pagelens_gateway.index.kernels.estimates import expect
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.threads import Threads

FIRST_WAVE = 64
# Past this depth a wave costs far more than the decision before it, so waves grow by a quarter.
_DOUBLING = 1024
# The share of the k hits that the fitted tail may expect to be missed. It overstates that about tenfold.
MISSED = 0.03


def best(
    threads: Threads, pages: Pages, numbers: Integers, coded: Coded, query: Query, k: int, caution: int
) -> scoring.Best:
    """`numbers` is as `Estimates` takes it: pages that have none are all scanned. `caution` is the audit's."""
    order, allowed = Estimates(threads, pages, numbers, coded, query), MISSED * k / 4**caution
    scanned, rough, gaps = np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0)
    size = max(FIRST_WAVE, 2 * k) * 4**caution
    while True:
        wave, guesses = order.take(size)
        readahead.ask_for(some := pages[wave], query.vectors.shape[1])
        scores = scoring.scan(threads, some, query)
        scanned, rough = np.append(scanned, wave), np.append(rough, scores)
        if len(scanned) == len(pages):
            break
        gaps = np.append(gaps, (scores - guesses * order.step)[guesses != order.unknown])
        tail = _fit_tail(gaps, float(np.partition(rough, -k)[-k]), order.step)
        # Pages with only a bound have an allowance of their own, since a bound overstates a chance many times more.
        while (misses := expect(order.counts, *tail)) <= allowed < expect(order.bounded, *tail):
            order.refine()
        if misses <= allowed:
            break
        size = len(gaps) if len(gaps) < _DOUBLING else len(gaps) // 4
    return scoring.settle(threads, pages, query, k, scanned, rough)


def _fit_tail(gaps: NDArray[np.float64], kth: float, step: float) -> tuple[float, float, float]:
    """A page's chance of beating `kth`, as `expect` takes it."""
    tail = int(2 * math.sqrt(len(gaps)))
    largest = np.partition(gaps, -tail - 1)[-tail - 1 :]
    scale = max(float(largest[1:].mean() - largest[0]), 1e-30)
    return tail / len(gaps), (kth - float(largest[0])) / step, scale / step


def warm(threads: Threads, pages: Pages, query: Query) -> None:
    """Load the kernels, or compile them, on made-up centroids and an empty span."""
    codebook, starts = Codebook(query.vectors, query.vectors.repeat(CENTROIDS, axis=0)), np.zeros(CENTROIDS + 1, "u4")
    coded, none = Coded(codebook, np.zeros(1, np.int64), np.array([starts.ctypes.data]), 1), np.zeros(LEAST_PAGES, "i8")
    order = Estimates(threads, pages[none], none, coded, query)
    expect(order.counts, 1.0, 1.0, 1.0)
    readahead.will_need(none[:0], none[:0])
