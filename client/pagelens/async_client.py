"""The client's operations. `Client` runs these same coroutines without an event loop."""

import os
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from pagelens import requests, results
from pagelens.backups import back_up
from pagelens.connection import Connection
from pagelens.embedding import ImageLike, embed_all, image_bytes
from pagelens.files import PathLike, absolute, document_id, find_files, printable
from pagelens.indexing import Indexing
from pagelens.local import Attachment
from pagelens.requests import Mode, Readers, Storage, Where
from pagelens.results import (
    CheckReport,
    Collection,
    Document,
    Hits,
    Indexed,
    IndexReport,
    InputsFailed,
    Page,
    Progress,
    Status,
)
from pagelens.runtime import Asynchronous, Runtime
from pagelens.uploads import send_file, vector_requests
from pagelens_proto import limits
from pagelens_proto.channel import Credentials, is_loopback
from pagelens_proto.errors import InvalidInput, PagelensError, SetupError, check_limit
from pagelens_proto.folder import default_data
from pagelens_proto.formats import SUPPORTED
from pagelens_proto.metadata import Value
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import Embedding, Floats, pack, unpack_embedding


class AsyncClient:
    """A connection to the gateway at `gateway`, or else to that of the folder `data`, started if need be.

    `collection` is the default for every call, and `model`, `storage` and `pool` shape new collections.
    `timeout`, in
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
        storage: Storage | None = None,
        pool: int | None = None,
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
        self._model, self._layout = _model_name(model), requests.layout(storage, pool)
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

        A document keeps the metadata, readers and `ocr` that are not given. `prune` deletes those whose files have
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

        indexing = Indexing(self._runtime, self._connection, header, self._source if source is None else source, listed)
        report = await indexing.run(found, prune, progress)
        await self._settle(collection)
        if report.failed:
            raise InputsFailed(report.failed, report)
        return report

    def file_id(self, path: PathLike, source: str | None = None) -> str:
        """The id that `index` gives a file. For a gateway on another machine, `source` defaults to this one's name."""
        return document_id(absolute(path), self._source if source is None else source)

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
        file = content if isinstance(content, bytes) else Path(content)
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

    async def search(
        self,
        text: str | None = None,
        *,
        image: ImageLike | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        mode: Mode | None = None,
        exact: bool = False,
        where: Where | None = None,
        documents: Iterable[str] | None = None,
        neighbours: int | None = None,
        groups: Iterable[str] | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> Hits:
        """The best `k` pages for one of `text`, `image` and `vectors`, as an end user in `groups` if given."""
        if (text is not None) + (image is not None) + (vectors is not None) != 1:
            raise InvalidInput("a search takes one query: text, an image or vectors")
        if k < 1 or (neighbours or 0) < 0:
            raise InvalidInput("k must be at least one, and neighbours at least none; ask for more")
        check_limit(k, limits.HITS, "hits", "ask for fewer")
        request = pb.SearchRequest(
            collection=collection or self._collection,
            text=text,
            k=k,
            mode=requests.enum_name("MODE", mode, ("maxsim", "keyword", "hybrid")),
            exact=exact,
            where=requests.where_text(where),
            neighbours=neighbours,
        )
        if documents is not None:
            request.documents.extend(requests.names(documents))
            if not request.documents:  # on the wire, none means all
                return Hits()
        if image is not None:
            request.image = image_bytes(image)
        elif vectors is not None:
            pack(vectors, request.vectors)
        return results.to_hits(await self._call("Search", request, groups, timeout))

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

    async def get(self, document: str, *, groups: Iterable[str] | None = None, collection: str = "") -> Document:
        request = pb.GetDocumentRequest(collection=collection or self._collection, document=document)
        return results.to_document((await self._call("GetDocument", request, groups)).document)

    async def page(
        self, document: str, page: int, *, groups: Iterable[str] | None = None, collection: str = ""
    ) -> Page:
        """A page's text and stored vectors."""
        request = pb.GetPageRequest(collection=collection or self._collection, document=document, page=max(page, 0))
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
        """Documents in the order of their ids: all of them, or up to `limit` that follow the id `after`."""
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

    async def collections(self, *, groups: Iterable[str] | None = None) -> list[Collection]:
        reply = await self._call("ListCollections", pb.ListCollectionsRequest(), groups)
        return [results.to_collection(one) for one in reply.collections]

    async def status(self, *, groups: Iterable[str] | None = None) -> Status:
        return results.to_status(await self._call("Status", pb.StatusRequest(), groups))

    async def check(self) -> CheckReport:
        """Compare everything stored with its checksums."""
        return results.to_check_report(await self._connection.call("Check", pb.CheckRequest(), None))

    async def backup(self, folder: PathLike, *, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
        """Copy the gateway's data to a new folder on this machine, which is then a data folder. Returns its bytes."""
        return await back_up(self._runtime, self._connection, Path(folder).expanduser().resolve(), progress)

    async def reindex(
        self,
        model: str = "",
        *,
        storage: Storage | None = None,
        pool: int | None = None,
        switch: bool = False,
        collection: str = "",
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> str:
        """Bring the collection's standby, "NAME~standby", up to date in this model and layout. Returns the model.

        `switch` then swaps the two. With nothing named, the standby keeps what it has, so a second switch rolls back.
        """
        name, replies = collection or self._collection or "default", list[pb.ReindexResponse]()
        request = pb.ReindexRequest(
            collection=name, model=_model_name(model), layout=requests.layout(storage, pool), switch=switch
        )
        for one in await self.collections() if not (model or storage or pool) else ():
            if one.name == f"{name}~standby":  # named now, so that a retry cannot switch back
                request.model, request.layout.pool = one.fingerprint, one.pool
                request.layout.storage = pb.STORAGE_BITS if one.storage == "bits" else pb.STORAGE_INT8

        def on_reply(reply: pb.ReindexResponse) -> None:
            replies[:] = [reply]
            progress(reply.pages_done, reply.pages)

        await self._connection.replies("Reindex", request, on_reply)
        await self._settle(collection)
        return replies[0].model

    async def _call(
        self, method: str, request: object, groups: Iterable[str] | None = None, timeout: float | None = None
    ) -> Any:
        named = None if groups is None else requests.names(groups)
        return await self._connection.call(method, request, timeout or self._timeout, named)

    async def _settle(self, collection: str) -> None:
        """A data folder's gateway may exit with this client, so its background work is waited for."""
        if self._attachment:
            await self.optimize(collection=collection)


def _optional(**fields: object) -> dict[str, Any]:
    """Messages take None for a field that is unset, though their type hints say otherwise of booleans."""
    return fields


def _model_name(model: str) -> str:
    return str(Path(model).resolve()) if model and Path(model).is_dir() else model
