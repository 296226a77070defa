"""Storing, listing and deleting documents."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pagelens import requests, results
from pagelens.files import PathLike, absolute, document_id, find_files, printable
from pagelens.indexing import Indexing
from pagelens.operations.base import Connected
from pagelens.requests import Readers, Where
from pagelens.results import Document, Indexed, IndexReport, InputsFailed, Page, Progress
from pagelens.uploads import send_file, vector_requests
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput
from pagelens_proto.formats import SUPPORTED
from pagelens_proto.metadata import Value
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import unpack_embedding


class DocumentOperations(Connected):
    async def index(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        metadata: Mapping[str, Value] | None = None,
        readers: Readers | None = None,
        password: str = "",
        ocr: bool | None = None,
        source: str | None = None,
        prune: bool = False,
        force: bool = False,
        collection: str = "",
        progress: Callable[[Progress], None] | None = None,
    ) -> IndexReport:
        """Index files and folders. A file's id is its absolute path, behind `source` and a colon if there is one.

        A document keeps the metadata, readers and `ocr` that are not given. Without `readers`, a new file takes those
        of a stored copy, or of a folder whose documents all have them. `prune` deletes documents whose files have
        gone. `force` stores unchanged files again, and prunes even what looks like a drive that is not mounted.
        If some files fail, the rest finish, and then InputsFailed is raised.
        """
        found = await self._runtime.offload(
            partial(find_files, [paths] if isinstance(paths, str | os.PathLike) else paths)
        )
        if not (found.sizes or found.failed or prune):
            raise InvalidInput(f"found no file to index ({len(found.skipped)} of other formats); give {SUPPORTED}")
        target = requests.target(collection or self._collection, "", metadata, readers, None, self._layout)
        header = pb.UploadHeader(target=target, password=password, model=self._model, force=force, **_optional(ocr=ocr))

        async def listed(prefix: str) -> list[Document]:
            return await self.documents(prefix=prefix, collection=collection)

        source = await self._source_or(source)
        indexing = Indexing(self._runtime, self._connection, header, source, listed, self._timeout)
        report = await indexing.run(found, prune, progress)
        await self._settle(collection)
        if report.failed:
            raise InputsFailed(report.failed, report)
        return report

    async def file_id(self, path: PathLike, source: str | None = None) -> str:
        """The id that `index` gives a file. For a gateway on another machine, `source` defaults to this one's name."""
        return document_id(absolute(path), await self._source_or(source))

    async def upload(
        self,
        document: str,
        content: bytes | PathLike,
        *,
        filename: str = "",
        metadata: Mapping[str, Value] | None = None,
        readers: Readers | None = None,
        password: str = "",
        ocr: bool | None = None,
        if_version: int | None = None,
        force: bool = False,
        collection: str = "",
        timeout: float | None = None,
    ) -> Indexed:
        """Index one file, given as its bytes or its path, under an id of your own."""
        file = bytes(content) if isinstance(content, bytes | bytearray | memoryview) else Path(content).expanduser()
        header = pb.UploadHeader(
            target=requests.target(
                collection or self._collection, document, metadata, readers, if_version, self._layout
            ),
            filename=filename or (printable(file.name) if isinstance(file, Path) else ""),
            password=password,
            model=self._model,
            force=force,
            **_optional(ocr=ocr),
        )
        return await send_file(self._runtime, self._connection, file, header, timeout)

    async def put_vectors(
        self,
        document: str,
        pages: Sequence[ArrayLike],
        *,
        metadata: Mapping[str, Value] | None = None,
        readers: Readers | None = None,
        if_version: int | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> Document:
        """Store your own vectors: one (rows, width) array for each page."""
        target = requests.target(collection or self._collection, document, metadata, readers, if_version, self._layout)
        messages = partial(vector_requests, target, pages if hasattr(pages, "__len__") else [*pages])
        return results.to_document((await self._connection.stream("PutVectors", messages, timeout)).document)

    async def update(
        self,
        document: str,
        *,
        metadata: Mapping[str, Value] | None = None,
        readers: Readers | None = None,
        if_version: int | None = None,
        collection: str = "",
    ) -> Document:
        """Replace a document's metadata, its readers, or both."""
        target = requests.target(collection or self._collection, document, metadata, readers, if_version)
        return results.to_document(
            (await self._call("UpdateDocument", pb.UpdateDocumentRequest(target=target))).document
        )

    async def get(self, document: str, *, groups: Iterable[str] | None = None, collection: str = "") -> Document:
        request = pb.GetDocumentRequest(collection=collection or self._collection, document=document)
        return results.to_document((await self._call("GetDocument", request, groups)).document)

    async def page(
        self, document: str, page: int, *, groups: Iterable[str] | None = None, collection: str = ""
    ) -> Page:
        """A page's text and stored vectors."""
        request = pb.GetPageRequest(
            collection=collection or self._collection, document=document, page=requests.unsigned(page, "page")
        )
        reply = await self._call("GetPage", request, groups)
        return Page(reply.text, unpack_embedding(reply.embedding) if reply.HasField("embedding") else None)

    async def documents(
        self,
        *,
        where: Where | None = None,
        prefix: str = "",
        after: str = "",
        limit: int | None = None,
        groups: Iterable[str] | None = None,
        collection: str = "",
    ) -> list[Document]:
        """All documents, in the order of their ids; or up to `limit` that follow the id `after` in the store's."""
        request = pb.ListDocumentsRequest(
            collection=collection or self._collection, page_token=after, prefix=prefix, where=requests.where_text(where)
        )
        groups, found = None if groups is None else requests.names(groups), list[Document]()
        while limit is None or len(found) < limit:
            request.page_size = min(limit - len(found), limits.LISTED_DOCUMENTS) if limit else 0
            reply = await self._call("ListDocuments", request, groups)
            found += map(results.to_document, reply.documents)
            if not reply.next_page_token:
                break
            request.page_token = reply.next_page_token
        return found if limit else sorted(found, key=lambda one: one.document)

    async def delete(
        self, document: str, *, if_version: int | None = None, collection: str = "", settle: bool = True
    ) -> bool:
        """False if there was no such document.

        On a data folder it waits for the background work. To delete many, turn `settle` off and then `optimize` once.
        """
        request = pb.DeleteDocumentRequest(
            collection=collection or self._collection, document=document, if_version=if_version
        )
        deleted: bool = (await self._call("DeleteDocument", request)).deleted
        if deleted and settle:
            await self._settle(collection)
        return deleted


def _optional(**fields: object) -> dict[str, Any]:
    """Messages take None for a field that is unset, though their type hints say otherwise of booleans."""
    return fields
