"""From the client's arguments to the fields of a request."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from enum import Enum
from numbers import Integral, Real
from typing import Literal

import numpy as np

from pagelens_proto.errors import InvalidInput
from pagelens_proto.metadata import Value, pack_metadata
from pagelens_proto.v1 import gateway_pb2 as pb


class Everyone(Enum):
    EVERYONE = "everyone"


EVERYONE = Everyone.EVERYONE

Readers = str | Iterable[str] | Everyone
Mode = Literal["maxsim", "keyword", "hybrid"]
Storage = Literal["int8", "bits"]
Where = str | Mapping[str, object]

_OPERATORS = ("=", "!=", "<", "<=", ">", ">=")


def names(given: str | Iterable[str]) -> list[str]:
    """One name is not a list of its letters."""
    return [given] if isinstance(given, str) else list(given)


def unsigned(number: int, name: str) -> int:
    """A message would refuse it with an error that names no field."""
    if not 0 <= number < 2**32:
        raise InvalidInput(f"{name} cannot be {number}; correct it")
    return number


def enum_name(prefix: str, given: str | None, options: tuple[str, ...]) -> str | None:
    if given is not None and given not in options:
        raise InvalidInput(f"{prefix.lower()} cannot be {given!r}; choose {' or '.join(options)}")
    return given and f"{prefix}_{given.upper()}"


def layout(storage: Storage | None, pool: int | None) -> pb.Layout | None:
    if pool is not None and not 1 <= pool < 2**32:
        raise InvalidInput(f"pool cannot be {pool}; 1 keeps every vector, and 2 keeps half")
    return pb.Layout(storage=enum_name("STORAGE", storage, ("int8", "bits")), pool=pool) if storage or pool else None


def target(
    collection: str,
    document: str,
    metadata: Mapping[str, Value] | None,
    readers: Readers | None,
    if_version: int | None = None,
    layout: pb.Layout | None = None,
) -> pb.Target:
    message = pb.Target(collection=collection, document=document, if_version=if_version, layout=layout)
    if metadata is not None:
        message.metadata.CopyFrom(pack_metadata(metadata))
    if readers is not None:
        message.readers.CopyFrom(
            pb.Readers(everyone=True) if isinstance(readers, Everyone) else pb.Readers(groups=names(readers))
        )
    return message


def where_text(where: Where | None) -> str:
    """A mapping's keys and strings are always taken as text, so it is safe for values that users typed."""
    if where is None or isinstance(where, str):
        return where or ""
    conditions = []
    for key, test in where.items():
        if isinstance(test, Mapping) and not (test and set(test) <= set(_OPERATORS)):
            raise InvalidInput(f"the test of {key!r} must have some of {' '.join(_OPERATORS)} as its keys")
        for operator, value in test.items() if isinstance(test, Mapping) else [("=", test)]:
            if isinstance(value, list | tuple | set | frozenset) and operator in ("=", "!="):
                conditions.append(
                    f"{json.dumps(key)} {'not ' * (operator == '!=')}in ({', '.join(map(_literal, value))})"
                )
            else:
                conditions.append(f"{json.dumps(key)} {operator} {_literal(value)}")
    return " and ".join(conditions)


def _literal(value: object) -> str:
    match value:
        case str() | bool():
            return json.dumps(value)
        case Integral():
            return str(int(value))
        case Real():
            return np.format_float_positional(float(value), trim="0")
        case date():
            return value.isoformat()
    raise InvalidInput(f"a filter cannot compare with {value!r}; give text, a number, a boolean or a date")
