"""The few things that differ between blocking and asyncio code.

The client's logic is written once, as coroutines over a runtime. Those of `Blocking` never suspend, so `run` can
step them to their end with no event loop, and a blocking call costs no hop to another thread.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from typing import Any, Protocol, TypeVar

import grpc

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a blocking call suspended")


class Runtime(Protocol):
    library: Any  # grpc or grpc.aio

    async def resolve(self, result: Any) -> Any:
        """The value of what a method of `library` returned."""

    async def read(self, call: Any, on_reply: Callable[[Any], None]) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, function: Callable[[], T]) -> T: ...

    async def each(self, function: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], at_once: int) -> None:
        """The first exception stops the rest, and is raised."""


class Asynchronous:
    library: Any = grpc.aio

    async def resolve(self, result: Awaitable[Any]) -> Any:
        return await result

    async def read(self, call: Any, on_reply: Callable[[Any], None]) -> None:
        try:
            async for reply in call:
                on_reply(reply)
        finally:
            call.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    async def each(self, function: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], at_once: int) -> None:
        shared = iter(items)

        async def work() -> None:
            for item in shared:
                await function(item)

        tasks = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


class _Group:
    """The threads of one `each`, which can be stopped together."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self.calls: set[Any] = set()


class Blocking:
    library: Any = grpc

    def __init__(self) -> None:
        self._thread = threading.local()

    @property
    def _group(self) -> _Group:
        return getattr(self._thread, "group", None) or _Group()

    async def resolve(self, result: Any) -> Any:
        return result

    async def read(self, call: Any, on_reply: Callable[[Any], None]) -> None:
        group = self._group
        group.calls.add(call)
        try:
            if group.stopped.is_set():
                call.cancel()
            for reply in call:
                on_reply(reply)
        finally:
            call.cancel()
            group.calls.discard(call)

    async def sleep(self, seconds: float) -> None:
        if self._group.stopped.wait(seconds):
            raise InterruptedError("another part of the call failed")

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def each(self, function: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], at_once: int) -> None:
        shared, taking, group = iter(items), threading.Lock(), _Group()

        def work() -> None:
            self._thread.group = group
            while not group.stopped.is_set():
                with taking:
                    taken = list(islice(shared, 1))
                if not taken:
                    return
                run(function(taken[0]))

        threads = ThreadPoolExecutor(at_once, "pagelens")
        try:
            for worker in as_completed([threads.submit(work) for _ in range(at_once)]):
                worker.result()
        finally:  # Ctrl-C lands here too
            group.stopped.set()
            for call in list(group.calls):
                call.cancel()
            threads.shutdown(wait=False)
