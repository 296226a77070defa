"""BM25, by SQLite's FTS5: a table for each collection, written in the same transactions as its pages."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, groupby
from typing import Any

from pagelens_gateway.index.local.catalog import PAGE_BITS, Database
from pagelens_gateway.index.words import TOKENIZER

_K1 = 1.2  # fixed in FTS5
# With fewer pages than this for each hit wanted, scoring every match takes no longer than choosing which to score.
_PAGES_A_HIT = 60


def create(db: Database, collection: int) -> None:
    tokenizer = " ".join(f"'{word}'" for word in TOKENIZER)
    db.run(f'CREATE VIRTUAL TABLE words_{collection} USING fts5(words, tokenize = "{tokenizer}")')
    # Otherwise a deleted page's words stay in the index until it happens to be merged.
    _command(db, collection, "secure-delete", 1)


def drop(db: Database, collection: int) -> None:
    db.run(f"DROP TABLE IF EXISTS words_{collection}")


def count(db: Database, collection: int) -> int:
    """Of the pages in the table, with those of drafts and those that are yet to be erased."""
    pages: int = db.value(f"SELECT count(*) FROM words_{collection}_docsize")
    return pages


def add(db: Database, pages: Iterable[tuple[int, int, str]]) -> None:
    """Each is a collection, a page's id and its words."""
    for collection, some in groupby(pages, key=lambda page: page[0]):
        db.insert(f"words_{collection} (rowid, words)", [page[1:] for page in some])


def remove(db: Database, collection: int, spans: Iterable[tuple[int, int]]) -> None:
    db.executemany(f"DELETE FROM words_{collection} WHERE rowid BETWEEN ? AND ?", spans)


@contextmanager
def indexed_anew(db: Database, collection: int) -> Iterator[None]:
    """Within one transaction. Removing is quick in here, since the whole index is then made again."""
    _command(db, collection, "secure-delete", 0)
    yield
    _command(db, collection, "rebuild")
    _command(db, collection, "secure-delete", 1)


def _command(db: Database, collection: int, name: str, value: int | None = None) -> None:
    db.run(f"INSERT INTO words_{collection} (words_{collection}, rank) VALUES (?, ?)", name, value)


def best(
    db: Database, collection: int, words: Sequence[str], condition: tuple[str, list[Any]], limit: int
) -> dict[int, float]:
    """Pages' ids and scores, best first, among the documents that meet the condition.

    FTS5 scores every page that matches, and a common word matches most. But a word adds less than (k1 + 1) times its
    IDF to any score. So the pages that have a rare word are scored first, and if the common words together could not
    lift another page to the last of those, the result is complete. This is MaxScore (Turtle and Flood, 1995).
    """
    table, pages = f"words_{collection}", count(db, collection) if words else 0
    ranked = partial(_ranked, db, table, condition, limit)
    phrases = ['"{}"'.format(word.replace('"', '""')) for word in words]  # in quotes, a word is never syntax
    if len(phrases) < 2 or pages <= _PAGES_A_HIT * limit:
        return ranked(phrases)
    having = {one: db.value(f"SELECT count(*) FROM {table} WHERE {table} MATCH ?", one) for one in phrases}
    phrases = sorted(filter(having.get, phrases), key=having.__getitem__)
    matches = list(accumulate(having[one] for one in phrases))
    bounds = [(_K1 + 1) * max(2e-6, math.log((pages - having[one] + 0.5) / (having[one] + 0.5))) for one in phrases]
    rare = 1 + sum(total < limit for total in matches)
    # Past half of the matches, two queries would cost more than the plain one.
    while rare < len(phrases) and 2 * matches[rare - 1] < min(pages, matches[-1]):
        found = ranked(phrases[:rare], phrases[rare:])
        if sum(bounds[:rare]) >= _last(found, limit):  # a page with no common word may be among the best
            found = dict(sorted((ranked(phrases[:rare]) | found).items(), key=lambda hit: (-hit[1], hit[0]))[:limit])
        needed = next(at for at in range(len(phrases) + 1) if sum(bounds[at:]) <= _last(found, limit))
        if needed <= rare:
            return found
        rare = needed
    return ranked(phrases)


def _last(found: dict[int, float], limit: int) -> float:
    """The score that a page must reach."""
    return min(found.values()) if len(found) == limit else 0


def _ranked(
    db: Database, table: str, condition: tuple[str, list[Any]], limit: int, *groups: Sequence[str]
) -> dict[int, float]:
    """The best of the pages that have a phrase from every group."""
    if not all(groups):
        return {}
    sql, values = condition
    return dict(
        db.run(
            f"SELECT {table}.rowid, -bm25({table}) AS score FROM {table}"
            f" CROSS JOIN documents d ON d.id = {table}.rowid >> {PAGE_BITS}"
            f" WHERE {table} MATCH ? AND {sql} ORDER BY score DESC, 1 LIMIT ?",
            *(" AND ".join(f"({' OR '.join(group)})" for group in groups), *values, limit),
        )
    )
