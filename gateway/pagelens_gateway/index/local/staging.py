"""Putting pages on disk under a draft, within the caller's transaction."""

import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple

from pagelens_gateway.index import rules
from pagelens_gateway.index.local import erasing, keywords, rows
from pagelens_gateway.index.local.catalog import Database, page_ids
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.transaction import Transaction
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.store import Binding
from pagelens_proto.v1 import gateway_pb2


def stage(
    files: Files,
    transaction: Transaction,
    target: gateway_pb2.Target,
    binding: Binding,
    draft: int | None,
    pages: Sequence[Stored],
) -> tuple[int, int]:
    """Add pages to a draft, or to a new one. Returns the collection's id and the draft's."""
    db = transaction.db
    collection = _collection(files, db, target.collection, binding)
    if draft is None:
        sql = "INSERT INTO documents (staged, collection, draft_of) VALUES (?, ?, ?) RETURNING id"
    else:
        sql = "UPDATE documents SET staged = ? WHERE collection = ? AND draft_of = ? AND id = ? RETURNING id"
    if not (draft := db.value(sql, time.time(), collection, target.document, *[draft] * bool(draft))):
        raise rules.deleted_meanwhile(target.document)
    pages = sorted(pages, key=lambda staged: staged.page.number)  # rows that come in order fill SQLite's pages
    vectors = [staged.vectors for staged in pages if staged.vectors]
    places = iter(append(files, transaction, collection, [one.data for one in vectors]))
    located, contents = [], []
    for staged in pages:
        page, one, page_id = staged.page, staged.vectors, page_ids(draft)[0] + staged.page.number
        place = (one.rows, *next(places), len(one.data), zlib.crc32(one.data)) if one else (0, *[None] * 4)
        located.append((page_id, *place))
        about = (page.digest or None, page.note, *((one.norm, one.code_norm) if one else (0, 0)), staged.unknown)
        contents.append((page_id, *about, page.text, page.boxes, staged.grid, staged.origins))
        if binding.fingerprint and staged.words.strip():
            transaction.words.append((collection, page_id, staged.words))
    db.insert("pages", located)
    db.insert("contents", contents)
    if vectors:
        db.run(
            "UPDATE collections SET norm = max(norm, ?), code_norm = max(code_norm, ?) WHERE id = ?",
            *(max(one.norm for one in vectors), max(one.code_norm for one in vectors), collection),
        )
    return collection, draft


def append(files: Files, transaction: Transaction, collection: int, pages: Sequence[bytes]) -> list[tuple[int, int]]:
    """Write pages after the collection's last. Returns each one's segment and offset."""
    db = transaction.db
    ((segment, length),) = db.run(
        "SELECT id, length FROM segments WHERE collection = ? AND NOT sealed", collection
    ) or [(0, 0)]
    if not files.segments.whole(segment, length):  # a write past its end would hide the loss behind zeros
        length = files.segments.capacity
    places, runs = [], defaultdict(list)
    for page in pages:
        if length + len(page) > files.segments.capacity:
            db.run("UPDATE segments SET sealed = 1 WHERE id = ?", segment)
            segment, length = db.value("INSERT INTO segments (collection) VALUES (?) RETURNING id", collection), 0
        places.append((segment, length))
        runs[segment].append(page)
        length += len(page)
    for segment, run in runs.items():
        sql = "UPDATE segments SET length = length + ?1, live = live + ?1 WHERE id = ?2 RETURNING length - ?1"
        transaction.unsynced |= files.segments.write(segment, db.value(sql, sum(map(len, run)), segment), run)
    return places


def _collection(files: Files, db: Database, name: str, binding: Binding) -> int:
    found = rows.find_collection(db, name, unlisted=True)
    if found and not found["epoch"] and not rows.to_binding(found).takes(binding):
        erasing.remove_collection(files.catalog, db, found["id"])  # only drafts have used it, so it is not bound yet
    elif found:
        rows.to_binding(found).require(binding, name)
        return int(found["id"])
    sql = "INSERT INTO collections (name, width, model, fingerprint, visual, bits, pool) VALUES (?, ?, ?, ?, ?, ?, ?)"
    collection: int = db.value(f"{sql} RETURNING id", name, *astuple(binding))
    if binding.fingerprint:
        keywords.create(db, collection)
    return collection
