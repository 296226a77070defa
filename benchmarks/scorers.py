"""Other ways to score every page in Python, each with the settings that are worth trying. All use every core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats

Search = Callable[[Floats], list[int]]
_THREADS = ThreadPoolExecutor(usable_cores())
_BLAS = ThreadpoolController()


@dataclass
class Flat:
    """All pages' vectors, end to end."""

    vectors: Floats
    starts: Any  # one more than there are pages

    @classmethod
    def of(cls, pages: Iterator[Floats], most_rows: int) -> "Flat":
        vectors, starts = np.empty((most_rows, 128), np.float32), [0]
        for page in pages:
            vectors[starts[-1] : starts[-1] + len(page)] = page
            starts.append(starts[-1] + len(page))
        return cls(vectors[: starts[-1]], np.array(starts))

    @property
    def pages(self) -> list[Floats]:
        return [self.vectors[start:end] for start, end in pairwise(self.starts)]


def top(scores: Any, k: int = 10) -> list[int]:
    best = np.argpartition(-scores, k)[:k]
    return list(best[np.argsort(-scores[best])].tolist())


def _in_shares(score: Callable[[Sequence[Any]], Any], items: Sequence[Any]) -> Any:
    edges = np.linspace(0, len(items), usable_cores() + 1).astype(int)
    return np.concatenate(list(_THREADS.map(score, [items[start:end] for start, end in pairwise(edges)])))


def numpy_search(flat: Flat, pages_a_block: int, query_first: bool, query: Floats) -> list[int]:
    """Blocks small enough that their similarities stay in the cache, each core with blocks of its own."""
    transposed = np.ascontiguousarray(query.T)

    def score(firsts: Sequence[int]) -> Any:
        scores = [np.empty(0, np.float32)]
        for first in firsts:
            starts = flat.starts[first : first + pages_a_block + 1]
            block, within = flat.vectors[starts[0] : starts[-1]], starts[:-1] - starts[0]
            if query_first:
                scores.append(np.maximum.reduceat(query @ block.T, within, axis=1).sum(axis=0))
            else:
                scores.append(np.maximum.reduceat(block @ transposed, within, axis=0).sum(axis=1))
        return np.concatenate(scores)

    with _BLAS.limit(limits=1):
        return top(_in_shares(score, range(0, len(flat.starts) - 1, pages_a_block)))


def true_hits(flat: Flat, queries: Sequence[Floats]) -> list[list[int]]:
    """In float32, for all the queries in one pass."""
    stacked, firsts = np.vstack(queries), np.cumsum([0, *map(len, queries[:-1])])

    def score(pages: Sequence[Floats]) -> Any:
        return np.array([np.add.reduceat((page @ stacked.T).max(axis=0), firsts) for page in pages])

    with _BLAS.limit(limits=1):
        return [top(scores) for scores in _in_shares(score, flat.pages).T]


def numpy_settings(flat: Flat) -> dict[str, Search]:
    return {
        f"blocks of {size}, {'query' if first else 'pages'} first": partial(numpy_search, flat, size, first)
        for size in (4, 16, 64)
        for first in (True, False)
    }


def maxsim_cpu_settings(flat: Flat) -> dict[str, Search]:
    import maxsim_cpu

    pages = flat.pages
    settings: dict[str, Search] = {"list": lambda query: top(maxsim_cpu.maxsim_scores_variable(query, pages))}
    if len({len(page) for page in pages}) == 1:
        cube = flat.vectors.reshape(len(pages), -1, 128)
        settings["array"] = lambda query: top(maxsim_cpu.maxsim_scores(query, cube))
    return settings


def numkong_settings(flat: Flat, dtypes: Sequence[str] = ("f32", "bf16", "f16")) -> dict[str, Search]:
    import numkong

    def pack(vectors: Floats, dtype: str) -> Any:
        return numkong.maxsim_pack(vectors if dtype == "f32" else numkong.Tensor(vectors).astype(dtype), dtype=dtype)

    def search(packed: list[Any], dtype: str, threaded: bool, query: Floats) -> list[int]:
        ready = pack(query, dtype)

        def score(some: Sequence[Any]) -> Any:
            return -np.array([numkong.maxsim_packed(ready, page) for page in some])  # it returns distances

        return top(_in_shares(score, packed) if threaded else score(packed))

    settings: dict[str, Search] = {}
    for dtype in dtypes:
        packed = [pack(page, dtype) for page in flat.pages]
        settings |= {f"{dtype}{', threads' * on}": partial(search, packed, dtype, on) for on in (True, False)}
    return settings
