"""Ways to run asyncio tasks, and blocking code among them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_PROGRESS_SECONDS = 0.2


async def with_progress(work: Callable[[], Coroutine[Any, Any, T]], progress: Callable[[], T]) -> AsyncGenerator[T]:
    """Progress now and then, and the work's result last. Closing the stream cancels the work."""
    task = asyncio.create_task(work())
    try:
        while not (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
            yield progress()
        yield task.result()
    finally:
        task.cancel()


@asynccontextmanager
async def all_or_first_error() -> AsyncIterator[asyncio.TaskGroup]:
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def in_thread(items: Generator[T]) -> AsyncGenerator[T]:
    # One thread, so that the close comes after a step that a cancellation left running.
    thread = ThreadPoolExecutor(1, "stream")
    try:
        while (item := await asyncio.wrap_future(thread.submit(next, items, None))) is not None:
            yield item
    finally:
        thread.submit(items.close)
        thread.shutdown(wait=False)


@asynccontextmanager
async def entered(context: AbstractContextManager[object]) -> AsyncIterator[None]:
    """For a context that blocks only as it is entered. It is left even if the caller is cancelled meanwhile."""
    stack = ExitStack()
    entering = asyncio.ensure_future(asyncio.to_thread(stack.enter_context, context))
    try:
        await asyncio.shield(entering)
        yield
    finally:
        entering.add_done_callback(lambda _: stack.close())
