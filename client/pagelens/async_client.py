"""The client's operations. `Client` runs these same coroutines without an event loop."""

import os
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from pagelens import results
from pagelens.connection import Connection
from pagelens.embedding import ImageLike, embed_all, image_bytes
from pagelens.files import PathLike, document_id, find_files, printable
from pagelens.local import Attachment
from pagelens.results import Collection, Document, Hit, Indexed, IndexReport, InputsFailed, Page, Progress, Status
from pagelens.runtime import Asynchronous, Runtime
from pagelens.uploads import Tally, send_file, vector_requests
from pagelens_proto import limits
from pagelens_proto.channel import Credentials, is_loopback
from pagelens_proto.errors import InvalidInput, PagelensError, SetupError, check_limit
from pagelens_proto.folder import default_data
from pagelens_proto.metadata import Value, pack_metadata
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import Embedding, Floats, pack, unpack_embedding

_FILES_AT_ONCE = 16


class AsyncClient:
    """A connection to the gateway at `gateway`, or else to that of the folder `data`, started if need be.

    `collection` is the default for every call, and `model` names the model of new collections. `timeout`, in
    seconds, bounds each short call with its retries; calls that take any amount of input have none unless given one.
    `gateway`, `data` and `api_key` default to their PAGELENS_ variables. Any certificate turns TLS on.
    """

    _runtime: Runtime = Asynchronous()

    def __init__(
        self,
        gateway: str | None = None,
        *,
        data: PathLike | None = None,
        collection: str = "",
        model: str = "",
        api_key: str | None = None,
        tls: bool = False,
        tls_ca: PathLike | None = None,
        tls_client_cert: PathLike | None = None,
        tls_client_key: PathLike | None = None,
        timeout: float | None = 60,
        retry: bool = True,
    ) -> None:
        if gateway and data:
            raise SetupError("both a gateway and a data folder are named; name one")
        if not gateway and not data:
            gateway, data = os.environ.get("PAGELENS_GATEWAY"), os.environ.get("PAGELENS_DATA")
        self._collection, self._timeout = collection, timeout
        self._attachment, self._source = None, ""
        self._model = str(Path(model).resolve()) if model and Path(model).is_dir() else model
        if gateway:
            files = (Path(path) if path else None for path in (tls_ca, tls_client_cert, tls_client_key))
            credentials = Credentials(api_key or os.environ.get("PAGELENS_API_KEY"), tls, *files)
            self._source = "" if is_loopback(gateway) else socket.gethostname()
        else:
            self._attachment = Attachment(Path(data or default_data()), self._model)
            gateway, credentials = self._attachment.address, Credentials()
        self._connection = Connection(self._runtime, gateway, credentials, retry)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._connection.close()
        if self._attachment:
            await self._runtime.offload(self._attachment.close)

    async def index(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        metadata: Mapping[str, Value] | None = None,
        password: str = "",
        source: str | None = None,
        collection: str = "",
        progress: Callable[[Progress], None] | None = None,
    ) -> IndexReport:
        """Index files and folders. A file's id is its absolute path, behind `source` and a colon if there is one.

        With no `metadata`, a document keeps what it has. If some files fail, the rest finish, then InputsFailed.
        """
        found = await self._runtime.offload(
            partial(find_files, [paths] if isinstance(paths, str | os.PathLike) else paths)
        )
        report, tally = IndexReport([], found.failed, found.skipped), Tally(found.sizes, progress)

        async def send(path: Path) -> None:
            target = self._target(self.file_id(path, source), collection, metadata, None)
            header = pb.UploadHeader(target=target, password=password, model=self._model)
            pages = 0
            try:
                indexed = await send_file(
                    self._runtime, self._connection, path, header, None, partial(tally.update, path)
                )
                report.documents.append(indexed)
                pages = 0 if indexed.unchanged else indexed.pages
            except PagelensError as error:
                if not isinstance(error, InvalidInput) and error.reason != "UNSPECIFIED":
                    raise  # every other file would meet it too
                report.failed[printable(path)] = error
            tally.update(path, pages, pages, finished=True)

        await self._runtime.each(send, found.sizes, max(1, min(_FILES_AT_ONCE, len(found.sizes))))
        report.documents.sort(key=lambda one: one.document)
        await self._settle(collection)
        if report.failed:
            raise InputsFailed(report.failed, report)
        return report

    def file_id(self, path: PathLike, source: str | None = None) -> str:
        """The id that `index` gives a file. For a gateway on another machine, `source` defaults to this one's name."""
        return document_id(path, self._source if source is None else source)

    async def upload(
        self,
        document: str,
        content: bytes | PathLike,
        *,
        filename: str = "",
        metadata: Mapping[str, Value] | None = None,
        password: str = "",
        if_version: int | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> Indexed:
        """Index one file, given as its bytes or its path, under an id of your own."""
        file = content if isinstance(content, bytes) else Path(content)
        header = pb.UploadHeader(
            target=self._target(document, collection, metadata, if_version),
            filename=filename or (printable(file.name) if isinstance(file, Path) else ""),
            password=password,
            model=self._model,
        )
        return await send_file(self._runtime, self._connection, file, header, timeout)

    async def put_vectors(
        self,
        document: str,
        pages: Sequence[ArrayLike],
        *,
        metadata: Mapping[str, Value] | None = None,
        if_version: int | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> Document:
        """Store your own vectors: one (rows, width) array for each page."""
        pages = pages if hasattr(pages, "__len__") else [*pages]
        requests = partial(vector_requests, self._target(document, collection, metadata, if_version), pages)
        return results.to_document((await self._connection.stream("PutVectors", requests, timeout)).document)

    async def search(
        self,
        text: str | None = None,
        *,
        image: ImageLike | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        exact: bool = False,
        documents: Iterable[str] | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> list[Hit]:
        """The best `k` pages for one of `text`, `image` and `vectors`; only those of `documents`, if given."""
        if (text is not None) + (image is not None) + (vectors is not None) != 1:
            raise InvalidInput("a search takes one query: text, an image or vectors")
        if k < 1:
            raise InvalidInput(f"k is {k}; ask for at least one hit")
        check_limit(k, limits.HITS, "hits", "ask for fewer")
        request = pb.SearchRequest(collection=collection or self._collection, text=text, k=k, exact=exact)
        if documents is not None:
            request.documents.extend([documents] if isinstance(documents, str) else documents)
            if not request.documents:  # on the wire, none means all
                return []
        if image is not None:
            request.image = image_bytes(image)
        elif vectors is not None:
            pack(vectors, request.vectors)
        return [results.to_hit(hit) for hit in (await self._call("Search", request, timeout)).hits]

    async def embeddings(
        self,
        inputs: Iterable[str | ImageLike],
        *,
        query: bool = False,
        collection: str = "",
        timeout: float | None = None,
    ) -> list[Embedding]:
        """As `embed`, with where each vector came from."""
        if isinstance(inputs, str | bytes):
            raise InvalidInput("inputs must be a list; put the one input in a list")
        template = pb.EmbedRequest(collection=collection or self._collection, model=self._model)
        found: list[Any] = await embed_all(self._runtime, self._connection, inputs, query, template, timeout)
        if failed := {f"input {index}": one for index, one in enumerate(found) if isinstance(one, PagelensError)}:
            raise InputsFailed(failed, found)
        return found

    async def embed(
        self, inputs: Iterable[str | ImageLike], *, collection: str = "", timeout: float | None = None
    ) -> list[Floats]:
        """One (rows, width) array for each passage or image, in order. If some fail, InputsFailed has the rest."""
        try:
            return [one.vectors for one in await self.embeddings(inputs, collection=collection, timeout=timeout)]
        except InputsFailed as error:
            error.results = [one.vectors if isinstance(one, Embedding) else one for one in error.results]
            raise

    async def embed_query(
        self, query: str | ImageLike, *, collection: str = "", timeout: float | None = None
    ) -> Floats:
        (one,) = await self.embeddings([query], query=True, collection=collection, timeout=timeout or self._timeout)
        return one.vectors

    async def get(self, document: str, *, collection: str = "") -> Document:
        request = pb.GetDocumentRequest(collection=collection or self._collection, document=document)
        return results.to_document((await self._call("GetDocument", request)).document)

    async def page(self, document: str, page: int, *, collection: str = "") -> Page:
        """A page's text and stored vectors."""
        request = pb.GetPageRequest(collection=collection or self._collection, document=document, page=max(page, 0))
        reply = await self._call("GetPage", request)
        return Page(reply.text, unpack_embedding(reply.embedding) if reply.HasField("embedding") else None)

    async def documents(self, *, after: str = "", limit: int | None = None, collection: str = "") -> list[Document]:
        """Documents in the order of their ids: all of them, or up to `limit` that follow the id `after`."""
        request = pb.ListDocumentsRequest(collection=collection or self._collection, page_token=after)
        found: list[Document] = []
        while limit is None or len(found) < limit:
            request.page_size = min(limit - len(found), limits.LISTED_DOCUMENTS) if limit else 0
            reply = await self._call("ListDocuments", request)
            found += map(results.to_document, reply.documents)
            if not reply.next_page_token:
                break
            request.page_token = reply.next_page_token
        return found

    async def delete(self, document: str, *, if_version: int | None = None, collection: str = "") -> bool:
        """False if there was no such document."""
        request = pb.DeleteDocumentRequest(
            collection=collection or self._collection, document=document, if_version=if_version
        )
        deleted: bool = (await self._call("DeleteDocument", request)).deleted
        await self._settle(collection)
        return deleted

    async def delete_collection(self, collection: str) -> bool:
        request = pb.DeleteCollectionRequest(collection=collection)
        return bool((await self._connection.call("DeleteCollection", request, None)).deleted)

    async def optimize(self, *, collection: str = "", timeout: float | None = None) -> None:
        """Return when the collection's background work is done."""
        await self._connection.call("Optimize", pb.OptimizeRequest(collection=collection or self._collection), timeout)

    async def collections(self) -> list[Collection]:
        return [
            *map(results.to_collection, (await self._call("ListCollections", pb.ListCollectionsRequest())).collections)
        ]

    async def status(self) -> Status:
        return results.to_status(await self._call("Status", pb.StatusRequest()))

    async def _call(self, method: str, request: object, timeout: float | None = None) -> Any:
        return await self._connection.call(method, request, timeout or self._timeout)

    async def _settle(self, collection: str) -> None:
        """A data folder's gateway may exit with this client, so its background work is waited for."""
        if self._attachment:
            await self.optimize(collection=collection)

    def _target(
        self, document: str, collection: str, metadata: Mapping[str, Value] | None, if_version: int | None
    ) -> pb.Target:
        packed = None if metadata is None else pack_metadata(metadata)
        return pb.Target(
            collection=collection or self._collection, document=document, metadata=packed, if_version=if_version
        )
