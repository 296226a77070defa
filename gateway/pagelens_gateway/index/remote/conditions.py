"""Qdrant's filter conditions, as the dictionaries from which its messages are built."""

from collections.abc import Iterable
from typing import Any

Condition = dict[str, Any]


def one_of(key: str, values: Iterable[str]) -> Condition:
    # Qdrant takes some empty lists for no condition at all. No keyword that we store is "-".
    return {"field": {"key": key, "match": {"keywords": {"strings": list(values) or ["-"]}}}}


def starts_with(key: str, prefix: str) -> Condition:
    return {"field": {"key": key, "match": {"prefix": prefix}}}


def within(key: str, **bounds: float) -> Condition:
    """The bounds are lt, lte, gt and gte. A point that lacks the key is within none."""
    return {"field": {"key": key, "range": bounds}}


def lacks(key: str) -> Condition:
    return {"is_empty": {"key": key}}


def has_id(ids: Iterable[str]) -> Condition:
    return {"has_id": {"has_id": [{"uuid": one} for one in ids]}}


def all_of(*parts: Condition) -> Condition:
    return {"filter": {"must": parts}}


def any_of(*parts: Condition) -> Condition:
    return {"filter": {"should": parts}} if parts else one_of("revision", ())


def none_of(*parts: Condition) -> Condition:
    return {"filter": {"must_not": parts}}


def in_one(key: str, *parts: Condition) -> Condition:
    """One object of the list at `key` meets them all."""
    return {"nested": {"key": key, "filter": {"must": parts}}}
