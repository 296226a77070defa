"""From a request for a heat map to the vectors that it needs, and on to the reply."""

import asyncio
from collections.abc import MutableMapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cachetools import TTLCache

from pagelens_gateway import metrics
from pagelens_gateway.documents.pages import ReadPage, View
from pagelens_gateway.explain import weights
from pagelens_gateway.explain.pictures import Pictures, view_of
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.pages import Page
from pagelens_gateway.index.store import Binding, Scope, Store
from pagelens_gateway.index.words import fold
from pagelens_gateway.models import pool_for
from pagelens_gateway.pipeline import input_for
from pagelens_gateway.search import Searcher
from pagelens_proto.errors import Busy, Conflict, InvalidInput, PagelensError
from pagelens_proto.inputs import check_input
from pagelens_proto.v1 import common_pb2
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import UNREADABLE, Embedding

MAPS = 64  # in progress
_CACHE_BYTES, _CACHE_SECONDS = 64 * 2**20, 600


class HeatMaps:
    def __init__(self, store: Store, fleet: Fleet, searcher: Searcher, pictures: Pictures) -> None:
        self._store, self._fleet, self._searcher, self._pictures = store, fleet, searcher, pictures
        self._maps = 0
        self._thread = ThreadPoolExecutor(1, "heat")  # so that maps take one core at most from searches
        # By the digest of what the model was given, which a caller has only from a page that it may read.
        self._unpooled: MutableMapping[tuple[str, bytes], Embedding] = TTLCache(
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda one: min(one.vectors.nbytes, _CACHE_BYTES)
        )

    async def make(self, request: pb.GetHeatMapRequest, scope: Scope) -> pb.GetHeatMapResponse:
        """`request` has its collection's full name."""
        if self._maps >= MAPS:
            raise Busy(f"{MAPS} heat maps are being made; try again shortly", retry_after=0.5)
        self._maps += 1
        try:
            return await self._make(request, scope)
        finally:
            self._maps -= 1

    async def _make(self, request: pb.GetHeatMapRequest, scope: Scope) -> pb.GetHeatMapResponse:
        kind, name, view = request.WhichOneof("query"), request.collection, view_of(request.png_pixels)
        if kind is None or (kind == "image" and request.mode == pb.MODE_KEYWORD):
            raise InvalidInput("the heat map has no query that its mode can use; give it text, or an image for maxsim")
        check_input(one := common_pb2.Input(query=True, **{kind: getattr(request, kind)}))
        binding = await self._searcher.binding(name)
        page = await asyncio.to_thread(self._store.page, name, request.document, request.page, scope)
        weigh = partial(weights.by_keywords, request.text, page.text, page.boxes)
        if request.mode != pb.MODE_KEYWORD and page.embedding:
            query = await self._searcher.embed(one, name, binding)
            if query.unknown <= UNREADABLE:  # otherwise a search, too, goes by the keywords
                vectors = page.embedding if binding.pool == 1 else await self._embed(request, scope, page, binding)
                weigh = partial(weights.by_vectors, request.text, query, vectors, page.text, page.boxes)
        if await self._searcher.binding(name) != binding:
            raise Conflict(f"collection {name!r} has just been switched to another model; ask again")
        run = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        with metrics.stage("heat_map"):
            response: pb.GetHeatMapResponse = await run(lambda: _response(weigh(), request.word, page.text))
        if request.png_pixels:
            from pagelens_gateway.explain.painting import paint

            drawn = await self._pictures.read(name, request.document, request.page, scope, view)
            if drawn.picture is None:
                raise InvalidInput(
                    "this page is plain text or blank, so it has no picture; omit the PNG", "UNSUPPORTED"
                )
            response.png = await run(paint, drawn.picture, response.regions)
        return response

    async def _embed(self, request: pb.GetHeatMapRequest, scope: Scope, page: Page, binding: Binding) -> Embedding:
        """A pooled vector has no one place on its page, so the page is embedded again."""
        if cached := self._unpooled.get(key := (binding.fingerprint, page.digest)):
            return cached
        pool, read = await pool_for(self._fleet, request.collection, binding), ReadPage(page.number, page.text)
        if binding.visual:
            view = View(pool.model.max_pixels, pool.model.pixel_multiple)
            read = await self._pictures.read(request.collection, request.document, page.number, scope, view)
            now = await asyncio.to_thread(self._store.page, request.collection, request.document, page.number, scope)
            if now.digest != page.digest:  # or another page's vectors would be kept under this one's digest
                raise Conflict(f"{request.document!r} has just been replaced; ask again", "VERSION_CONFLICT")
        (result,) = await self._fleet.embed(pool, [input_for(read) or common_pb2.Input(text=page.text)])
        if isinstance(result, PagelensError):
            raise result
        self._unpooled[key] = result
        return result


def _response(found: weights.Weights, word: str, text: str) -> pb.GetHeatMapResponse:
    if word and found.words and fold(word) not in found.words:
        raise InvalidInput(f"{word[:100]!r} is not a word of the query; choose from: {' '.join(found.words)[:300]}")
    shown = found.words[fold(word)][1] if word and found.words else found.whole
    response = pb.GetHeatMapResponse(regions=found.places.regions(shown, weights.REGIONS), text=text)
    for one, (score, its) in found.words.items():
        response.words.add(word=one, score=score, regions=found.places.regions(its, weights.WORD_REGIONS))
    return response
