"""A selection of documents, as SQL and as positions in a snapshot."""

import json
from typing import Any

import numpy as np

from pagelens_gateway.index.encoding import Integers
from pagelens_gateway.index.filters import All, AnyOf, Compare, Filter, Not, OneOf
from pagelens_gateway.index.local.catalog import Database
from pagelens_gateway.index.local.table import Snapshot
from pagelens_gateway.index.store import Selection

_IN_LIST = "IN (SELECT value FROM json_each(?))"
_REMEMBERED = 8


def condition(collection: int, among: Selection, audiences: frozenset[int] | None) -> tuple[str, list[Any]]:
    """What the documents `d` must meet, and its values."""
    values: list[Any] = [collection]
    # With a filter, the `+` has SQLite start from the filter's index and not read the whole collection.
    parts = [f"{'+' * bool(among.where and not among.documents)}d.collection = ?", "d.name IS NOT NULL"]
    for column, wanted in (("name", among.documents or None), ("audience", audiences)):
        if wanted is not None:
            parts.append(f"d.{column} {_IN_LIST}")
            values.append(json.dumps(list(wanted)))
    if among.where:
        parts.append(_sql(among.where, values))
    return " AND ".join(parts), values


def _sql(node: Filter, values: list[Any]) -> str:
    match node:
        case Not(inner):
            return f"NOT {_sql(inner, values)}"
        case All(parts):
            return f"({' AND '.join(_sql(part, values) for part in parts)})"
        case AnyOf(parts):
            return f"({' OR '.join(_sql(part, values) for part in parts) or 0})"
        case OneOf(key, kind, options):
            values += key, json.dumps(options)
            test = _IN_LIST
        case Compare(key, kind, operator, value):
            values += key, value
            test = f"{operator} ?"
    return f"d.id IN (SELECT document FROM fields WHERE key = ? AND {kind} IS NOT NULL AND {kind} {test})"


def positions(
    db: Database, collection: int, snapshot: Snapshot, among: Selection, audiences: frozenset[int] | None
) -> Integers | None:
    """Of the selected pages, in order, or None for all. Remembered in the snapshot, which any change replaces."""
    if audiences is None and not among.where and not among.documents:
        return None
    key = (audiences, among.where, among.documents)
    if (found := snapshot.remembered.get(key)) is None:
        if among.where or among.documents:
            sql, values = condition(collection, among, audiences)
            found = snapshot.positions(db.integers(f"SELECT d.id AS n FROM documents d WHERE {sql}", *values))
        else:
            found = np.flatnonzero(np.isin(snapshot.audiences, list(audiences or ())))
        if len(snapshot.remembered) >= _REMEMBERED:
            snapshot.remembered.clear()
        snapshot.remembered[key] = found
    return None if len(found) == len(snapshot.ids) else found
