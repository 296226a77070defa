"""Pages in the order of their estimates (see `kernels.estimates`), without estimating them all.

In a large set, inverted lists first give every page an upper bound (see `kernels.lists`). Pages are then estimated
highest bound first, only as far as the order needs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.codebook import CENTROIDS, Codebook
from pagelens_gateway.index.encoding import Integers, Pages
from pagelens_gateway.index.kernels import estimates, lists
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.threads import Threads

# Bounds pay for a set of at least this many pages, that is at least this share of the pages in the lists.
LEAST_PAGES, _LEAST_SHARE = 16_000, 0.2
HOT = 768  # centroids, for each part of the table
# The share of the pages that is estimated at first. Each time that more are needed, the number doubles.
_FIRST_SHARE = 1 / 128
# A centroid of a page takes as long as this many byte multiply-adds; a page has about one for every three vectors.
_LOOKUP_WORK = 128


@dataclass(frozen=True)
class Coded:
    """Pages are numbered from 1 as they are coded. Each `span` of them in turn gets inverted lists."""

    codebook: Codebook
    records: Integers  # addresses, by number; the first is 0
    lists: Integers  # addresses, by span
    span: int


class Estimates:
    """`numbers` is each page's in `coded`, or 0 or less where it has none. Such a page's estimate is `unknown`."""

    def __init__(self, threads: Threads, pages: Pages, numbers: Integers, coded: Coded, query: Query) -> None:
        self._threads, self._numbers, self._coded = threads, numbers, coded
        self._table, self.step = coded.codebook.table(query)
        self._page_work = pages.rows[:: 1 + len(pages) // 64].mean() / 3 * _LOOKUP_WORK * len(self._table)
        self.unknown = 255 * len(self._table) * estimates.TOKENS + 1
        # By level, the pages not yet taken: those with an estimate, and those with only a bound.
        self.counts, self.bounded = np.zeros((2, self.unknown + 1), np.int64)
        self._taken_from = self._estimated_from = self.unknown + 1
        self._positions, self._estimates = np.empty(0, np.int64), np.empty(0, np.int32)
        listed = len(coded.lists) * coded.span
        if listed and len(pages) >= max(LEAST_PAGES, _LEAST_SHARE * listed):
            self._bounds = lists.look_up(self._bound(), numbers, self.unknown, self.bounded)
            self.refine()
        else:
            self._estimated_from = 0
            self._add(np.arange(len(pages)))

    def take(self, count: int) -> tuple[Integers, NDArray[np.int32]]:
        """The positions and estimates of the next `count` pages, and of the unknown.

        Pages with equal estimates go together, so that ties break as they do in an exact search.
        """
        while (low := estimates.level(self.counts, count)) < self._estimated_from:
            self.refine()
        some = estimates.between(self._estimates, low, self._taken_from, self.counts[low:].sum())
        self.counts[low:], self._taken_from = 0, low
        return self._positions[some], self._estimates[some]

    def refine(self) -> None:
        """Estimate more of the pages that have only a bound."""
        low = estimates.level(self.bounded, max(len(self._positions), 1 + int(_FIRST_SHARE * len(self._numbers))))
        self._add(estimates.between(self._bounds, low, self._estimated_from, self.bounded[low:].sum()))
        self.bounded[low:], self._estimated_from = 0, low

    def _add(self, positions: Integers) -> None:
        found, arguments = np.empty(len(positions), np.int32), (self._numbers, self._coded.records, self._table)
        self._threads.share(
            estimates.estimate, (positions, *arguments, self.unknown), found, len(positions) * self._page_work
        )
        estimates.tally(found, self.counts)
        self._positions, self._estimates = np.append(self._positions, positions), np.append(self._estimates, found)

    def _bound(self) -> NDArray[np.int32]:
        """Of each page in the lists."""
        parts = len(self._table)
        hot, floors = np.empty((parts, HOT), np.int64), np.zeros((parts, estimates.TOKENS), np.uint8)
        for part in range(parts):
            lists.choose(self._table[part], CENTROIDS, hot[part], floors[part])
        bounds = np.empty((len(self._coded.lists), self._coded.span), np.int32)
        work = bounds.size * self._page_work * HOT / CENTROIDS * 4
        self._threads.share(lists.bound, (self._coded.lists, CENTROIDS, self._table, hot, floors), bounds, work)
        return bounds.reshape(-1)
