"""From a stream of bytes or vectors to a committed document.

A file is cut into runs of a few pages. Each run is read, embedded and handed to the draft by a task of its own, so
the three overlap. All uploads to a pool take turns at one fixed number of runs, which bounds memory.
"""

import asyncio
import hashlib
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import numpy as np

from pagelens_gateway import metrics
from pagelens_gateway.checks import checked_target, checked_upload
from pagelens_gateway.documents.pages import ReadPage, Source, View
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.fleet.work import Result
from pagelens_gateway.index.store import Binding, Draft, Original, Page, Store, storage_errors
from pagelens_gateway.models import binding_of, pool_for
from pagelens_proto import limits
from pagelens_proto.errors import Busy, InvalidInput, PagelensError, check_limit, from_reason
from pagelens_proto.v1 import common_pb2, gateway_pb2
from pagelens_proto.vectors import Embedding, unpack

RUN_PAGES, RUNS = 8, 32
UPLOADS = 256
_PROGRESS_SECONDS = 0.2


class Ingest:
    def __init__(self, store: Store, fleet: Fleet, workers: Workers) -> None:
        self._store, self._fleet, self._workers = store, fleet, workers
        self._runs: defaultdict[Pool, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(RUNS))
        self._uploads = 0

    async def upload(
        self, requests: AsyncIterator[gateway_pb2.UploadRequest]
    ) -> AsyncGenerator[gateway_pb2.UploadResponse]:
        progress = gateway_pb2.UploadResponse()
        work = asyncio.create_task(self._upload(requests, progress))
        try:
            while not (await asyncio.wait([work], timeout=_PROGRESS_SECONDS))[0]:
                yield gateway_pb2.UploadResponse(pages_embedded=progress.pages_embedded, pages=progress.pages)
            document, unchanged = work.result()
            count = document.pages
            yield gateway_pb2.UploadResponse(pages_embedded=count, pages=count, done=document, unchanged=unchanged)
        finally:
            work.cancel()

    async def put_vectors(self, requests: AsyncIterator[gateway_pb2.PutVectorsRequest]) -> gateway_pb2.Document:
        request = await anext(requests, None)
        if request is None or not request.header.pages:
            raise InvalidInput("the first message must have a header with at least one page; send one")
        target, expected, count = checked_target(request.header.target), request.header.pages, 0
        check_limit(expected, limits.DOCUMENT_PAGES, "pages")
        while request is not None and not request.pages:
            request = await anext(requests, None)
        binding = Binding(request.pages[0].width if request else 0)
        with self._admitted():
            async with self._draft(target, binding) as draft:
                while request is not None and count <= expected:
                    await asyncio.to_thread(_add_vectors, draft, request, count)
                    count += len(request.pages)
                    request = await anext(requests, None)
                if count != expected:
                    raise InvalidInput(f"{count} pages arrived, and the header said {expected}; send them again")
                return await self._commit(draft, None)

    async def _upload(
        self, requests: AsyncIterator[gateway_pb2.UploadRequest], progress: gateway_pb2.UploadResponse
    ) -> tuple[gateway_pb2.Document, bool]:
        first = await anext(requests, None)
        if first is None or not first.HasField("header"):
            raise InvalidInput("an upload must begin with its header; send that first")
        header = checked_upload(first.header)
        target = header.target
        if same := await asyncio.to_thread(self._store.update, target, header.sha256):
            return same, True
        path = self._store.spool / secrets.token_hex(16)
        with self._admitted():
            try:
                await _receive(requests, header, path)
                # Before a model is needed, so that a bad file is refused without one.
                source = await self._workers.inspect(path, header.filename or target.document, header.password)
                progress.pages = source.pages
                binding = await asyncio.to_thread(self._store.binding, target.collection)
                pool = await pool_for(self._fleet, target.collection, binding, header.model)
                async with self._draft(target, binding_of(pool)) as draft:
                    await self._add_pages(source, pool, draft, progress)
                    return await self._commit(draft, Original(header.sha256, header.size, source.format, path)), False
            finally:
                path.unlink(missing_ok=True)

    async def _add_pages(self, source: Source, pool: Pool, draft: Draft, progress: gateway_pb2.UploadResponse) -> None:
        view, runs = View(pool.model.max_pixels, pool.model.pixel_multiple), self._runs[pool]
        upcoming = source.pages
        pool.upcoming += upcoming

        async def run(numbers: range) -> None:
            nonlocal upcoming
            with metrics.stage("read"):
                pages = await self._workers.read(source, numbers, view)
            upcoming, pool.upcoming = upcoming - len(numbers), pool.upcoming - len(numbers)
            with metrics.stage("embed_pages"):
                embedded = await self._embed(pool, pages)
            with metrics.stage("write"):
                await asyncio.to_thread(draft.add, embedded)
            progress.pages_embedded += len(numbers)

        try:
            async with asyncio.TaskGroup() as tasks:
                for first in range(1, source.pages + 1, RUN_PAGES):
                    await runs.acquire()
                    task = tasks.create_task(run(range(first, min(first + RUN_PAGES, source.pages + 1))))
                    task.add_done_callback(lambda _: runs.release())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            pool.upcoming -= upcoming

    async def _embed(self, pool: Pool, pages: list[ReadPage]) -> list[Page]:
        inputs = {page.number: one for page in pages if (one := _input_for(page))}
        # The pictures are in `inputs` now, and need not be held twice.
        pages[:] = [ReadPage(page.number, page.text, page.boxes) for page in pages]
        while True:
            try:
                results: list[Result] = await self._fleet.embed(pool, list(inputs.values()))
                break
            except Busy as busy:
                await asyncio.sleep(busy.retry_after or 0.1)
        embeddings = {}
        for number, result in zip(inputs, results, strict=True):
            if isinstance(result, PagelensError):
                raise from_reason(result.reason, f"page {number}: {result}", result.retry_after)
            embeddings[number] = result
        return [Page(page.number, embeddings.get(page.number), page.text, page.boxes) for page in pages]

    async def _commit(self, draft: Draft, original: Original | None) -> gateway_pb2.Document:
        with metrics.stage("commit"):
            document = await asyncio.to_thread(draft.commit, original)
        metrics.INDEXED_PAGES.inc(document.pages)
        return document

    @asynccontextmanager
    async def _draft(self, target: gateway_pb2.Target, binding: Binding) -> AsyncIterator[Draft]:
        draft = await asyncio.to_thread(self._store.put, target, binding)
        try:
            yield draft
        finally:
            await asyncio.shield(asyncio.to_thread(draft.close))

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._uploads >= UPLOADS:
            raise Busy(f"{UPLOADS} uploads are in progress; try again shortly", retry_after=1)
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1


