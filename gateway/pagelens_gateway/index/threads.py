"""How searches and background work share the cores."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

# In byte multiply-adds: one claim of pages (about 20 microseconds), and the least that is worth waking a thread for.
_RUN_WORK, _THREAD_WORK = 8e6, 6e7
# With no search for this long, the store is idle.
_IDLE_SECONDS = 0.05
# While searches go on, background work takes this share of one core.
_BACKGROUND_SHARE = 0.1


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        self.closed = threading.Event()
        self._helpers = ThreadPoolExecutor(max(1, count - 1), "scan")
        self._searching: set[int] = set()
        self._last_search = -float("inf")

    @contextmanager
    def searching(self) -> Iterator[None]:
        self._searching.add(thread := threading.get_ident())
        try:
            yield
        finally:
            self._last_search = time.monotonic()
            self._searching.discard(thread)

    @property
    def idle(self) -> bool:
        return not self._searching and time.monotonic() - self._last_search > _IDLE_SECONDS

    def run_in_background(self, steps: Iterator[object]) -> None:
        """Take the steps, resting between them while there are searches, until they end or the store closes.

        Not by lowering the thread's priority: searches would then wait for it whenever it held a lock or the GIL.
        """
        began = time.monotonic()
        for _ in steps:
            now = time.monotonic()
            rested = now + (now - began) * (1 / _BACKGROUND_SHARE - 1)
            while not self.idle and time.monotonic() < rested and not self.closed.wait(0.02):
                pass
            if self.closed.is_set():
                return
            began = time.monotonic()

    def share(self, function: Callable[..., None], arguments: tuple[Any, ...], results: Any, work: float) -> None:
        """Run `function(*arguments, cursor, run, results)` here, and on this search's share of the other cores."""
        if threading.get_ident() in self._searching:
            threads = self.count // max(1, len(self._searching))
        else:
            threads = self.count if self.idle else 1
        # Long runs keep each thread's reads in sequence; short ones let the threads finish together.
        run = max(1, int(len(results) * _RUN_WORK / (work + 1)), len(results) // (64 * self.count))
        call = (*arguments, np.zeros(1, np.int64), run, results)
        helpers = [self._helpers.submit(function, *call) for _ in range(min(threads - 1, int(work / _THREAD_WORK)))]
        try:
            function(*call)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
