"""The thread that does the store's background work."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

log = logging.getLogger("pagelens.index")


class Upkeep:
    """Calls `step` until it says that nothing is left. A step is short, and safe to lose in a crash."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self._step = step
        self._thread = ThreadPoolExecutor(1, "upkeep")
        self._lock = threading.Lock()
        self._next: Future[None] | None = None
        self._closed = False

    def request(self) -> Future[None]:
        """A run that begins after this call. Requests made while one waits to begin share it."""
        with self._lock:
            if self._next is None:
                self._next = self._thread.submit(self._run)
            return self._next

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()

    def _run(self) -> None:
        with self._lock:
            self._next = None
        try:
            while not self._closed and self._step():
                pass
        except Exception:
            log.exception("background work failed; it runs again after the next write")
            raise
