"""From a query to hits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pagelens_gateway import metrics
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import Binding, Search, Selection, Store, no_collection
from pagelens_gateway.index.words import query_words
from pagelens_gateway.models import pool_for
from pagelens_gateway.snippets import snippet
from pagelens_proto import limits
from pagelens_proto.errors import Busy, Conflict, InvalidInput, PagelensError, check_limit
from pagelens_proto.inputs import check_input
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1 import common_pb2
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import UNREADABLE, Embedding, unpack

DEFAULT_HITS = 10
SEARCHES = 512  # running or waiting for a thread


class Searcher:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store, self._fleet = store, fleet
        self._threads = ThreadPoolExecutor(store.searches, "search")
        self._searches = 0
        self._warming: object = None

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def search(self, request: pb.SearchRequest, among: Selection) -> pb.SearchResponse:
        kind, mode = request.WhichOneof("query"), request.mode
        check_limit(request.k, limits.HITS, "hits", "ask for fewer")
        check_limit(request.neighbours, limits.NEIGHBOURS, "neighbours", "ask for fewer")
        if kind is None:
            raise InvalidInput("the search has no query; give it text, an image or vectors")
        if mode not in pb.Mode.values() or (kind != "text" and mode in (pb.MODE_KEYWORD, pb.MODE_HYBRID)):
            raise InvalidInput(f"that mode cannot search by {kind}; choose maxsim, or give words")
        neighbours = request.neighbours if request.HasField("neighbours") else None
        search = Search(among, request.k or DEFAULT_HITS, exact=request.exact, neighbours=neighbours)
        if kind == "vectors":
            return await self._run(
                replace(search, vectors=unpack(request.vectors)), [], pb.SearchResponse(mode=pb.MODE_MAXSIM)
            )
        one = common_pb2.Input(query=True, **{kind: getattr(request, kind)})
        check_input(one)
        while True:
            binding = await self.binding(among.collection)
            try:
                return await self._search_by(one, mode, search, binding)
            except Conflict:  # with a model, this means that the collection has just been switched to another
                if not binding.fingerprint:
                    raise

    async def binding(self, collection: str) -> Binding:
        if (binding := await asyncio.to_thread(self._store.binding, collection)) is None:
            raise no_collection(collection)
        return binding

    async def embed(self, one: common_pb2.Input, collection: str, binding: Binding) -> Embedding:
        self._check_room()  # before it costs a pod anything
        self._warming = self._warming or self._threads.submit(self._store.warm, False)  # while an embedder starts
        with metrics.stage("embed_query"):
            (result,) = await self._fleet.embed(await pool_for(self._fleet, collection, binding), [one])
        if isinstance(result, PagelensError):
            raise result
        return result

    async def _search_by(
        self, one: common_pb2.Input, mode: pb.Mode, search: Search, binding: Binding
    ) -> pb.SearchResponse:
        response = pb.SearchResponse(
            mode=mode or (pb.MODE_HYBRID if one.text and not binding.visual else pb.MODE_MAXSIM)
        )
        words = query_words(one.text)
        check_limit(len(words), limits.QUERY_VECTORS, "different words in a query", "shorten it")
        if response.mode != pb.MODE_KEYWORD or not binding.fingerprint:
            embedding = await self.embed(one, search.among.collection, binding)
            search = replace(search, vectors=embedding.vectors, fingerprint=binding.fingerprint)
            if embedding.unknown > UNREADABLE:
                response.note = f"{binding.model} cannot read much of this query"
                if response.mode == pb.MODE_HYBRID:
                    search, response.mode = replace(search, vectors=None), pb.MODE_KEYWORD
                    response.note += ", so only its keywords were used"
        return await self._run(
            search if response.mode == pb.MODE_MAXSIM else replace(search, words=words), words, response
        )

    async def _run(self, search: Search, words: list[str], response: pb.SearchResponse) -> pb.SearchResponse:
        if search.vectors is not None:
            check_limit(len(search.vectors), limits.QUERY_VECTORS, "query vectors", "shorten the query")
        self._check_room()
        self._searches += 1
        try:
            with metrics.stage("score"):
                await asyncio.get_running_loop().run_in_executor(self._threads, self._add_hits, search, words, response)
        finally:
            self._searches -= 1
        return response

    def _check_room(self) -> None:
        if self._searches >= SEARCHES:
            raise Busy(f"{SEARCHES} searches are in progress; try again shortly", retry_after=0.2)

    def _add_hits(self, search: Search, words: list[str], response: pb.SearchResponse) -> None:
        for match in self._store.search(search):
            hit = response.hits.add(document=match.document, page=match.page, score=match.score)
            if match.maxsim is not None and search.vectors is not None:
                hit.maxsim, hit.token_score = match.maxsim, match.maxsim / len(search.vectors)
            if match.text:
                hit.snippet = snippet(match.text, words)
            if match.metadata:
                hit.metadata.CopyFrom(pack_metadata(match.metadata))
            for number, text in match.neighbours:
                hit.neighbours.add(page=number, text=text)
