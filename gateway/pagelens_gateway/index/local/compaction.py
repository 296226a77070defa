"""Giving back the space of deleted pages and abandoned drafts, in steps that let other writes in between."""

import time
from collections.abc import Iterator

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local import erasing, staging
from pagelens_gateway.index.local.catalog import PAGE_BITS
from pagelens_gateway.index.local.files import Files

# A segment is rewritten once this much of it is dead, so a byte deleted costs at most two bytes copied.
_DEAD_SHARE = 1 / 3
_STEP_BYTES = 8 * 2**20


def expire_drafts(files: Files) -> None:
    """A document keeps only its longest abandoned draft, and none of a caller's own vectors, which nothing reuses."""
    with files.catalog.writing() as db:
        found = db.run(
            "SELECT d.id, collection, draft_of, staged >= ? AND fingerprint != '' FROM documents d INDEXED BY drafts"
            " JOIN collections c ON c.id = d.collection WHERE draft_of IS NOT NULL ORDER BY (SELECT count(*)"
            f" FROM pages WHERE id BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1) DESC",
            time.time() - drafts.DRAFT_SECONDS,
        )
        kept: dict[tuple[int, str], int] = {}
        for draft, collection, name, useful in found:
            if draft not in files.open_drafts and not (useful and kept.setdefault((collection, name), draft) == draft):
                erasing.discard(db, "id = ?", draft)


def remove_unused_collections(files: Files) -> None:
    """Those that only drafts have used, once the drafts have gone."""
    with files.catalog.writing() as db:
        unused = db.run(
            "SELECT id FROM collections c WHERE epoch = 0"
            " AND NOT EXISTS (SELECT 1 FROM documents WHERE collection = c.id)"
        )
        for (collection,) in unused:
            erasing.remove_collection(files.catalog, db, collection)
    if unused:
        files.sweep()


def compact(files: Files) -> Iterator[None]:
    with files.catalog.reading() as db:
        wasteful = db.run("SELECT id FROM segments WHERE length - live >= ? * length ORDER BY id", _DEAD_SHARE)
    for (segment,) in wasteful:
        while _move_some(files, segment):
            yield


def _move_some(files: Files, segment: int) -> bool:
    """Move pages out of a segment, and delete it once it is empty. False when nothing is left to do."""
    with files.catalog.write_lock:
        with files.writing() as transaction:
            db = transaction.db
            found = db.row("SELECT * FROM segments WHERE id = ?", segment)
            # One that has lost pages must go on failing searches, until those pages are replaced.
            if found is None or (found["live"] and not files.segments.whole(segment, found["length"])):
                return False
            db.run("UPDATE segments SET sealed = 1 WHERE id = ?", segment)
            ids, pages, size = [], [], 0
            sql = "SELECT id, offset, length FROM pages WHERE segment = ? ORDER BY offset LIMIT 2000"
            for page, offset, length in db.run(sql, segment):
                if size < _STEP_BYTES:
                    ids.append(page)
                    pages.append(files.segments.read(segment, offset, length))  # a flipped bit keeps its checksum
                    size += length
            appended = staging.append(files, transaction, found["collection"], pages)
            places = [(*place, page) for place, page in zip(appended, ids, strict=True)]
            db.executemany("UPDATE pages SET segment = ?, offset = ? WHERE id = ?", places)
            db.run("UPDATE segments SET live = live - ? WHERE id = ?", size, segment)
            emptied = db.value("DELETE FROM segments WHERE id = ? AND live = 0 RETURNING id", segment)
        with files.following() as db:
            if table := files.tables.get(found["collection"]):
                table.move(db, places, emptied)
        files.sweep([files.segments.path(segment)])
    return not emptied
