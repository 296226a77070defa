"""The best k pages without scoring them all: estimate each from its centroids, and scan the most promising.

No fixed depth is safe, so pages are scanned in growing waves, best estimate first. Each wave shows how far true
scores can exceed their estimates. The largest of those gaps are fitted with an exponential tail, which gives the
number of better pages to be expected among those not yet scanned. The search stops when that is small enough.
"""

import math

import numpy as np

from pagelens_gateway.index import scoring
from pagelens_gateway.index.codebook import Codebook
from pagelens_gateway.index.encoding import Integers, Pages
from pagelens_gateway.index.kernels import estimates
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.threads import Threads
from pagelens_proto.vectors import Floats

FIRST_WAVE = 64
# Past this depth a wave costs far more than the decision before it, so waves grow by a quarter.
_DOUBLING = 1024
# The share of the k hits that the fitted tail may expect to be missed. It overstates that about tenfold.
MISSED = 0.03
# A centroid of a page takes as long as this many byte multiply-adds; a page has about one for every three vectors.
_LOOKUP_WORK = 128


def best(
    threads: Threads, pages: Pages, records: Integers, codebook: Codebook, query: Query, k: int, caution: int
) -> scoring.Best:
    """`records` is each page's, or 0 or less where it has none; those are all scanned. `caution` is the audit's."""
    table, step = codebook.table(query)
    unknown = 255 * table.shape[0] * table.shape[2] + 1
    guesses = np.empty(len(pages), np.int32)
    work = len(pages) * int(pages.rows[:: 1 + len(pages) // 64].mean()) // 3 * _LOOKUP_WORK * len(table)
    threads.share(estimates.estimate, (records, table, unknown), guesses, work)

    counts = estimates.histogram(guesses, unknown + 1)
    levels = np.flatnonzero(counts[:unknown])[::-1]  # the estimates that occur, highest first
    above = counts[levels].cumsum()
    depth, taken = max(FIRST_WAVE, 2 * k) * 4**caution, 0
    scanned, rough, high, count = np.empty(0, np.int64), np.empty(0, np.float32), unknown + 1, 0
    while True:
        # Pages with equal estimates go together, so that ties break as they do in an exact search.
        taken = min(len(levels), max(taken + 1, int(np.searchsorted(above, min(depth, len(pages)))) + 1))
        low, count = (int(levels[taken - 1]), int(above[taken - 1])) if taken else (0, 0)
        wave = estimates.between(guesses, low, high, count + int(counts[unknown]) - len(scanned))
        scanned, rough = np.append(scanned, wave), np.append(rough, scoring.scan(threads, pages[wave], query))
        if taken == len(levels):
            break
        known = guesses[scanned]
        gaps = (rough - known * step)[known != unknown]
        shortfalls = np.partition(rough, -k)[-k] - levels[taken:] * step
        if _expected_misses(gaps, shortfalls, counts[levels[taken:]]) <= MISSED * k / 4**caution:
            break
        high, depth = low, 2 * count if count < _DOUBLING else count * 5 // 4
    return scoring.settle(threads, pages, query, k, scanned, rough)


def _expected_misses(gaps: Floats, shortfalls: Floats, counts: Integers) -> float:
    """Among `counts` pages that would need gaps of `shortfalls` to be hits."""
    tail = int(2 * math.sqrt(len(gaps)))
    largest = np.partition(gaps, -tail - 1)[-tail - 1 :]
    scale = max(float(largest[1:].mean() - largest[0]), 1e-30)
    chances = tail / len(gaps) * np.exp(np.minimum((largest[0] - shortfalls) / scale, 0))
    return float(chances @ counts)
