"""Pages drawn on demand from the stored copies of their files."""

import asyncio
from collections.abc import Callable, Coroutine, MutableMapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cachetools import TTLCache

from pagelens_gateway import metrics
from pagelens_gateway.documents.pages import ReadPage, Source, View
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.index import rules
from pagelens_gateway.index.store import Original, Scope, Store
from pagelens_gateway.tasks import entered
from pagelens_proto.errors import Busy, InvalidInput, NotFound, StorageError, check_limit
from pagelens_proto.v1 import gateway_pb2 as pb

T = TypeVar("T")

LEAST_PIXELS, DEFAULT_PIXELS, MOST_PIXELS = 1024, 2_000_000, 16_000_000
DRAWINGS = 256  # running or waiting
_TURN_SECONDS = 0.5
_CACHE_BYTES, _CACHE_SECONDS = 64 * 2**20, 600


def view_of(pixels: int) -> View:
    check_limit(pixels, MOST_PIXELS, "pixels", "ask for fewer")
    if 0 < pixels < LEAST_PIXELS:
        raise InvalidInput(f"{pixels} pixels cannot show a page; give width times height, at least {LEAST_PIXELS:,}")
    return View(pixels or DEFAULT_PIXELS)


class Pictures:
    def __init__(self, store: Store, workers: Workers, threads: int) -> None:
        self._store, self._workers = store, workers
        self._turns, self._drawings = asyncio.Semaphore(max(1, threads // 2)), 0
        # By the copy, which is named after its content. Only `_original` gives one, so a hit has passed the scope.
        self._cache: MutableMapping[tuple[Path, int, View], pb.GetPageImageResponse] = TTLCache(
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda image: len(image.jpeg) + 256
        )

    async def image(
        self, collection: str, document: str, page: int, scope: Scope, view: View
    ) -> pb.GetPageImageResponse:
        original, pages = await self._original(collection, document, page, scope)
        if original is None or original.format == "text":
            return pb.GetPageImageResponse()
        if (image := self._cache.get(key := (original.copy, page, view))) is None:
            image = self._cache[key] = await self._in_turn(partial(self._jpeg, original, pages, page, view))
        return image

    async def read(self, collection: str, document: str, page: int, scope: Scope, view: View) -> ReadPage:
        original, pages = await self._original(collection, document, page, scope)
        return await self._in_turn(partial(self._read, original, pages, page, view)) if original else ReadPage(page)

    async def _original(self, collection: str, document: str, page: int, scope: Scope) -> tuple[Original | None, int]:
        found, original = await asyncio.to_thread(self._store.get, collection, document, scope)
        rules.check_pages(document, found.pages, range(page, page + 1))
        return original, found.pages

    async def _jpeg(self, original: Original, pages: int, page: int, view: View) -> pb.GetPageImageResponse:
        from pagelens_gateway.explain.painting import to_jpeg  # a gateway that only searches never loads Pillow

        if (picture := (await self._read(original, pages, page, view)).picture) is None:
            return pb.GetPageImageResponse()
        jpeg = await asyncio.to_thread(to_jpeg, picture)
        return pb.GetPageImageResponse(jpeg=jpeg, width=picture.width, height=picture.height)

    async def _read(self, original: Original, pages: int, page: int, view: View) -> ReadPage:
        source = Source(original.copy, original.format, pages)
        async with entered(self._store.holding(original)):
            try:
                (read,) = await self._workers.read(source, range(page, page + 1), view)
            except StorageError as error:
                if source.path.exists():
                    raise
                raise NotFound("the document's file was deleted or replaced; search again") from error
        return read

    async def _in_turn(self, draw: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Drawing has half of the cores, so that searches keep the rest. A slow page does not hold up the others."""
        if self._drawings >= DRAWINGS:
            raise Busy(f"{DRAWINGS} pages are being drawn; try again shortly", retry_after=0.5)
        self._drawings += 1
        task = None
        try:
            with metrics.stage("draw"):
                async with self._turns:
                    await asyncio.wait([task := asyncio.create_task(draw())], timeout=_TURN_SECONDS)
                return await task
        finally:
            self._drawings -= 1
            if task:
                task.cancel()
