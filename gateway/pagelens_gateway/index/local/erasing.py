"""Deleting in two parts. A commit discards a document at once, whatever its size, and its pages are erased later.

A discarded document has neither `name` nor `draft_of`, so nothing finds it, and a restart goes on with the erasing.
"""

from collections import deque
from collections.abc import Iterator

from pagelens_gateway.index.local import keywords
from pagelens_gateway.index.local.catalog import PAGE_BITS, Catalog, Database, page_ids

# Erasing a page's words takes about 3 ms, for which other writes wait.
_STEP_PAGES = 16
# Indexing a page's words takes a thirtieth of that. But a whole index is one step, so only a small one is made anew.
_REINDEX_SHARE, _REINDEX_PAGES = 1 / 30, 25_000

_DISCARDED = f"""
    SELECT d.id, (SELECT count(*) FROM pages WHERE id BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1)
    FROM documents d WHERE collection = ? AND name IS NULL AND draft_of IS NULL ORDER BY d.id
"""


def discard(db: Database, condition: str, *values: object) -> None:
    db.run(f"UPDATE documents SET name = NULL, draft_of = NULL, copy = NULL WHERE {condition}", *values)


def remove_collection(catalog: Catalog, db: Database, collection: int) -> None:
    keywords.drop(db, collection)
    db.run("DELETE FROM collections WHERE id = ?", collection)
    catalog.log_has_deleted_text = True


def erase(catalog: Catalog) -> Iterator[None]:
    """All that was discarded before the first step."""
    with catalog.reading() as db:
        found = [(row, db.run(_DISCARDED, row["id"])) for row in db.rows("SELECT * FROM collections")]
    for collection, discarded in found:
        documents, pages = deque(document for document, _ in discarded), sum(count for _, count in discarded)
        while documents:
            with catalog.writing() as db:
                if not db.value("SELECT 1 FROM collections WHERE id = ?", collection["id"]):
                    break
                worded = collection["id"] if collection["fingerprint"] else None
                if worded and pages > _STEP_PAGES and _cheaper_anew(db, worded, pages):
                    with keywords.indexed_anew(db, worded):
                        pages -= _erase_some(db, worded, documents, pages + 1)
                else:
                    pages -= _erase_some(db, worded, documents, _STEP_PAGES if worded else 256 * _STEP_PAGES)
                catalog.log_has_deleted_text = True
            yield


def _cheaper_anew(db: Database, collection: int, discarded: int) -> bool:
    return keywords.count(db, collection) <= min(discarded / _REINDEX_SHARE, _REINDEX_PAGES)


def _erase_some(db: Database, worded: int | None, documents: deque[int], most: int) -> int:
    """Up to `most` pages of the first documents, which leave the queue once they have none. Returns how many."""
    spans, emptied, erased = [], [], 0
    while documents and erased < most:
        first, last = page_ids(documents[0])
        ids = db.integers("SELECT id AS n FROM pages WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?", first, last, most)
        if len(ids) < most:
            emptied.append((documents.popleft(),))
        spans.append((first, int(ids.max(initial=first))))
        erased += len(ids)
    if worded:
        keywords.remove(db, worded, spans)
    db.executemany("DELETE FROM pages WHERE id BETWEEN ? AND ?", spans)
    db.executemany("DELETE FROM contents WHERE page BETWEEN ? AND ?", spans)
    db.executemany("DELETE FROM documents WHERE id = ?", emptied)
    return erased
