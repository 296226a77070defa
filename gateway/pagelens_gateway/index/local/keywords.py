"""BM25, by SQLite's FTS5: a table for each collection, written in the same transactions as its pages."""

from collections.abc import Sequence
from typing import Any

from pagelens_gateway.index.local.catalog import PAGE_BITS, Database, page_ids
from pagelens_gateway.index.words import TOKENIZER


def create(db: Database, collection: int) -> None:
    tokenizer = " ".join(f"'{word}'" for word in TOKENIZER)
    db.run(f'CREATE VIRTUAL TABLE words_{collection} USING fts5(words, tokenize = "{tokenizer}")')
    # Otherwise a deleted page's words stay in the index until it happens to be merged.
    db.run(f"INSERT INTO words_{collection} (words_{collection}, rank) VALUES ('secure-delete', 1)")


def drop(db: Database, collection: int) -> None:
    db.run(f"DROP TABLE IF EXISTS words_{collection}")


def add(db: Database, collection: int, page: int, words: str) -> None:
    db.run(f"INSERT INTO words_{collection} (rowid, words) VALUES (?, ?)", page, words)


def remove(db: Database, collection: int, document: int) -> None:
    if db.value("SELECT fingerprint FROM collections WHERE id = ?", collection):
        db.run(f"DELETE FROM words_{collection} WHERE rowid BETWEEN ? AND ?", *page_ids(document))


def best(
    db: Database, collection: int, words: Sequence[str], condition: tuple[str, list[Any]], limit: int
) -> dict[int, float]:
    """Pages' ids and scores, best first, among the documents that meet the condition."""
    if not words:
        return {}
    table, (sql, values) = f"words_{collection}", condition
    # In quotes, a word is never syntax.
    query = " OR ".join('"{}"'.format(word.replace('"', '""')) for word in words)
    return dict(
        db.run(
            f"SELECT {table}.rowid, -bm25({table}) AS score FROM {table}"
            f" CROSS JOIN documents d ON d.id = {table}.rowid >> {PAGE_BITS}"
            f" WHERE {table} MATCH ? AND {sql} ORDER BY score DESC, 1 LIMIT ?",
            *(query, *values, limit),
        )
    )
