"""Two ways to run asyncio tasks."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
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
