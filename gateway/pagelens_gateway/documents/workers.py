"""Processes that read files. PDFium is not thread-safe, and a bad file can crash it or keep it busy for ever."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from pathlib import Path
from queue import LifoQueue
from typing import Any

from pagelens_gateway.documents.pages import ReadPage, Source, View
from pagelens_proto.errors import InvalidInput, PagelensError

READ_SECONDS = 120


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pagelens_gateway.documents.reading", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                start_new_session=True,
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Workers:
    """Each is started when first needed. One that dies fails only the file that it was reading."""

    def __init__(self, count: int, seconds: float = READ_SECONDS) -> None:
        self._seconds = seconds
        self._threads = ThreadPoolExecutor(count, "reader")
        self._running: set[_Worker] = set()
        self._idle: LifoQueue[_Worker | None] = LifoQueue()
        for _ in range(count):
            self._idle.put(None)

    async def inspect(self, path: Path, filename: str, password: str) -> Source:
        source: Source = await asyncio.wrap_future(
            self._threads.submit(self._call, "inspect", path, filename, password)
        )
        return source

    async def read(self, source: Source, numbers: range, view: View) -> list[ReadPage]:
        pages: list[ReadPage] = await asyncio.wrap_future(
            self._threads.submit(self._call, "read", source, numbers, view)
        )
        return pages

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._running):
            worker.stop()

    def _call(self, name: str, *arguments: object) -> Any:
        worker = self._idle.get()
        try:
            if worker is None or worker.process.poll() is not None:
                self._running.discard(worker)
                self._running.add(worker := _Worker())
            answer = self._ask(worker, name, arguments)
        finally:
            self._idle.put(worker)
        if isinstance(answer, PagelensError):
            raise answer
        return answer

    def _ask(self, worker: _Worker, name: str, arguments: tuple[object, ...]) -> object:
        try:
            worker.connection.send((name, arguments))
            if worker.connection.poll(self._seconds):
                return worker.connection.recv()
            error = InvalidInput(f"reading a few pages took over {self._seconds:g} s; export it again", "TOO_LARGE")
        except (EOFError, OSError):
            error = InvalidInput("the file crashed its decoder; export it again", "UNREADABLE")
        worker.stop()
        return error
