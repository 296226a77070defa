"""From a query to hits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from pagelens_gateway import metrics
from pagelens_gateway.checks import collection_name
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import Search, Store, no_collection
from pagelens_gateway.models import pool_for
from pagelens_gateway.snippets import query_words, snippet
from pagelens_proto import limits
from pagelens_proto.errors import Busy, InvalidInput, PagelensError, check_limit
from pagelens_proto.inputs import check_input
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1 import common_pb2, gateway_pb2
from pagelens_proto.vectors import Floats, unpack

DEFAULT_HITS = 10
SEARCHES = 512  # running or waiting for a thread


class Searcher:
    def __init__(self, store: Store, fleet: Fleet, threads: int) -> None:
        self._store, self._fleet = store, fleet
        # More than the cores, so that a small search does not queue behind a few long scans.
        self._threads = ThreadPoolExecutor(2 * threads, "search")
        self._searches = 0
        self._warming: object = None

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def search(self, request: gateway_pb2.SearchRequest) -> gateway_pb2.SearchResponse:
        collection, k = collection_name(request.collection), request.k or DEFAULT_HITS
        check_limit(k, limits.HITS, "hits", "ask for fewer")
        check_limit(len(request.documents), limits.SEARCHED_DOCUMENTS, "documents to search in", "name fewer")
        self._check_room()  # before the query costs a pod anything
        vectors, fingerprint = await self._query_vectors(request, collection)
        check_limit(len(vectors), limits.QUERY_VECTORS, "query vectors", "shorten the query")
        search = Search(collection, vectors, k, request.exact, request.documents, fingerprint)
        self._check_room()
        self._searches += 1
        try:
            with metrics.stage("score"):
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._hits, search, request.text)
        finally:
            self._searches -= 1

    def _check_room(self) -> None:
        if self._searches >= SEARCHES:
            raise Busy(f"{SEARCHES} searches are in progress; try again shortly", retry_after=0.2)

    async def _query_vectors(self, request: gateway_pb2.SearchRequest, collection: str) -> tuple[Floats, str | None]:
        kind = request.WhichOneof("query")
        if kind is None:
            raise InvalidInput("the search has no query; give it text, an image or vectors")
        if kind == "vectors":
            return unpack(request.vectors), None
        one = common_pb2.Input(query=True, **{kind: getattr(request, kind)})
        check_input(one)
        binding = await asyncio.to_thread(self._store.binding, collection)
        if binding is None:
            raise no_collection(collection)
        self._warming = self._warming or self._threads.submit(self._store.warm)  # while an embedder may be starting
        with metrics.stage("embed_query"):
            (result,) = await self._fleet.embed(await pool_for(self._fleet, collection, binding), [one])
        if isinstance(result, PagelensError):
            raise result
        return result.vectors, binding.fingerprint

    def _hits(self, search: Search, text: str) -> gateway_pb2.SearchResponse:
        words, response = query_words(text), gateway_pb2.SearchResponse()
        for match in self._store.search(search):
            hit = response.hits.add(document=match.document, page=match.page, score=match.score)
            if match.text:
                hit.snippet = snippet(match.text, words)
            if match.metadata:
                hit.metadata.CopyFrom(pack_metadata(match.metadata))
        return response
