"""Centroids of a collection's vectors: training them, and naming each page by the ones that it has.

There are two levels of 128, so a vector is assigned with 256 dot products instead of 16,384. Both are spherical
k-means. Functions that take long are generators, which yield wherever they can give way to searches.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.encoding import Integers, Pages, encode
from pagelens_gateway.index.kernels import clusters, estimates
from pagelens_gateway.index.kernels.clusters import FAN
from pagelens_gateway.index.queries import Query, aligned, round_query
from pagelens_proto.vectors import Floats

CENTROIDS = FAN * FAN
_SAMPLE_BYTES, _SAMPLE_RUN = 128 * 2**20, 8  # what training reads, and how many vectors at a place
_ROUNDS = 8
_STEP_ROWS = 2**17
# The table's bytes span the similarities from -_BELOW to 1, as shares of the largest possible.
_BELOW = 0.2


@dataclass(frozen=True)
class _Rows:
    codes: NDArray[np.uint8]
    scales: Floats
    norms: Floats  # of the codes

    def __getitem__(self, some: Any) -> "_Rows":
        return _Rows(self.codes[some], self.scales[some], self.norms[some])


def _read(pages: Pages, firsts: Integers, counts: Integers, stride: int) -> _Rows:
    return _Rows(*clusters.gather(pages.addresses, pages.rows, firsts, counts, stride, pages.bits))


def _directions(centroids: Floats, code_norm: float) -> tuple[Any, ...]:
    lengths = np.linalg.norm(centroids, axis=1, keepdims=True)
    return round_query(centroids / np.maximum(lengths, np.finfo(np.float32).tiny), code_norm)[:3]


def _assign(rows: _Rows, groups: Any, directions: tuple[Any, ...]) -> tuple[Any, Floats]:
    """Each row's nearest centroid among those of its group, and its cosine to that."""
    ids, dots = np.empty(len(groups), np.uint16), np.empty(len(groups), np.float32)
    order, ends = np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()
    clusters.nearest(rows.codes, order, ends, *directions, ids, dots)
    return ids, dots / rows.norms


def _k_means(rows: _Rows, groups: Any, count: int, code_norm: float) -> Generator[None, None, Floats]:
    """FAN centroids for each of `count` groups. A centroid is the mean of its rows."""
    rng, order, sizes = (
        np.random.default_rng(0),
        np.argsort(groups, kind="stable"),
        np.bincount(groups, minlength=count),
    )
    centroids, members = np.zeros((count * FAN, rows.codes.shape[1]), np.float32), np.zeros(count * FAN, np.int64)
    ids, cosines = np.empty(len(groups), np.uint16), np.zeros(len(groups), np.float32)
    for _ in range(_ROUNDS):
        # An unused centroid moves to a row of its group, the more likely the worse that row is served.
        unused = np.flatnonzero((members == 0) & (sizes.repeat(FAN) > 0))
        need = np.append(0, np.square(1.001 - cosines[order], dtype=np.float64).cumsum())
        edges = need[np.append(0, sizes.cumsum())]
        draws = rng.uniform(edges[unused // FAN], edges[unused // FAN + 1])
        seeds = rows[order[np.searchsorted(need, draws, "right").clip(1, len(order)) - 1]]
        centroids[unused] = (seeds.codes.astype(np.float32) - 128) * seeds.scales[:, None]
        directions = _directions(centroids, code_norm)
        for first in range(0, len(groups), _STEP_ROWS):
            some = slice(first, first + _STEP_ROWS)
            ids[some], cosines[some] = _assign(rows[some], groups[some], directions)
            yield
        members = np.bincount(ids, minlength=len(centroids))
        used, sums = members > 0, clusters.add_up(rows.codes, rows.scales, ids, len(centroids))
        centroids[used] = sums[used] / members[used, None]
        yield
    return centroids


def train(pages: Pages, stride: int) -> Generator[None, None, "Codebook"]:
    ends, rng = pages.rows.cumsum(), np.random.default_rng(0)
    wanted = _SAMPLE_BYTES // stride
    if ends[-1] <= wanted:
        sample = _read(pages, np.zeros_like(pages.rows), pages.rows, stride)
    else:
        places = np.sort(rng.integers(ends[-1], size=wanted // min(_SAMPLE_RUN, ends[-1] // len(ends))))
        chosen = pages[owners := np.searchsorted(ends, places, "right")]
        left = ends[owners] - places
        sample = _read(chosen, chosen.rows - left, np.minimum(left, _SAMPLE_RUN), stride)
    yield
    one_group = np.zeros(len(sample.codes), np.uint16)
    few = rng.permutation(len(one_group))[:_STEP_ROWS]
    coarse = yield from _k_means(sample[few], one_group[few], 1, pages.code_norm)
    cells, _ = _assign(sample, one_group, _directions(coarse, pages.code_norm))
    return Codebook(coarse, (yield from _k_means(sample, cells, FAN, pages.code_norm)))


class Codebook:
    def __init__(self, coarse: Floats, fine: Floats) -> None:
        self.coarse, self.fine = coarse, fine
        self._directions: dict[float, list[tuple[Any, ...]]] = {}

    def code(self, pages: Pages) -> tuple[NDArray[np.uint16], Integers, Floats]:
        """The pages' records (see `estimates`), where each begins, and each page's mean cosine to its centroids."""
        if not (levels := self._directions.get(pages.code_norm)):
            levels = [_directions(level, pages.code_norm) for level in (self.coarse, self.fine)]
            self._directions = {pages.code_norm: levels}
        rows = _read(pages, np.zeros_like(pages.rows), pages.rows, self.fine.shape[1])
        cells, _ = _assign(rows, np.zeros(len(rows.codes), np.uint16), levels[0])
        ids, cosines = _assign(rows, cells, levels[1])
        records, begins = clusters.distinct(ids, pages.rows, CENTROIDS, estimates.UNIT)
        return records, begins, (np.add.reduceat(cosines, pages.rows.cumsum() - pages.rows) / pages.rows).astype("f4")

    @cached_property
    def _stored(self) -> tuple[NDArray[np.uint8], Floats, float, float]:
        """The centroids as a page, which the query is scored against."""
        page = encode(self.fine)
        codes = aligned(self.fine.shape, np.uint8)
        codes[:] = np.frombuffer(page.data, np.uint8, self.fine.size).reshape(self.fine.shape)
        return codes, np.frombuffer(page.data, "<f4", CENTROIDS, self.fine.size).copy(), page.norm, page.code_norm

    @property
    def code_norm(self) -> float:
        return self._stored[3]

    def table(self, query: Query) -> tuple[NDArray[np.uint8], float]:
        """[part][centroid][token], and the score that a step of 1 in it stands for."""
        codes, scales, norm, _ = self._stored
        packed, start, steps, _ = query.rounded
        parts = -(-len(steps) // estimates.TOKENS)
        longest = float(np.einsum("ij,ij->i", query.vectors, query.vectors).max()) ** 0.5
        step = max(longest * norm * (1 + _BELOW) / 255, 1e-30)
        weights = np.zeros(parts * estimates.TOKENS, np.float32)
        weights[: len(steps)] = steps / step
        table = aligned((parts, estimates.ROWS_IN_REACH, estimates.TOKENS), np.uint8)
        estimates.fill_table(codes, scales, packed, start, weights, 255 * _BELOW / (1 + _BELOW) + 0.5, table)
        return table, step
