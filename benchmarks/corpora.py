"""Pages and queries to search: real ColBERTv2 vectors, and synthetic ones shaped like a visual model's."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from benchmarks import text_data
from pagelens_embedder.colbert import DEFAULT_MODEL
from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_embedder.colbert.cpu import OnnxEncoder
from pagelens_embedder.colbert.text_model import TextModel
from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats

# Settings are chosen on seed 2. This one is only for reported figures.
REPORTED_SEED = 41


class Corpus(Protocol):
    name: str

    def pages(self) -> Iterator[Floats]: ...

    def queries(self, count: int, tokens: int = 32) -> list[Floats]: ...


def unit(vectors: Floats) -> Floats:
    vectors *= (np.einsum("...i,...i", vectors, vectors) ** -0.5)[..., None]
    return vectors


class Real:
    """The reports' text layers and SciFact. Settings were chosen on the even questions; the odd ones are reported."""

    def __init__(self, data: Path, tuning: bool = False) -> None:
        checkpoint = Checkpoint(DEFAULT_MODEL)
        encoder = OnnxEncoder(checkpoint, usable_cores(), "int8")
        self._model, self._key = TextModel(checkpoint, encoder, "cpu"), encoder.folder.name
        self.sets, self._half = [text_data.reports(data), text_data.scifact(data)], int(not tuning)
        self.name = f"{sum(len(one.pages) for one in self.sets):,} real pages"

    def pages(self) -> Iterator[Floats]:
        return chain.from_iterable(text_data.page_vectors(self._model, self._key, one) for one in self.sets)

    def embed(self, questions: list[str]) -> list[Floats]:
        return text_data.embed(self._model, questions, query=True)

    def queries(self, count: int, tokens: int = 32) -> list[Floats]:
        """A query is cut to `tokens`, or continued with the next questions."""
        texts = [question.text for one in self.sets for question in one.questions][self._half :: 2]
        np.random.default_rng(0).shuffle(texts)
        vectors = self.embed(texts[: count + tokens // 32])
        return [np.vstack((vectors * 2)[i : i + 1 + tokens // 32])[:tokens] for i in range(min(count, len(vectors)))]


class Synthetic:
    """Pages of 755 unit vectors with the statistics of ColQwen2's, which `statistics` prints.

    A page draws 130 concepts by Zipf's law, from its document, its topic and a common vocabulary, and shades each by
    its own context. Its vectors are noisy copies of those. A query is a noisy copy of a few of one page's concepts,
    and then of blends of them. No real visual queries were at hand, so how scores fall with rank is matched to the
    real text queries instead. With `diffuse`, a query has many concepts and only one page shares them, so noise
    decides all hits but the first: the worst case for any shortlist.
    """

    ROWS, WIDTH, CONCEPTS, VOCABULARY, TOPICS, DOCUMENT = 755, 128, 130, 20_000, 100, 20

    def __init__(self, count: int, seed: int = REPORTED_SEED, diffuse: bool = False) -> None:
        self.count, self._seed, self._diffuse = count, seed, diffuse
        self.name = f"{count:,} {'diffuse ' * diffuse}synthetic pages"
        rng = np.random.default_rng(seed)
        spectrum = (1 + np.arange(self.WIDTH, dtype=np.float32) / 60) ** -0.35
        rotation = np.linalg.qr(rng.standard_normal((self.WIDTH, self.WIDTH)))[0].astype(np.float32)

        def directions(count: int) -> Floats:
            return unit((rng.standard_normal((count, self.WIDTH), np.float32) * spectrum) @ rotation)

        # Word w is of family w % 400, and a topic draws on 20 families.
        families, words = directions(400)[np.arange(self.VOCABULARY) % 400], directions(self.VOCABULARY)
        self._words = unit(
            0.33 * directions(1) + (0.6 * families + 0.75 * words if diffuse else 0.8 * families + 0.55 * words)
        )
        self._noise = directions(2**16)
        self._faint_noise = 0.42 * self._noise
        self._topics = rng.integers(self.VOCABULARY, size=(self.TOPICS * (10 if diffuse else 1), 400))
        if not diffuse:
            self._topics += np.tile(rng.integers(400, size=(self.TOPICS, 20)), 20) - self._topics % 400

    def _concepts(self, number: int, rng: np.random.Generator) -> Floats:
        def zipf(source: np.random.Generator, size: int, count: int) -> Any:
            return (size ** source.random(count)).astype(int)

        document = np.random.default_rng([self._seed, number if self._diffuse else number // self.DOCUMENT, 1])
        topic, third = self._topics[document.integers(len(self._topics))], self.CONCEPTS // 3
        own = np.append(topic[document.integers(400, size=30)], document.integers(self.VOCABULARY, size=30))
        chosen = own[rng.integers(60, size=third)], topic[zipf(rng, 400, third)], zipf(rng, self.VOCABULARY, third + 1)
        first = rng.integers(len(self._noise) - self.CONCEPTS, size=2)
        words = self._words[np.concatenate(chosen)]
        return unit(words + 0.3 * self._noise[first[0]] + 0.25 * self._noise[first[1] : first[1] + self.CONCEPTS])

    def page(self, number: int) -> Floats:
        rng = np.random.default_rng([self._seed, number])
        vectors = self._concepts(number, rng).take(rng.integers(self.CONCEPTS, size=self.ROWS), axis=0)
        first = rng.integers(len(self._noise) - self.ROWS)
        vectors += self._faint_noise[first : first + self.ROWS]
        return unit(vectors)

    def pages(self) -> Iterator[Floats]:
        return map(self.page, range(self.count))

    def queries(self, count: int, tokens: int = 32) -> list[Floats]:
        rng, queries = np.random.default_rng([self._seed, 2**40]), []
        for number in rng.integers(self.count, size=count):
            concepts = self._concepts(number, np.random.default_rng([self._seed, number]))
            own = tokens - tokens // 3 if self._diffuse else -(-tokens // 4)
            words = unit(
                concepts[rng.integers(self.CONCEPTS, size=own)] + 0.65 * self._noise[rng.integers(2**16, size=own)]
            )
            blends = unit(rng.dirichlet([0.1] * own, tokens - own).astype(np.float32) @ words)
            queries.append(unit(np.vstack([words, blends]) + 0.4 * self._noise[rng.integers(2**16, size=tokens)]))
        return queries

    def statistics(self) -> str:
        rows = []
        for page in map(self.page, range(20)):
            cosines = page @ page.T - 2 * np.eye(self.ROWS)
            variance = np.linalg.svd(page - page.mean(axis=0), compute_uv=False) ** 2
            components = np.searchsorted(variance.cumsum() / variance.sum(), 0.9) + 1
            rows.append((np.linalg.norm(page.mean(axis=0)), np.median(cosines.max(axis=1)), components))
        mean, nearest, components = np.mean(rows, axis=0)
        return f"norm of the mean {mean:.2f}, nearest cosine {nearest:.2f}, {components:.0f} components for 90%"
