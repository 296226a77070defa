"""The thread that does the store's background work. Each step is short, and safe to lose in a crash."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

from pagelens_gateway import memory
from pagelens_gateway.index.local import compaction, erasing, training
from pagelens_gateway.index.local.catalog import storage_errors
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.threads import Threads
from pagelens_proto.errors import StorageError, Unavailable

log = logging.getLogger("pagelens.index")

# Writes that come together share a run. With none, it still runs now and then, for drafts to expire.
_GATHER_SECONDS, _LONGEST_REST = 0.2, 3600
# Memory that writes have freed goes back to the system in a lull this long, or this often if there is none.
_LULL_SECONDS, _GIVE_BACK_SECONDS = 2, 30


class Upkeep:
    def __init__(self, files: Files, threads: Threads) -> None:
        self._files, self._threads = files, threads
        self._wanted, self._urgent = threading.Event(), threading.Event()
        self._waiting: list[Future[None]] = []
        self._doubted: set[int] = set()
        self._lock = threading.Lock()
        self._swept, self._gave_back = False, time.monotonic()
        self._wanted.set()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self._thread.start()

    def request(self, doubted: int | None = None) -> None:
        with self._lock:
            self._doubted.update([doubted] if doubted else [])
            self._wanted.set()

    def finish(self) -> None:
        """Wait for a thorough run that begins after this call."""
        with self._lock:
            self._waiting.append(done := Future[None]())
            self._wanted.set()
            self._urgent.set()
        done.result()

    def close(self) -> None:
        self._wanted.set()
        self._urgent.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._threads.closed.is_set():
            self._rest()
            self._urgent.wait(_GATHER_SECONDS)
            with self._lock:
                self._wanted.clear()
                self._urgent.clear()
                waiting, doubted, self._waiting, self._doubted = self._waiting, self._doubted, [], set()
            failure: Exception | None = None
            try:
                with storage_errors():
                    self._erase()
                    self._threads.run_in_background(self._steps(bool(waiting), doubted))
            except Exception as error:
                log.exception("background work failed; it runs again after the next write")
                failure = error
            if self._threads.closed.is_set():
                failure, waiting = Unavailable("the gateway is stopping; try again shortly"), waiting + self._waiting
            for done in waiting:
                done.set_exception(failure) if failure else done.set_result(None)

    def _rest(self) -> None:
        if not self._wanted.wait(_LULL_SECONDS) or time.monotonic() - self._gave_back > _GIVE_BACK_SECONDS:
            memory.give_back()
            self._gave_back = time.monotonic()
        self._wanted.wait(_LONGEST_REST)

    def _steps(self, thorough: bool, doubted: set[int]) -> Iterator[None]:
        files = self._files
        yield
        if not self._swept:  # what a crash left
            files.sweep()
            self._swept = True
        yield from compaction.compact(files)
        with files.catalog.reading() as db:
            large = db.rows("SELECT * FROM collections WHERE vectors >= ?", training.LEAST_VECTORS)
        for collection in large:
            try:
                yield from training.maintain(files, collection, thorough, collection["id"] in doubted)
            except StorageError as error:  # its searches say so too, and the other collections must go on
                log.warning("the shortlist of %s cannot be kept up: %s", collection["name"], error)

    def _erase(self) -> None:
        """It must keep up with writes, so it leaves them half of the time, and does not rest for searches."""
        files, closed = self._files, self._threads.closed
        if closed.is_set():
            return
        compaction.expire_drafts(files)
        began = time.monotonic()
        for _ in erasing.erase(files.catalog):
            if closed.wait((time.monotonic() - began) * files.commits.busy):
                return
            began = time.monotonic()
        compaction.remove_unused_collections(files)
        if not files.catalog.tidy_log():
            self._wanted.set()
