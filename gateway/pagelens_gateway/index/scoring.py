"""The best k pages of a set: scan them with a query rounded to bytes, then rescore the contenders in float32.

Rounding the query is what makes the scan fast. Rescoring makes the scores true, and the same on every CPU.
"""

import numpy as np

from pagelens_gateway.index.encoding import Integers, Pages
from pagelens_gateway.index.kernels import maxsim
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.threads import Threads
from pagelens_proto.vectors import Floats

# A page is a contender if its scan score is this many standard errors, or fewer, below the k-th true score.
_STANDARD_ERRORS = 5
# A float multiply-add takes as long as this many of bytes.
_FLOAT_COST = 5

Best = tuple[Integers, Floats]  # positions and their scores, best first; equal scores by position


def scan(threads: Threads, pages: Pages, query: Query) -> Floats:
    """Every page's score with the rounded query."""
    scores = np.empty(len(pages), np.float32)
    arguments = (pages.addresses, pages.rows, pages.bits, *query.rounded[:3])
    threads.share(maxsim.scan, arguments, scores, int(pages.rows.sum()) * query.vectors.size)
    return scores


def rescore(threads: Threads, pages: Pages, query: Query) -> Floats:
    scores = np.empty(len(pages), np.float32)
    arguments = (pages.addresses, pages.rows, pages.bits, query.floats, len(query.vectors))
    threads.share(maxsim.rescore, arguments, scores, int(pages.rows.sum()) * query.vectors.size * _FLOAT_COST)
    return scores


def exact(threads: Threads, pages: Pages, query: Query, k: int) -> Best:
    if len(pages) <= k:
        return _ranked(np.arange(len(pages)), rescore(threads, pages, query), k)
    return settle(threads, pages, query, k, np.arange(len(pages)), scan(threads, pages, query))


def settle(threads: Threads, pages: Pages, query: Query, k: int, scanned: Integers, rough: Floats) -> Best:
    """The true best of the pages at `scanned`, at least k, whose scan scores are `rough`."""
    kth = np.partition(rough, -k)[-k]
    error = np.float32(_STANDARD_ERRORS * (query.error * pages.norm + 1e-6 * abs(kth)))
    floor = kth - error
    chosen = np.flatnonzero(rough >= floor)
    scores = rescore(threads, pages[scanned[chosen]], query)
    # The estimate assumes that rounding errors are unrelated to the pages. The gaps seen can overrule it.
    while True:
        lower = np.partition(scores, -k)[-k] - max(error, 2 * np.abs(scores - rough[chosen]).max())
        if lower >= floor or not len(more := np.flatnonzero((rough >= lower) & (rough < floor))):
            return _ranked(scanned[chosen], scores, k)
        floor, chosen = lower, np.append(chosen, more)
        scores = np.append(scores, rescore(threads, pages[scanned[more]], query))


def _ranked(positions: Integers, scores: Floats, k: int) -> Best:
    order = np.lexsort((positions, -scores))[:k]
    return positions[order], scores[order]
