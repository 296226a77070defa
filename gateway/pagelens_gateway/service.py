"""The Gateway service: one method for each RPC, which settles what the caller may do and hands the work on."""

import shutil
from asyncio import to_thread
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from itertools import accumulate

from pagelens_gateway import transfer
from pagelens_gateway.access import Access
from pagelens_gateway.ask.asker import Asker
from pagelens_gateway.ask.settings import AskSettings
from pagelens_gateway.checks import check_layout, check_target, check_upload
from pagelens_gateway.explain.heat_maps import HeatMaps
from pagelens_gateway.explain.pictures import Pictures, view_of
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import STANDBY, Scope, Selection, Store
from pagelens_gateway.ingest import Ingest
from pagelens_gateway.keys import Keyring, Role
from pagelens_gateway.models import pool_for
from pagelens_gateway.pipeline import Progress
from pagelens_gateway.reindex import Reindexer
from pagelens_gateway.search import Searcher
from pagelens_gateway.tasks import in_thread, with_progress
from pagelens_gateway.where import parse_where
from pagelens_proto import limits
from pagelens_proto.channel import machine
from pagelens_proto.errors import InvalidInput, NotFound, PagelensError, check_limit, to_message
from pagelens_proto.inputs import check_request
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import pack_embedding

SERVICE = pb.DESCRIPTOR.services_by_name["GatewayService"]
# Replies of a list stay under the 4 MiB that gRPC clients accept by default.
_LIST_BYTES = 3 * 2**20


