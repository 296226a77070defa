"""Processes that read files. PDFium is not thread-safe, and a bad file can crash it or keep it busy for ever."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pagelens_gateway.documents import reading
from pagelens_gateway.documents.pages import ReadPage, Source, View
from pagelens_gateway.documents.process import Worker
from pagelens_gateway.documents.turns import Turns
from pagelens_proto.errors import Unavailable

PAGE_SECONDS = 90  # of CPU time
MEMORY_BYTES = 4 * 2**30
_STOPPING = "the gateway is stopping; try again shortly"


@dataclass
class _Job:
    function: Callable[..., object]
    arguments: tuple[object, ...]
    answer: Future[Any] = field(default_factory=Future)


class Workers:
    """Each is started when first needed. One that dies fails only the file that it was reading."""

    def __init__(self, count: int, seconds: float = PAGE_SECONDS, memory_bytes: int = MEMORY_BYTES) -> None:
        self._limits = seconds, memory_bytes
        self._turns: Turns[_Job] = Turns()
        self._lock = threading.Lock()
        self._running: set[Worker] = set()
        self._idle: list[Worker] = []  # the warmest is last
        self._closed = False
        for _ in range(count):
            threading.Thread(target=self._work, name="reader", daemon=True).start()

    async def inspect(self, path: Path, filename: str, password: str) -> Source:
        """Afterwards `path` holds the renderable copy: the file itself, its decrypted form, or a PDF made from it."""
        source: Source = await self._submit(path, 0, _Job(reading.inspect, (path, filename, password)))
        return source

    async def read(self, source: Source, numbers: range, view: View) -> list[ReadPage]:
        """The file is never changed, and need not have been inspected by this gateway."""

        def submit(some: range) -> asyncio.Future[list[ReadPage]]:
            return self._submit(source.path, some.start, _Job(reading.read, (source, some, view)))

        pages = await submit(numbers)
        # What did not fit in one turn is slow, so each such page has its own turn and time limit, on any worker.
        slow = [submit(range(number, number + 1)) for number in numbers[len(pages) :]]
        try:
            return pages + [page for (page,) in await asyncio.gather(*slow)]
        finally:
            for answer in slow:
                answer.cancel()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            running = list(self._running)
        for job in self._turns.close():
            if job.answer.set_running_or_notify_cancel():
                job.answer.set_exception(Unavailable(_STOPPING))
        for worker in running:
            worker.stop()

    def _submit(self, path: Path, page: int, job: _Job) -> asyncio.Future[Any]:
        if not self._turns.put(path, page, job):
            raise Unavailable(_STOPPING)
        return asyncio.wrap_future(job.answer)

    def _work(self) -> None:
        while turn := self._turns.take():
            (file, job), began = turn, time.monotonic()
            if job.answer.set_running_or_notify_cancel():
                try:
                    job.answer.set_result(self._run(job))
                except Exception as error:  # noqa: BLE001 - raised again where the answer is awaited
                    job.answer.set_exception(Unavailable(_STOPPING) if self._closed else error)
            self._turns.done(file, time.monotonic() - began)
            del turn, job  # or the last pages would be held while this thread waits

    def _run(self, job: _Job) -> object:
        worker = self._worker()
        try:
            return worker.call(job.function, *job.arguments)
        finally:
            with self._lock:
                self._idle.append(worker)

    def _worker(self) -> Worker:
        with self._lock:
            if self._closed:
                raise Unavailable(_STOPPING)
            while self._idle:
                if (worker := self._idle.pop()).alive:
                    return worker
                worker.stop()
                self._running.remove(worker)
            self._running.add(worker := Worker(*self._limits))
            return worker
