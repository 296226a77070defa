"""A document's metadata and readers as payload on each of its points, and a selection as conditions on that.

Users' keys and values are stored as digests. They could not otherwise be parts of a path, nor share one index.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from pagelens_gateway.index.filters import All, AnyOf, Compare, Filter, Kind, Not, OneOf, forms
from pagelens_gateway.index.remote.conditions import Condition, all_of, any_of, in_one, none_of, one_of, within
from pagelens_gateway.index.remote.qdrant import Payload
from pagelens_gateway.index.store import Scope, Selection
from pagelens_proto.metadata import Value, unpack_metadata
from pagelens_proto.v1 import gateway_pb2

_EVERYONE = "*"
_KINDS: tuple[Kind, ...] = ("text", "number", "time")
_BOUNDS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


def digest(*parts: str | float) -> str:
    """2 and 2.0 have the same."""
    plain = [int(part) if isinstance(part, float) and part.is_integer() else part for part in parts]
    return hashlib.blake2b(json.dumps(plain).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Labels:
    metadata: dict[str, Value] = field(default_factory=dict)
    readers: list[str] = field(default_factory=list)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.text == other.text  # to Python, 1 is True

    @property
    def text(self) -> str:
        return json.dumps([self.metadata, self.readers], ensure_ascii=False)

    @classmethod
    def from_text(cls, text: str) -> "Labels":
        return cls(*json.loads(text))

    def changed_by(self, target: gateway_pb2.Target) -> "Labels":
        return Labels(
            unpack_metadata(target.metadata) if target.HasField("metadata") else self.metadata,
            sorted(set(target.readers.groups)) if target.HasField("readers") else self.readers,
        )

    def payload(self) -> Payload:
        fields, ranges = [], []
        for key, value in self.metadata.items():
            for kind, form in zip(_KINDS, forms(value), strict=True):
                if form is not None:
                    fields.append(digest(key, kind, form))
                if isinstance(form, int | float):
                    ranges.append({"field": digest(key, kind), "value": float(form), "rest": _rest(form)})
        return {"readers": _readers(self.readers, not self.readers), "fields": fields, "ranges": ranges}


def _readers(groups: Iterable[str], everyone: bool) -> list[str]:
    return [*map(digest, groups), *[_EVERYONE] * everyone]


def _rest(number: float) -> float:
    """Qdrant compares floats, which round integers beyond 2**53. This is what they lose."""
    return float(number - int(float(number))) if isinstance(number, int) else 0.0


def readable(scope: Scope) -> list[Condition]:
    return [] if scope.groups is None else [one_of("readers", _readers(scope.groups, scope.public))]


def selected(among: Selection) -> list[Condition]:
    named = [one_of("key", map(digest, among.documents))] if among.documents else []
    return [*readable(among.scope), *named, *([_condition(among.where)] if among.where else [])]


def _condition(node: Filter) -> Condition:
    match node:
        case Not(inner):
            return none_of(_condition(inner))
        case All(parts):
            return all_of(*map(_condition, parts))
        case AnyOf(parts):
            return any_of(*map(_condition, parts))
        case OneOf(key, kind, values):
            return one_of("fields", (digest(key, kind, value) for value in values))
        case Compare(key, kind, operator, value):
            test = within("value", **{_BOUNDS[operator]: float(value)})
            if abs(value) >= 2**53:
                tied = within("value", gte=float(value), lte=float(value))
                beyond = within("value", **{_BOUNDS[operator[0]]: float(value)})
                test = any_of(beyond, all_of(tied, within("rest", **{_BOUNDS[operator]: _rest(value)})))
            return in_one("ranges", one_of("field", [digest(key, kind)]), test)
