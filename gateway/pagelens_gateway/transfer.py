"""A document as a stream of parts, out of one store and into another, with its vectors as they are."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import BinaryIO

from pagelens_gateway.index.encoding import adopt
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.store import EVERYTHING, Binding, Draft, Original, Store
from pagelens_gateway.ingest import spooling
from pagelens_gateway.pipeline import drafting
from pagelens_proto import limits
from pagelens_proto.errors import Conflict, InvalidInput, PagelensError, StorageError, check_limit
from pagelens_proto.v1 import gateway_pb2 as pb

_RUN_PAGES, _CHUNK_BYTES = 16, 2**20


class _Digest:
    """Of a stream's parts. Where the copy is cut into chunks makes no difference."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def add(self, part: pb.DocumentPart) -> pb.DocumentPart:
        self.hash.update(part.chunk or part.SerializeToString(deterministic=True))
        return part


def export(store: Store, collection: str, name: str, digest_only: bool) -> Generator[pb.ExportDocumentResponse]:
    digest, found = _Digest(), store.get(collection, name, EVERYTHING)
    changed = Conflict(f"{name!r} changed while it was read; try again", "VERSION_CONFLICT")
    try:
        with closing(_parts(store, collection, *found)) as parts:
            for part in map(digest.add, parts):
                if not digest_only:
                    yield pb.ExportDocumentResponse(part=part)
    except PagelensError as error:  # one that is replaced meanwhile fails in many ways
        if store.get(collection, name, EVERYTHING) == found:
            raise
        raise changed from error
    if store.get(collection, name, EVERYTHING) != found:
        raise changed
    yield pb.ExportDocumentResponse(part={"digest": digest.hash.digest()})


def _parts(
    store: Store, collection: str, document: pb.Document, original: Original | None
) -> Generator[pb.DocumentPart]:
    first = None
    for start in range(1, document.pages + 1, _RUN_PAGES):
        numbers = range(start, min(start + _RUN_PAGES, document.pages + 1))
        binding, pages = store.stored(collection, document.document, numbers, EVERYTHING)
        if first is None:
            yield pb.DocumentPart(header=_header(document, first := binding, original))
        first.require(binding, collection)  # a switch keeps versions
        yield from (pb.DocumentPart(page=page.to_message()) for page in pages)
    if original:
        with store.holding(original):
            yield from (pb.DocumentPart(chunk=chunk) for chunk in _chunks(document.document, original))


def _header(document: pb.Document, binding: Binding, original: Original | None) -> pb.DocumentHeader:
    header = pb.DocumentHeader(document=document, collection=binding.to_collection(), visual=binding.visual)
    header.document.version = 0
    if original:
        header.format = original.format
        if original.ocr is not None:
            header.ocr = original.ocr
    return header


def _chunks(name: str, original: Original) -> Iterator[bytes]:
    digest = hashlib.sha256()
    if original.copy.exists():
        with original.copy.open("rb") as file:
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                digest.update(chunk)
                yield chunk
    if digest.hexdigest() != original.copy.name:  # or the damage would get a fresh checksum where it arrives
        raise StorageError(f"the copy of {name!r} is missing or damaged; run `pagelens check`")


def target_of(first: pb.ImportDocumentRequest) -> pb.Target:
    header = first.part.header
    readers = pb.Readers(groups=header.document.readers, everyone=not header.document.readers)
    target = pb.Target(collection=first.collection, document=header.document.document, readers=readers)
    target.metadata.CopyFrom(header.document.metadata)
    target.layout.CopyFrom(header.collection.layout)
    if first.HasField("if_version"):
        target.if_version = first.if_version
    return target


async def import_document(
    store: Store, target: pb.Target, first: pb.DocumentPart, rest: AsyncIterator[pb.ImportDocumentRequest]
) -> pb.Document:
    header, path = first.header, store.spool / secrets.token_hex(16)
    kind, document = header.collection, header.document
    check_limit(document.pages, limits.DOCUMENT_PAGES, "pages")
    check_limit(kind.width, limits.VECTOR_WIDTH, "dimensions")
    if not (document.pages and kind.width) or header.format not in (
        ("pdf", "image", "text") if kind.fingerprint else [""]
    ):
        raise InvalidInput("the header is not one that ExportDocument makes; send its parts as they came")
    binding = Binding(kind.width, kind.model, kind.fingerprint, header.visual).laid_out(kind.layout)
    ocr = header.ocr if header.HasField("ocr") else None
    original = Original(document.sha256, document.size, header.format, path, ocr) if header.format else None
    try:
        async with drafting(store, target, binding, EVERYTHING) as draft:
            with spooling(), path.open("xb") as file:
                arrival = _Arrival(first, binding, draft, file)
                async for request in rest:
                    await asyncio.to_thread(arrival.take, request.part)
            if not arrival.whole:
                raise InvalidInput(f"{target.document!r} did not arrive whole; send it again")
            return await asyncio.to_thread(draft.commit, original)
    finally:
        path.unlink(missing_ok=True)


class _Arrival:
    def __init__(self, first: pb.DocumentPart, binding: Binding, draft: Draft, file: BinaryIO) -> None:
        self._binding, self._draft, self._file = binding, draft, file
        self._digest, self._pages, self._expected = _Digest(), 0, first.header.document.pages
        self._digest.add(first)
        self.whole = False

    def take(self, part: pb.DocumentPart) -> None:
        self.whole = part.digest == self._digest.hash.digest() and self._pages == self._expected
        self._digest.add(part)
        check_limit(self._file.tell() + self._file.write(part.chunk), limits.FILE_BYTES, "bytes in a file")
        if part.HasField("page"):
            page, self._pages = part.page, self._pages + 1
            if page.number != self._pages or page.number > self._expected:
                raise InvalidInput(f"page {page.number} is out of turn; send the parts as they came")
            vectors = adopt(page.vectors, page.rows, self._binding.width, self._binding.bits) if page.rows else None
            self._draft.keep([Stored.from_message(page, vectors)])