class GatewayService:
    def __init__(
        self,
        store: Store,
        fleet: Fleet,
        keyring: Keyring,
        ingest: Ingest,
        searcher: Searcher,
        pictures: Pictures,
        ask: AskSettings,
    ) -> None:
        self._store, self._fleet, self._keyring, self._ingest, self._searcher = store, fleet, keyring, ingest, searcher
        self._reindexer = Reindexer(store, fleet, ingest)
        self._pictures, self._heat_maps = pictures, HeatMaps(store, fleet, searcher, pictures)
        self._asker = Asker(ask, searcher, pictures)

    @property
    def access(self) -> Access:
        return Access(self._keyring)

    async def _selection(self, collection: str, where: str, documents: Sequence[str] = ()) -> Selection:
        check_limit(len(documents), limits.SEARCHED_DOCUMENTS, "documents to search in", "name fewer")
        name, scope = self.access.reading(collection)
        return Selection(name, scope, await to_thread(parse_where, where) if where else None, tuple(documents))

    async def _writing(self, target: pb.Target) -> Scope:
        """Also gives the target its collection's full name."""
        target.collection, scope = self.access.writing(target.collection)
        check_target(target)
        if self._keyring.requires_readers(target.collection) and not target.readers.groups:
            with suppress(NotFound):
                old, _ = await to_thread(self._store.get, target.collection, target.document, scope)
                if old.readers and not target.readers.everyone:
                    return scope
            raise InvalidInput(f"collection {target.collection!r} requires readers; name the groups with --readers")
        return scope

    async def Search(self, request: pb.SearchRequest) -> pb.SearchResponse:
        return await self._searcher.search(
            request, await self._selection(request.collection, request.where, request.documents)
        )

    async def Embed(self, request: pb.EmbedRequest) -> pb.EmbedResponse:
        inputs, access, binding = list(request.inputs), self.access, None
        check_request(inputs)
        # A model that is named, with no collection, is meant; the default collection has no say.
        if request.collection or (not request.model and access.sees("default")):
            binding = await to_thread(self._store.binding, access.name(request.collection))
        pool = await pool_for(self._fleet, "", binding if binding and binding.model else None, request.model)
        response = pb.EmbedResponse(fingerprint=pool.model.fingerprint)
        for one, result in zip(inputs, await self._fleet.embed(pool, inputs), strict=True):
            if isinstance(result, PagelensError):
                response.results.add(id=one.id, error=to_message(result))
            else:
                pack_embedding(result, response.results.add(id=one.id).embedding)
        return response

    def Upload(self, requests: AsyncIterator[pb.UploadRequest]) -> AsyncGenerator[pb.UploadResponse]:
        progress, stream = Progress(), aiter(requests)

        def so_far() -> pb.UploadResponse:
            return pb.UploadResponse(pages_embedded=progress.done, pages=progress.pages, pages_reused=progress.reused)

        async def upload() -> pb.UploadResponse:
            if (first := await anext(stream, None)) is None or not first.HasField("header"):
                raise InvalidInput("an upload must begin with its header; send that first")
            scope = await self._writing(first.header.target)
            check_upload(first.header)
            document, unchanged = await self._ingest.upload(first.header, stream, scope, progress)
            pages, reused = document.pages, document.pages if unchanged else progress.reused
            return pb.UploadResponse(
                pages_embedded=pages, pages=pages, pages_reused=reused, done=document, unchanged=unchanged
            )

        return with_progress(upload, so_far)

    async def PutVectors(self, requests: AsyncIterator[pb.PutVectorsRequest]) -> pb.PutVectorsResponse:
        if (first := await anext(stream := aiter(requests), None)) is None or not first.HasField("header"):
            raise InvalidInput("the first message must have a header; send one")
        scope = await self._writing(first.header.target)
        return pb.PutVectorsResponse(document=await self._ingest.put_vectors(first, stream, scope))

    async def UpdateDocument(self, request: pb.UpdateDocumentRequest) -> pb.UpdateDocumentResponse:
        scope = await self._writing(request.target)
        return pb.UpdateDocumentResponse(document=await to_thread(self._store.update, request.target, scope))

    async def GetDocument(self, request: pb.GetDocumentRequest) -> pb.GetDocumentResponse:
        name, scope = self.access.reading(request.collection)
        document, _ = await to_thread(self._store.get, name, request.document, scope)
        return pb.GetDocumentResponse(document=document)

    async def GetPage(self, request: pb.GetPageRequest) -> pb.GetPageResponse:
        name, scope = self.access.reading(request.collection)
        page = await to_thread(self._store.page, name, request.document, request.page, scope)
        response = pb.GetPageResponse(text=page.text)
        if page.embedding:
            pack_embedding(page.embedding, response.embedding)
        return response

    async def GetPageImage(self, request: pb.GetPageImageRequest) -> pb.GetPageImageResponse:
        name, scope = self.access.reading(request.collection)
        return await self._pictures.image(name, request.document, request.page, scope, view_of(request.pixels))

    async def GetHeatMap(self, request: pb.GetHeatMapRequest) -> pb.GetHeatMapResponse:
        request.collection, scope = self.access.reading(request.collection)
        return await self._heat_maps.make(request, scope)

    async def Ask(self, request: pb.AskRequest) -> AsyncGenerator[pb.AskResponse]:
        among = await self._selection(request.collection, request.where, request.documents)
        async with aclosing(self._asker.ask(request, among)) as pieces:
            async for piece in pieces:
                yield piece

    async def ListDocuments(self, request: pb.ListDocumentsRequest) -> pb.ListDocumentsResponse:
        among = await self._selection(request.collection, request.where)
        wanted = min(request.page_size or limits.LISTED_DOCUMENTS, limits.LISTED_DOCUMENTS)
        found = await to_thread(self._store.documents, among, request.page_token, wanted + 1, request.prefix)
        sizes = accumulate(document.ByteSize() for document in found[:wanted])
        given = found[: max(1, sum(size <= _LIST_BYTES for size in sizes))]
        return pb.ListDocumentsResponse(
            documents=given, next_page_token=given[-1].document if len(given) < len(found) else ""
        )

    async def DeleteDocument(self, request: pb.DeleteDocumentRequest) -> pb.DeleteDocumentResponse:
        name, scope = self.access.writing(request.collection)
        version = request.if_version if request.HasField("if_version") else None
        return pb.DeleteDocumentResponse(
            deleted=await to_thread(self._store.delete, name, request.document, scope, version)
        )

    async def ListCollections(self, request: pb.ListCollectionsRequest) -> pb.ListCollectionsResponse:
        access, found = self.access, await to_thread(self._store.collections)
        access.require_end_user()
        if not access.operator:
            scopes = dict(access.reading(one.name) for one in found if access.sees(one.name))
            found = await to_thread(self._store.collections, scopes)
        return pb.ListCollectionsResponse(collections=found, machine=machine())

    async def DeleteCollection(self, request: pb.DeleteCollectionRequest) -> pb.DeleteCollectionResponse:
        if not request.collection:
            raise InvalidInput("no collection was named; name the one to delete, even if it is 'default'")
        name = self.access.name(request.collection, Role.admin)
        return pb.DeleteCollectionResponse(deleted=await to_thread(self._store.delete_collection, name))

    async def Optimize(self, request: pb.OptimizeRequest) -> pb.OptimizeResponse:
        await to_thread(self._store.optimize, self.access.name(request.collection.removesuffix(STANDBY), Role.write))
        return pb.OptimizeResponse()

    async def Check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        self.access.require_operator()
        return await to_thread(self._store.check)

    def Backup(self, request: pb.BackupRequest) -> AsyncGenerator[pb.BackupResponse]:
        self.access.require_operator()
        return in_thread(self._store.backup())

    def ExportDocument(self, request: pb.ExportDocumentRequest) -> AsyncGenerator[pb.ExportDocumentResponse]:
        name = self.access.name(request.collection, Role.admin)
        return in_thread(transfer.export(self._store, name, request.document, request.digest_only))

    async def ImportDocument(self, requests: AsyncIterator[pb.ImportDocumentRequest]) -> pb.ImportDocumentResponse:
        first = await anext(stream := aiter(requests), pb.ImportDocumentRequest())
        self.access.name(first.collection, Role.admin)
        if not first.part.HasField("header"):
            raise InvalidInput("the first message must have a header; send one")
        await self._writing(target := transfer.target_of(first))
        return pb.ImportDocumentResponse(
            document=await transfer.import_document(self._store, target, first.part, stream)
        )

    def Reindex(self, request: pb.ReindexRequest) -> AsyncGenerator[pb.ReindexResponse]:
        request.collection = self.access.name(request.collection.removesuffix(STANDBY), Role.admin)
        check_layout(request.layout)
        progress = Progress()

        def so_far(model: str = "") -> pb.ReindexResponse:
            return pb.ReindexResponse(pages_done=progress.done, pages=max(progress.pages, progress.done), model=model)

        async def reindex() -> pb.ReindexResponse:
            return so_far(await self._reindexer.run(request, progress))

        return with_progress(reindex, so_far)

    async def Status(self, request: pb.StatusRequest) -> pb.StatusResponse:
        status = pb.StatusResponse(collections=(await self.ListCollections(pb.ListCollectionsRequest())).collections)
        if self.access.operator:
            status.endpoints.extend(self._fleet.status())
            status.kernel = await to_thread(lambda: self._store.kernel)
            status.free_disk_bytes = shutil.disk_usage(self._store.spool).free
        return status
