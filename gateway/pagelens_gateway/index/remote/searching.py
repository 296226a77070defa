"""One search in Qdrant, against one view."""

import math
from collections.abc import Iterable
from itertools import islice

import numpy as np

from pagelens_gateway.index import fusion, rules
from pagelens_gateway.index.remote import layout, sketches
from pagelens_gateway.index.remote.conditions import Condition, has_id, one_of
from pagelens_gateway.index.remote.labels import selected
from pagelens_gateway.index.remote.qdrant import Point
from pagelens_gateway.index.remote.view import View
from pagelens_gateway.index.store import Match, Search
from pagelens_proto.errors import StorageError
from pagelens_proto.vectors import Floats

Scores = dict[str, float]  # by page id

FIRST_WAVE = 256
# A collection of fewer vectors than this is scanned in full, which takes no longer.
LEAST_VECTORS = 100_000
_WAVES_FETCHED = 8
# Qdrant breaks ties as it likes, so a few more than k are fetched and ordered here.
_SPARE = 16


def search(view: View, request: Search) -> list[Match]:
    rules.check_query(request, view.side.binding)
    k, where = request.k, [*view.visible, *selected(request.among)]
    bm25: Scores = {}
    if view.side.binding.fingerprint and (words := layout.tokens(" ".join(request.words or ()))):
        depth = k + _SPARE if request.vectors is None else max(k, fusion.KEYWORD_DEPTH)
        bm25 = _best(view.qdrant.query(view.side.id, layout.WORDS, {"text": {"query": words}}, depth, *where), depth)
    if request.vectors is None:
        return _matches(view, _best(bm25, k), {}, request.neighbours)
    scorer, depth = _Scorer(view, request.vectors), k if request.words is None else max(k, fusion.CANDIDATES)
    exact = request.exact or view.side.vectors < LEAST_VECTORS
    scores = maxsim = scorer.exact(depth, where) if exact else scorer.prefetched(depth, where)
    if request.words is not None and maxsim:
        maxsim |= scorer.rescore([page for page in islice(bm25, depth) if page not in maxsim], depth)
        by_words = np.array([bm25.get(page, 0) for page in maxsim], np.float32)
        fused = fusion.fuse(np.array(list(maxsim.values()), np.float32), by_words)
        scores = dict(zip(maxsim, fused.tolist(), strict=True))
    return _matches(view, _best(scores, k), maxsim, request.neighbours)


def _best(scores: Scores, k: int) -> Scores:
    return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0]))[:k])


class _Scorer:
    def __init__(self, view: View, vectors: Floats) -> None:
        # Qdrant rounds the query to the collection's float16, so it is sent at a size that this holds.
        self._scale = 2.0 ** math.frexp(float(np.abs(vectors).max()))[1]
        self._view, self._vectors = view, (vectors.astype(np.float64) / self._scale).astype(np.float32)
        self._query = {"nearest": {"multi_dense": layout.to_multivector(self._vectors)}}

    def exact(self, k: int, where: list[Condition]) -> Scores:
        qdrant, side = self._view.qdrant, self._view.side
        found = qdrant.query(side.id, layout.VECTORS, self._query, k + _SPARE, *where)
        if side.has_large:
            large = qdrant.scroll(side.id, one_of("large", ["yes"]), *where, payload=layout.STORED_FIELDS, at_once=4)
            found |= {point.id: self._score(point) for point in large}
        return _best({page: score * self._scale for page, score in found.items()}, k)

    def _score(self, large: Point) -> float:
        binding = self._view.side.binding
        stored = layout.from_point(large, binding)
        if not (stored and (embedding := stored.to_page(binding.width, binding.bits).embedding)):
            raise StorageError(f"{self._view.qdrant} has a damaged page; run `pagelens check`")
        runs = np.array_split(self._vectors, -(-len(self._vectors) // 64))
        return sum(float((embedding.vectors @ run.T).max(axis=0).sum()) for run in runs)

    def rescore(self, pages: list[str], k: int) -> Scores:
        return self.exact(k, [has_id(pages)]) if pages else {}

    def prefetched(self, k: int, where: list[Condition]) -> Scores:
        """Rescores the sketches' ranking in waves, each as long as all before it, until one adds no hit."""
        view, sketch = self._view, sketches.of_query(self._vectors)
        best: Scores = {}
        ranked: list[str] = []
        done, depth = set[str](), max(FIRST_WAVE, 4 * k)
        while sketch["indices"] and depth < view.side.pages // 2:
            if len(ranked) < depth:
                query, limit = {"nearest": {"sparse": sketch}}, depth * _WAVES_FETCHED
                ranked = list(view.qdrant.query(view.side.id, layout.SKETCH, query, limit, *where))
            if len(ranked) < depth:  # few pages are selected, or few share a bucket with the query
                break
            wave = [page for page in ranked[:depth] if page not in done]
            best = _best(best | self.rescore(wave, k), k)
            if best.keys().isdisjoint(wave):
                return best
            done, depth = done.union(wave), 2 * depth
        return self.exact(k, where)


def _matches(view: View, scores: Scores, maxsim: Scores, neighbours: int | None) -> list[Match]:
    places = {page: layout.place_of(page) for page in scores}
    revisions = {revision for revision, _ in places.values()}
    heads = {head.revision: head for head in view.heads(one_of("revision", revisions))} if revisions else {}

    def near(revision: str, number: int) -> Iterable[int]:
        reach = neighbours or 0
        return range(max(1, number - reach), min(heads[revision].document.pages, number + reach) + 1)

    try:
        ids = {layout.page_id(place[0], one) for place in places.values() for one in near(*place)}
        found = view.qdrant.get(view.side.id, list(ids), ["text"])
        matches = []
        for page, (revision, number) in places.items():
            head = heads[revision]
            texts = {one: found[layout.page_id(revision, one)].payload["text"] for one in near(revision, number)}
            around = () if neighbours is None else list(texts.items())
            what = head.document.document, number, scores[page], maxsim.get(page), texts[number]
            matches.append(Match(*what, head.labels.metadata, around))
    except KeyError as error:
        raise StorageError(f"{view.qdrant} has lost part of a document; run `pagelens check`") from error
    return matches
