"""The `where` language, parsed into a filter tree."""

import json
import re
from collections import defaultdict
from functools import cache
from typing import Any

from pagelens_gateway.index.filters import All, AnyOf, Compare, Filter, Kind, Not, OneOf, as_number, as_time
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit

_GRAMMAR = r"""
?any: all ("or"i all)*
?all: term ("and"i term)*
?term: "not"i term                 -> negate
    | "(" any ")"
    | _atom OPERATOR _atom         -> compare
    | _atom "in"i _set             -> within
    | _atom "not"i "in"i _set      -> without
_set: "(" [_atom ("," _atom)* ","?] ")" | "[" [_atom ("," _atom)* ","?] "]"
_atom: WORD | QUOTED
OPERATOR: /<=|>=|==|!=|<|>|=/
WORD: /[^\s()\[\],<>=!"'“”‘’&|]+/
QUOTED: /"([^"\\]|\\.)*"|'[^']*'/
%ignore /\s+/
"""  # noqa: RUF001
_DAY = 86_400
# Dates and numbers that people write in more than one way. As text they would match nothing, without a word.
_AMBIGUOUS = re.compile(r"\d{1,4}([/.-])\d{1,2}\1\d{2,4}")


@cache
def _parser() -> Any:
    from lark import Lark  # most searches have no filter

    return Lark(_GRAMMAR, start="any", parser="lalr", maybe_placeholders=False)


def parse_where(text: str) -> Filter | None:
    if not text:
        return None
    from lark import UnexpectedInput

    check_limit(len(text), limits.FILTER_CHARACTERS, "characters in a filter", "shorten it")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        at = len(text) if getattr(getattr(error, "token", None), "type", "") == "$END" else error.pos_in_stream or 0
        place = f"at {text[at : at + 20]!r}" if at < len(text) else "at its end"
        raise InvalidInput(f'cannot read the filter {place}; write it like: year >= 2024 and team = "a b"') from error
    conditions = sum(node.data in ("compare", "within", "without") for node in tree.iter_subtrees())
    check_limit(conditions, limits.FILTER_CONDITIONS, "conditions in a filter", "use `in` for a set of values")
    return _build(tree, 1)


def _build(node: Any, depth: int) -> Filter:
    check_limit(depth, limits.FILTER_DEPTH, "levels in a filter", "flatten it")
    if node.data in ("any", "all", "negate"):
        parts = tuple(_build(child, depth + 1) for child in node.children)
        return Not(parts[0]) if node.data == "negate" else AnyOf(parts) if node.data == "any" else All(parts)
    key, *rest = node.children
    operator = str(rest.pop(0)) if node.data == "compare" else "!=" if node.data == "without" else "="
    if operator in ("=", "==", "!="):
        equal = _equal(_text(key), rest)
        return Not(equal) if operator == "!=" else equal
    return _range(_text(key), operator, _text(rest[0]))


def _text(token: Any) -> str:
    if token.type == "WORD":
        return str(token)
    try:
        text: str = json.loads(token, strict=False) if token[0] == '"' else token[1:-1]
        return text.encode().decode()  # no half of a surrogate pair
    except ValueError as error:
        raise InvalidInput(f"{token} has a stray backslash; double it, or use single quotes") from error


def _equal(key: str, tokens: list[Any]) -> Filter:
    """In quotes, a value is exactly that text. Bare, it may also be a number, a moment or a whole day."""
    values: defaultdict[Kind, list[str | float]] = defaultdict(list)
    days: list[Filter] = []
    for token in tokens:
        text, bare = _text(token), token.type == "WORD"
        if bare and (number := as_number(text)) is not None:
            values["number"].append(number)
        elif bare and as_time(text) is not None and len(text) == len("2000-01-01"):
            days.append(All((_range(key, ">=", text), _range(key, "<=", text))))
        elif bare and (time := as_time(text)) is not None:
            values["time"].append(time)
        elif bare and _AMBIGUOUS.fullmatch(text):
            raise InvalidInput(f"{text} is ambiguous; write a date as YYYY-MM-DD, or put text in quotes")
        else:
            values["text"] += {text, text.lower()} if bare and text.lower() in ("true", "false") else [text]
    check_limit(len(days), limits.FILTER_CONDITIONS, "dates in a set", "use a range")
    return AnyOf((*(OneOf(key, kind, tuple(some)) for kind, some in values.items()), *days))


def _range(key: str, operator: Any, text: str) -> Filter:
    if (number := as_number(text)) is not None:
        return Compare(key, "number", operator, number)
    if (time := as_time(text)) is None:
        raise InvalidInput(f"{key} {operator} {text}: a range needs a number such as 1234.5, or a date as YYYY-MM-DD")
    if len(text) == len("2000-01-01") and operator in ("<=", ">"):  # a date stands for the whole day
        return Compare(key, "time", "<" if operator == "<=" else ">=", time + _DAY)
    return Compare(key, "time", operator, time)
