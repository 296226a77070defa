"""The Gateway service: one method for each RPC, over ingest, search, the fleet and the store."""

import shutil
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import accumulate

from pagelens_gateway.checks import collection_name
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import Store
from pagelens_gateway.ingest import Ingest
from pagelens_gateway.models import pool_for
from pagelens_gateway.search import Searcher
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, PagelensError, to_message
from pagelens_proto.inputs import check_request
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import pack_embedding

# Replies of a list stay under the 4 MiB that gRPC clients accept by default.
_LIST_BYTES = 3 * 2**20


class GatewayService:
    def __init__(self, store: Store, fleet: Fleet, ingest: Ingest, searcher: Searcher) -> None:
        self._store, self._fleet, self._ingest, self._searcher = store, fleet, ingest, searcher

    async def Search(self, request: pb.SearchRequest) -> pb.SearchResponse:
        return await self._searcher.search(request)

    async def Embed(self, request: pb.EmbedRequest) -> pb.EmbedResponse:
        inputs, collection = list(request.inputs), collection_name(request.collection)
        check_request(inputs)
        # A model that is named, with no collection, is meant; the default collection has no say.
        binding = None if request.model and not request.collection else await to_thread(self._store.binding, collection)
        pool = await pool_for(self._fleet, collection, binding if binding and binding.model else None, request.model)
        response = pb.EmbedResponse(fingerprint=pool.model.fingerprint)
        for one, result in zip(inputs, await self._fleet.embed(pool, inputs), strict=True):
            if isinstance(result, PagelensError):
                response.results.add(id=one.id, error=to_message(result))
            else:
                pack_embedding(result, response.results.add(id=one.id).embedding)
        return response

    async def Upload(self, requests: AsyncIterator[pb.UploadRequest]) -> AsyncIterator[pb.UploadResponse]:
        async with aclosing(self._ingest.upload(aiter(requests))) as responses:
            async for response in responses:
                yield response

    async def PutVectors(self, requests: AsyncIterator[pb.PutVectorsRequest]) -> pb.PutVectorsResponse:
        return pb.PutVectorsResponse(document=await self._ingest.put_vectors(aiter(requests)))

    async def GetDocument(self, request: pb.GetDocumentRequest) -> pb.GetDocumentResponse:
        document = await to_thread(self._store.get, collection_name(request.collection), request.document)
        return pb.GetDocumentResponse(document=document)

    async def GetPage(self, request: pb.GetPageRequest) -> pb.GetPageResponse:
        page = await to_thread(self._store.page, collection_name(request.collection), request.document, request.page)
        response = pb.GetPageResponse(text=page.text)
        if page.embedding:
            pack_embedding(page.embedding, response.embedding)
        return response

    async def ListDocuments(self, request: pb.ListDocumentsRequest) -> pb.ListDocumentsResponse:
        wanted = min(request.page_size or limits.LISTED_DOCUMENTS, limits.LISTED_DOCUMENTS)
        found = await to_thread(
            self._store.documents, collection_name(request.collection), request.page_token, wanted + 1
        )
        sizes = accumulate(document.ByteSize() for document in found[:wanted])
        given = found[: max(1, sum(size <= _LIST_BYTES for size in sizes))]
        token = given[-1].document if len(given) < len(found) else ""
        return pb.ListDocumentsResponse(documents=given, next_page_token=token)

    async def DeleteDocument(self, request: pb.DeleteDocumentRequest) -> pb.DeleteDocumentResponse:
        version = request.if_version if request.HasField("if_version") else None
        deleted = await to_thread(self._store.delete, collection_name(request.collection), request.document, version)
        return pb.DeleteDocumentResponse(deleted=deleted)

    async def ListCollections(self, request: pb.ListCollectionsRequest) -> pb.ListCollectionsResponse:
        return pb.ListCollectionsResponse(collections=await to_thread(self._store.collections))

    async def DeleteCollection(self, request: pb.DeleteCollectionRequest) -> pb.DeleteCollectionResponse:
        if not request.collection:
            raise InvalidInput("no collection was named; name the one to delete, even if it is 'default'")
        deleted = await to_thread(self._store.delete_collection, collection_name(request.collection))
        return pb.DeleteCollectionResponse(deleted=deleted)

    async def Optimize(self, request: pb.OptimizeRequest) -> pb.OptimizeResponse:
        await to_thread(self._store.optimize, collection_name(request.collection))
        return pb.OptimizeResponse()

    async def Status(self, request: pb.StatusRequest) -> pb.StatusResponse:
        return pb.StatusResponse(
            collections=await to_thread(self._store.collections),
            endpoints=self._fleet.status(),
            kernel=await to_thread(lambda: self._store.kernel),
            free_disk_bytes=shutil.disk_usage(self._store.spool).free,
        )
