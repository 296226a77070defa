"""Measuring the recall of live searches, and making them deeper when it is short.

A shortlist judges its own depth from the pages that it has scanned, so it cannot see a page whose estimate is far
too low. Only an exact search can. A few recent searches are therefore run again exactly, in the background.
"""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field

from pagelens_gateway.index.store import Search
from pagelens_gateway.index.threads import Threads
from pagelens_proto.errors import PagelensError

log = logging.getLogger("pagelens.index")

TARGET = 0.99
# Audits take this share of the time, except while they find misses. One waits this long for the store to be idle.
DUTY, IDLE_WAIT_SECONDS = 0.05, 5
# Caution rises once misses beyond half the allowance add up to this (in whole searches), and falls after a clean run.
_TOLERATED, _CLEAN_RUN, _MOST_CAUTION = 0.35, 500, 12


@dataclass
class Record:
    recalls: deque[float] = field(default_factory=lambda: deque(maxlen=100))
    audited: int = 0
    debt: float = 0
    since_change: int = 0

    def add(self, recall: float, caution: int) -> int:
        """Returns the caution that searches should now have."""
        self.recalls.append(recall)
        self.audited, self.since_change = self.audited + 1, self.since_change + 1
        self.debt = max(0, self.debt + (1 - recall) - (1 - TARGET) / 2)
        change = 1 if self.debt >= _TOLERATED else -1 if caution and self.since_change >= _CLEAN_RUN else 0
        if change:
            self.debt, self.since_change = 0, 0
        return min(caution + change, _MOST_CAUTION)

    @property
    def recall(self) -> float | None:
        recalls = tuple(self.recalls)
        return sum(recalls) / len(recalls) if recalls else None


class Audit:
    """`measure` gives a search's collection, caution and recall, or None if it is now exact. `adjust` sets caution."""

    def __init__(
        self,
        threads: Threads,
        measure: Callable[[Search], Generator[None, None, tuple[int, int, float] | None]],
        adjust: Callable[[int, int, bool], None],
    ) -> None:
        self.records: defaultdict[int, Record] = defaultdict(Record)
        self._threads, self._measure, self._adjust = threads, measure, adjust
        self._recent: deque[Search] = deque(maxlen=8)
        self._waiting = threading.Event()
        self._missed = False
        self._thread = threading.Thread(target=self._run, name="audit", daemon=True)
        self._thread.start()

    def offer(self, search: Search) -> None:
        self._recent.append(search)
        self._waiting.set()

    def close(self) -> None:
        self._waiting.set()
        self._thread.join()

    def _run(self) -> None:
        closed = self._threads.closed
        while self._waiting.wait() and not closed.is_set():
            self._waiting.clear()
            while self._recent and not closed.is_set():
                patience = time.monotonic() + IDLE_WAIT_SECONDS * (not self._missed)
                while not self._threads.idle and time.monotonic() < patience and not closed.wait(0.05):
                    pass
                began = time.monotonic()
                try:
                    self._threads.run_in_background(self._audit(self._recent.popleft()))
                except PagelensError as error:  # its collection has gone, say
                    log.debug("a search could not be audited: %s", error)
                closed.wait(0 if self._missed else (time.monotonic() - began) * (1 / DUTY - 1))

    def _audit(self, search: Search) -> Iterator[None]:
        self._missed = False
        if measured := (yield from self._measure(search)):
            collection, caution, recall = measured
            self._missed = recall < 1
            if (wanted := self.records[collection].add(recall, caution)) != caution:
                log.info("the recall audit moves the caution of %s to %d", search.among.collection, wanted)
                self._adjust(collection, wanted, wanted > caution)
                if wanted > caution:
                    self._recent.appendleft(search)  # to see whether that was enough
