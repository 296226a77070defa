"""From a stream of bytes or vectors to a committed document."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import numpy as np

from pagelens_gateway import metrics
from pagelens_gateway.documents.pages import Source
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.pages import Page
from pagelens_gateway.index.store import Binding, Draft, Original, Scope, Store
from pagelens_gateway.models import binding_of, pool_for
from pagelens_gateway.pipeline import Pipeline, Progress, drafting
from pagelens_proto import limits
from pagelens_proto.errors import Busy, Conflict, InvalidInput, NotFound, StorageError, check_limit
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import Embedding, unpack

UPLOADS = 256


class Ingest:
    def __init__(self, store: Store, fleet: Fleet, workers: Workers) -> None:
        self._store, self._fleet, self._workers = store, fleet, workers
        self.pipeline = Pipeline(fleet, workers)
        self._uploads = 0
        self._paused: dict[str, asyncio.Event] = {}

    async def upload(
        self,
        header: gateway_pb2.UploadHeader,
        chunks: AsyncIterator[gateway_pb2.UploadRequest],
        scope: Scope,
        progress: Progress,
    ) -> tuple[gateway_pb2.Document, bool]:
        """The document, and whether its bytes were stored already."""
        target, ocr = header.target, header.ocr if header.HasField("ocr") else None
        with suppress(NotFound):
            _, old = await asyncio.to_thread(self._store.get, target.collection, target.document, scope)
            ocr = old.ocr if old and ocr is None else ocr
            if old and (old.sha256, old.ocr) == (header.sha256.lower(), ocr) and not header.force:
                if target.HasField("layout") and (
                    bound := await asyncio.to_thread(self._store.binding, target.collection)
                ):
                    bound.require(bound.laid_out(target.layout), target.collection)
                return await asyncio.to_thread(self._store.update, target, scope, old.sha256), True
        path = self._store.spool / secrets.token_hex(16)
        with self._admitted():
            try:
                await _receive(chunks, header, path)
                # Before a model is needed, so that a bad file is refused without one.
                source = await self._workers.inspect(path, header.filename or target.document, header.password)
                original = Original(header.sha256.lower(), header.size, source.format, path, ocr)
                return await self._index(header, scope, source, original, progress), False
            finally:
                path.unlink(missing_ok=True)

    async def _index(
        self, header: gateway_pb2.UploadHeader, scope: Scope, source: Source, original: Original, progress: Progress
    ) -> gateway_pb2.Document:
        target = header.target
        while True:
            progress.pages, progress.done, progress.reused = source.pages, 0, 0
            bound = await asyncio.to_thread(self._store.binding, target.collection)
            pool = await pool_for(self._fleet, target.collection, bound, header.model)
            binding = (bound or binding_of(pool)).laid_out(target.layout)
            try:
                async with drafting(self._store, target, binding, scope) as draft:
                    await self.pipeline.fill(draft, source, pool, original.ocr, progress)
                    return await self._commit(target.collection, draft, original)
            except Conflict as error:  # if the collection was switched to another model meanwhile, begin again
                if binding != bound or error.reason != "MODEL_MISMATCH":
                    raise

    async def put_vectors(
        self, first: gateway_pb2.PutVectorsRequest, rest: AsyncIterator[gateway_pb2.PutVectorsRequest], scope: Scope
    ) -> gateway_pb2.Document:
        target, expected, count = first.header.target, first.header.pages, 0
        check_limit(expected, limits.DOCUMENT_PAGES, "pages")
        request: gateway_pb2.PutVectorsRequest | None = first
        while request is not None and not request.pages:
            request = await anext(rest, None)
        if request is None or not expected:
            raise InvalidInput("a document needs at least one page, and their number in its header; send them")
        bound, binding = (
            await asyncio.to_thread(self._store.binding, target.collection),
            Binding(request.pages[0].width),
        )
        binding = (binding.laid_out(bound.layout) if bound else binding).laid_out(target.layout)
        with self._admitted():
            async with drafting(self._store, target, binding, scope) as draft:
                while request is not None and count + len(request.pages) <= expected:
                    await asyncio.to_thread(_add_vectors, draft, request, count)
                    count += len(request.pages)
                    request = await anext(rest, None)
                if (count := count + (len(request.pages) if request else 0)) != expected:
                    raise InvalidInput(f"{count} pages arrived, and the header said {expected}; send them again")
                return await self._commit(target.collection, draft, None)

    @asynccontextmanager
    async def paused(self, collection: str) -> AsyncIterator[None]:
        """Uploads to the collection go on, but wait before they commit."""
        resumed = self._paused[collection] = asyncio.Event()
        try:
            yield
        finally:
            del self._paused[collection]
            resumed.set()

    async def _commit(self, collection: str, draft: Draft, original: Original | None) -> gateway_pb2.Document:
        while resumed := self._paused.get(collection):
            await resumed.wait()
        with metrics.stage("commit"):
            document = await asyncio.to_thread(draft.commit, original)
        metrics.INDEXED_PAGES.inc(document.pages)
        return document

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._uploads >= UPLOADS:
            raise Busy(f"{UPLOADS} uploads are in progress; try again shortly", retry_after=1)
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1


@contextmanager
def spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"the gateway cannot keep the file ({error.strerror}); check its free space") from error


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
    with spooling(), path.open("xb") as file:

        def keep(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        async for request in requests:
            size += len(chunk := request.chunk)
            if size > header.size:
                break
            await asyncio.to_thread(keep, chunk)
    if size != header.size or digest.hexdigest() != header.sha256.lower():
        what = (
            f"are not the {header.size:,} that its header announced" if size != header.size else "have another SHA-256"
        )
        raise InvalidInput(f"the upload's bytes {what}; if the file was changing, send it again")