def _input_for(page: ReadPage) -> common_pb2.Input | None:
    if picture := page.picture:
        one = common_pb2.Input()
        one.pixels.width, one.pixels.height, one.pixels.rgb = picture.width, picture.height, picture.rgb
        return one
    return common_pb2.Input(text=page.text) if page.text.strip() else None


def _add_vectors(draft: Draft, request: gateway_pb2.PutVectorsRequest, before: int) -> None:
    for number, message in enumerate(request.pages, before + 1):
        try:
            vectors = unpack(message)
        except InvalidInput as error:
            raise InvalidInput(f"page {number}: {error}", error.reason) from error
        draft.add([Page(number, Embedding(vectors, np.full((len(vectors), 2), -1, np.int32)))])


async def _receive(
    requests: AsyncIterator[gateway_pb2.UploadRequest], header: gateway_pb2.UploadHeader, path: Path
) -> None:
    digest, size = hashlib.sha256(), 0
    with storage_errors(), path.open("xb") as file:

        def keep(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        async for request in requests:
            size += len(chunk := request.chunk)
            if size > header.size:
                break
            await asyncio.to_thread(keep, chunk)
    if size != header.size or digest.hexdigest() != header.sha256:
        what = (
            f"are not the {header.size:,} that its header announced" if size != header.size else "have another SHA-256"
        )
        raise InvalidInput(f"the upload's bytes {what}; if the file was changing, send it again")
