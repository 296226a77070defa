"""The few things that differ between blocking and asyncio code.

The client's logic is written once, as coroutines over a runtime. Those of `Blocking` never suspend, so `run` can
step them to their end with no event loop, and a blocking call costs no hop to another thread.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a blocking call suspended")


class Runtime(Protocol):
    async def call(self, method: Any, request: Any, **options: Any) -> Any:
        """Call a stub's method that has one reply."""

    async def read(self, call: Any, on_reply: Callable[[Any], None]) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, function: Callable[[], T]) -> T: ...

    async def each(self, function: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], at_once: int) -> None:
        """The first exception stops the rest, and is raised."""


class Asynchronous:
    """On gRPC's threads too, not on grpc.aio: that loses the status of a call that ends while it is still sending."""

    async def call(self, method: Any, request: Any, **options: Any) -> Any:
        loop, ended, call = asyncio.get_running_loop(), asyncio.Event(), method.future(request, **options)
        call.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
            return call.result()
        finally:
            call.cancel()

    async def read(self, call: Any, on_reply: Callable[[Any], None]) -> None:
        reader = ThreadPoolExecutor(1, "pagelens")
        try:
            while (reply := await asyncio.wrap_future(reader.submit(next, call, None))) is not None:
                on_reply(reply)
        finally:
            call.cancel()
            reader.shutdown(wait=False)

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
    def __init__(self) -> None:
        self._thread = threading.local()

    @property
    def _group(self) -> _Group:
        return getattr(self._thread, "group", None) or _Group()

    async def call(self, method: Any, request: Any, **options: Any) -> Any:
        return method(request, **options)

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
