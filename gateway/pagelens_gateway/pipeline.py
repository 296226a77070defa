"""From a file that has been opened to a draft that has all its pages.

A file is cut into runs of a few pages. Each run is read, embedded and handed to the draft by a task of its own, so
the three overlap. All files for a pool take turns at one window of pages, which bounds memory.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache, partial

from pagelens_gateway import metrics
from pagelens_gateway.documents.pages import ReadPage, Source, View
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.index.pages import Page
from pagelens_gateway.index.store import Binding, Draft, Scope, Store
from pagelens_gateway.tasks import all_or_first_error
from pagelens_proto.errors import Busy, PagelensError, from_reason
from pagelens_proto.v1 import common_pb2, gateway_pb2

RUN_PAGES = 8
# A page's picture takes 2 MB, so only as many are under way as keep the readers and each pod busy.
_WINDOW_PAGES, _PICTURES_A_POD = 256, 32


@dataclass
class Progress:
    pages: int = 0
    done: int = 0
    reused: int = 0


@asynccontextmanager
async def drafting(store: Store, target: gateway_pb2.Target, binding: Binding, scope: Scope) -> AsyncIterator[Draft]:
    draft = await asyncio.to_thread(store.put, target, binding, scope)
    try:
        yield draft
    finally:
        await asyncio.shield(asyncio.to_thread(draft.close))


class _Window:
    """The pages that are between a file and its draft. Runs enter in the order in which they asked."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._pages = pool, 0
        self._first_in_line, self._left = asyncio.Lock(), asyncio.Event()

    async def enter(self, pages: int) -> None:
        async with self._first_in_line:
            while self._pages + pages > self._size():
                self._left.clear()
                await self._left.wait()
            self._pages += pages

    def leave(self, pages: int, _: object) -> None:
        self._pages -= pages
        self._left.set()

    def _size(self) -> int:
        pictures = _PICTURES_A_POD * (1 + len(self._pool.healthy))
        return min(pictures, _WINDOW_PAGES) if self._pool.model.max_pixels else _WINDOW_PAGES


class Pipeline:
    def __init__(self, fleet: Fleet, workers: Workers) -> None:
        self._fleet, self._workers = fleet, workers
        self._window_of = cache(_Window)

    async def fill(self, draft: Draft, source: Source, pool: Pool, ocr: bool | None, progress: Progress) -> None:
        model, window, upcoming = pool.model, self._window_of(pool), source.pages
        view = View(model.max_pixels, model.pixel_multiple, not model.max_pixels if ocr is None else ocr)
        pool.upcoming += upcoming

        async def run(numbers: range) -> None:
            nonlocal upcoming
            with metrics.stage("read"):
                pages, inputs = await asyncio.to_thread(
                    _prepare, draft, await self._workers.read(source, numbers, view)
                )
            upcoming, pool.upcoming = upcoming - len(numbers), pool.upcoming - len(numbers)
            with metrics.stage("embed_pages"):
                embedded = await self._embed(pool, pages, inputs)
            del inputs  # a write may wait for the disk
            with metrics.stage("write"):
                await asyncio.to_thread(draft.add, embedded)
            progress.done += len(numbers)
            progress.reused += len(numbers) - len(pages)

        try:
            async with all_or_first_error() as tasks:
                for first in range(1, source.pages + 1, RUN_PAGES):
                    numbers = range(first, min(first + RUN_PAGES, source.pages + 1))
                    await window.enter(len(numbers))
                    tasks.create_task(run(numbers)).add_done_callback(partial(window.leave, len(numbers)))
        finally:
            pool.upcoming -= upcoming

    async def _embed(self, pool: Pool, pages: list[Page], inputs: dict[int, common_pb2.Input]) -> list[Page]:
        while True:
            try:
                results = await self._fleet.embed(pool, list(inputs.values()))
                break
            except Busy as busy:
                await asyncio.sleep(busy.retry_after or 0.1)
        embeddings = {}
        for number, result in zip(inputs, results, strict=True):
            if isinstance(result, PagelensError):
                raise from_reason(result.reason, f"page {number}: {result}", result.retry_after)
            embeddings[number] = result
        return [replace(page, embedding=embeddings.get(page.number)) for page in pages]


def input_for(page: ReadPage) -> common_pb2.Input | None:
    if picture := page.picture:
        one = common_pb2.Input()
        one.pixels.width, one.pixels.height, one.pixels.rgb = picture.width, picture.height, picture.rgb
        return one
    return common_pb2.Input(text=page.text) if page.text.strip() else None


def _digest(page: ReadPage) -> bytes:
    if picture := page.picture:
        return picture.width.to_bytes(4) + hashlib.sha256(picture.rgb).digest()[:16]
    return hashlib.sha256(page.text.encode()).digest()[:16] if page.text.strip() else b""


def _prepare(draft: Draft, read: list[ReadPage]) -> tuple[list[Page], dict[int, common_pb2.Input]]:
    """The pages that the draft could not reuse, and the model's input for each that has one."""
    pages = draft.reuse([Page(page.number, None, page.text, page.boxes, _digest(page), page.note) for page in read])
    wanted = {page.number for page in pages}
    return pages, {page.number: one for page in read if page.number in wanted and (one := input_for(page))}
