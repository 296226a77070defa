"""From a query and a page to a weight for each place on the page. A place is a patch cell or a word."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.documents.words import WORD
from pagelens_gateway.index.words import fold, query_words
from pagelens_proto.errors import check_limit
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import Embedding, Floats

REGIONS, WORD_REGIONS, WORDS = 2000, 200, 64
PRODUCTS = 2**25
_FAINTEST = 0.1
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # each character is a word, as in the page's word boxes
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Places:
    """(places, 2) spans in the page's text, in order, and (places, 4) boxes. Either may be missing."""

    spans: Integers | None
    boxes: Floats | None

    def regions(self, weights: Floats, limit: int) -> list[pb.Region]:
        heaviest = np.argsort(-weights, kind="stable")[:limit]
        regions = []
        for at in heaviest[weights[heaviest] >= _FAINTEST].tolist():
            regions.append(region := pb.Region(weight=weights[at]))
            if self.spans is not None:
                region.start, region.end = self.spans[at].tolist()
            if self.boxes is not None:
                region.box.left, region.box.top, region.box.right, region.box.bottom = self.boxes[at].tolist()
        return regions

    def holding(self, spans: Integers) -> Integers:
        """The first word that each span touches, or -1."""
        assert self.spans is not None
        at = np.searchsorted(self.spans[:, 1], spans[:, 0], "right")
        starts = np.append(self.spans[:, 0], np.iinfo(np.int64).max)
        return np.where((spans[:, 0] >= 0) & (starts[at] < spans[:, 1]), at, -1)


@dataclass(frozen=True)
class Weights:
    places: Places
    whole: Floats  # (places,)
    words: dict[str, tuple[float, Floats]]  # each one's score and weights, by the word folded


def by_vectors(text: str, query: Embedding, page: Embedding, page_text: str, boxes: bytes) -> Weights:
    """`text` is the query's, or empty for an image."""
    products = len(query.vectors) * len(page.vectors)
    check_limit(products, PRODUCTS, "pairs of query and page vectors", "shorten the query")
    if page.grid:
        places, place_of = _cells(page), np.where(page.origins[:, 0] >= 0, np.arange(len(page.origins)), -1)
    else:
        places = _words_on(page_text, boxes)
        place_of = places.holding(page.origins.astype(np.int64))
    count = len(page.origins) if places.spans is None else len(places.spans)
    # Prompt tokens, on either side, match each other well and say nothing of the page.
    shown = place_of >= 0
    if not shown.any():
        return Weights(places, np.zeros(count, np.float32), {})
    similar = query.vectors @ page.vectors[shown].T  # (query tokens, page tokens)
    tokens = _tokens_by_word(text, query)
    telling = [rows for word, rows in tokens.items() if not _is_stop_word(word)] or list(tokens.values())
    counted = np.concatenate(telling) if telling else np.arange(len(similar))
    best = similar.max(axis=1)
    heat = _peaks(similar, best) * (np.clip(best / max(best[counted].max(), 1e-6), 0, 1) ** 2)[:, None]

    def spread(rows: Integers) -> Floats:
        weights = np.zeros(count, np.float32)
        np.maximum.at(weights, place_of[shown], heat[rows].max(axis=0))
        return weights

    words = {word: (float(best[rows].mean()), spread(rows)) for word, rows in list(tokens.items())[:WORDS]}
    return Weights(places, spread(counted), words)


def by_keywords(text: str, page_text: str, boxes: bytes) -> Weights:
    places = _words_on(page_text, boxes)
    assert places.spans is not None
    found = list(_WORD.finditer(page_text))
    folded = np.array([fold(word[0][:64]) for word in found], str)
    place_of = places.holding(np.array([word.span() for word in found], np.int64).reshape(-1, 2))
    words = {}
    for word in list(dict.fromkeys(map(fold, _WORD.findall(text))))[:WORDS]:
        # The index stems words. Matching a beginning comes close, but a short word begins too many others.
        at = place_of[(np.strings.startswith(folded, word) if len(word) > 3 else folded == word) & (place_of >= 0)]
        weights = np.zeros(len(places.spans), np.float32)
        weights[at] = 1
        words[word] = (float(len(at) > 0), weights)
    telling = [word for word in words if not _is_stop_word(word)] or list(words)
    whole = np.max([np.zeros(len(places.spans), np.float32), *(words[word][1] for word in telling)], axis=0)
    return Weights(places, whole, words)


def _peaks(similar: Floats, best: Floats) -> Floats:
    """1 at each token's best match, which is all that MaxSim counts, and 0 from halfway down to its usual one."""
    reach = np.maximum((best - np.median(similar, axis=1)) / 2, 1e-3)
    peaks: Floats = np.clip(1 - (best[:, None] - similar) / reach[:, None], 0, 1)
    return peaks


def _is_stop_word(word: str) -> bool:
    return word != "0" and query_words(f"{word} 0") == ["0"]  # alone, a stop word would be kept


def _tokens_by_word(text: str, query: Embedding) -> dict[str, Integers]:
    found = list(_WORD.finditer(text))
    spans = np.array([word.span() for word in found], np.int64).reshape(-1, 2)
    tokens: dict[str, list[int]] = {}
    for row, at in enumerate(Places(spans, None).holding(query.origins.astype(np.int64)).tolist()):
        if at >= 0:
            tokens.setdefault(fold(found[at][0]), []).append(row)
    return {word: np.array(rows) for word, rows in tokens.items()}


def _cells(page: Embedding) -> Places:
    assert page.grid
    size = np.array([(page.grid.extent_x or 1) / page.grid.columns, (page.grid.extent_y or 1) / page.grid.rows])
    corners = page.origins[:, ::-1] * size
    return Places(None, np.hstack([corners, corners + size]).clip(0, 1).astype(np.float32))


def _words_on(text: str, boxes: bytes) -> Places:
    if boxes:
        words = np.frombuffer(boxes, WORD)
        return Places(words["span"].astype(np.int64), (words["box"] / 65535).astype(np.float32))
    return Places(np.array([word.span() for word in _WORD.finditer(text)], np.int64).reshape(-1, 2), None)
