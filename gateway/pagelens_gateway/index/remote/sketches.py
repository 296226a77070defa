"""The prefetch: a page's vectors as one sparse vector, which Qdrant searches by an inverted index.

Each table is a set of fixed random directions, and a vector falls in the bucket of the one that it lies most along.
Vectors that are alike often share a bucket. A page has the buckets of all its vectors; a query token has those that
suit it best. Nothing is trained, so gateways agree without talking, and a collection cannot drift from its sketches.
"""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from pagelens_proto.vectors import Floats

# Part of the stored format.
_TABLES, _DIRECTIONS = 32, 256
_PROBES = 32  # buckets for each query token
_STEP_ROWS = 128


@lru_cache(4)
def _directions(width: int) -> Floats:
    """(width, all directions). From a hash, since NumPy does not promise the same random numbers in every version."""
    data = hashlib.shake_128(b"pagelens sketch").digest(width * _TABLES * _DIRECTIONS)
    directions = np.frombuffer(data, np.uint8).reshape(width, -1) - np.float32(127.5)
    unit: Floats = directions / np.linalg.norm(directions, axis=0)
    return unit


def _along(vectors: Floats) -> Iterator[Floats]:
    for first in range(0, len(vectors), _STEP_ROWS):
        yield vectors[first : first + _STEP_ROWS] @ _directions(vectors.shape[1])


def _sparse(weights: Floats) -> dict[str, Any]:
    buckets = np.flatnonzero(weights)
    return {"indices": buckets.tolist(), "values": weights[buckets].tolist()}


def of_page(vectors: Floats) -> dict[str, Any]:
    weights = np.zeros(2 * _TABLES * _DIRECTIONS, np.float32)
    for along in _along(vectors):
        best = np.abs(along).reshape(-1, _TABLES, _DIRECTIONS).argmax(axis=2) + _DIRECTIONS * np.arange(_TABLES)
        lengths = np.take_along_axis(along, best, axis=1)
        np.maximum.at(weights, (2 * best + (lengths < 0)).ravel(), np.abs(lengths).ravel())
    # A long page shares more buckets with any query by chance.
    return _sparse(weights / np.float32(math.sqrt(np.count_nonzero(weights) or 1)))


def of_query(vectors: Floats) -> dict[str, Any]:
    weights = np.zeros(2 * _TABLES * _DIRECTIONS, np.float32)
    for along in _along(vectors):
        lengths = np.abs(along)
        above = (lengths - np.partition(lengths, -_PROBES - 1, axis=1)[:, -_PROBES - 1, None]).clip(0)
        weights[0::2] += (above * (along > 0)).sum(axis=0)
        weights[1::2] += (above * (along < 0)).sum(axis=0)
    return _sparse(weights)
