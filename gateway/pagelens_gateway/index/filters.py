"""The filter tree that stores take, and what a metadata value is to it.

Values typed on a command line are all text, so a value's kind is read from how it is written: every value has a
text form, and may also be a number or a time.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pagelens_proto.metadata import Value

Kind = Literal["text", "number", "time"]

# A leading zero or plus marks a code, not a number.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


@dataclass(frozen=True)
class OneOf:
    key: str
    kind: Kind
    values: tuple[str | float, ...]


@dataclass(frozen=True)
class Compare:
    key: str
    kind: Kind
    operator: Literal["<", "<=", ">", ">="]
    value: float


@dataclass(frozen=True)
class Not:
    inner: "Filter"


@dataclass(frozen=True)
class All:
    parts: tuple["Filter", ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple["Filter", ...]


Filter = OneOf | Compare | Not | All | AnyOf


def as_number(text: str) -> int | float | None:
    """Longer integers are ids, which as floats would equal their neighbours."""
    if len(text) > 40 or not (match := _NUMBER.fullmatch(text)):
        return None
    return float(text) if match[2] else int(text) if abs(int(text)) < 2**63 else None


def as_time(text: str) -> float | None:
    """Seconds since 1970, for ISO 8601. A time with no zone is in UTC."""
    try:
        moment = datetime.fromisoformat(text) if _DATE.match(text) else None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def forms(value: Value) -> tuple[str, int | float | None, float | None]:
    """The value as text, as a number and as a time."""
    if isinstance(value, str):
        return value, as_number(value), as_time(value)
    return (str(value).lower(), None, None) if isinstance(value, bool) else (str(value), value, None)
