"""Putting pages on disk under a draft, within the caller's transaction."""

import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple

from pagelens_gateway.index import rules
from pagelens_gateway.index.local import keywords, rows
from pagelens_gateway.index.local.catalog import Database, page_ids
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.store import Binding
from pagelens_proto.v1 import gateway_pb2


def stage(
    files: Files, db: Database, target: gateway_pb2.Target, binding: Binding, draft: int | None, pages: Sequence[Stored]
) -> tuple[int, int]:
    """Add pages to a draft, or to a new one. Returns the collection's id and the draft's."""
    collection = _collection(db, target.collection, binding)
    if draft is None:
        draft = db.value(
            "INSERT INTO documents (collection, draft_of) VALUES (?, ?) RETURNING id", collection, target.document
        )
    sql = "UPDATE documents SET staged = ? WHERE id = ? AND collection = ? RETURNING 1"
    if not db.value(sql, time.time(), draft, collection):
        raise rules.deleted_meanwhile(target.document)
    vectors = [staged.vectors for staged in pages if staged.vectors]
    places = iter(append(files, db, collection, [one.data for one in vectors]))
    for staged in pages:
        page, one, page_id = staged.page, staged.vectors, page_ids(draft)[0] + staged.page.number
        place = (one.rows, *next(places), len(one.data), zlib.crc32(one.data)) if one else (0, *[None] * 4)
        db.run("INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)", page_id, *place)
        db.run(
            "INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(page_id, page.digest or None, page.note, *((one.norm, one.code_norm) if one else (0, 0))),
            *(staged.unknown, page.text, page.boxes, staged.grid, staged.origins),
        )
        if binding.fingerprint and staged.words.strip():
            keywords.add(db, collection, page_id, staged.words)
    if vectors:
        db.run(
            "UPDATE collections SET norm = max(norm, ?), code_norm = max(code_norm, ?) WHERE id = ?",
            *(max(one.norm for one in vectors), max(one.code_norm for one in vectors), collection),
        )
    return collection, draft


def append(files: Files, db: Database, collection: int, pages: Sequence[bytes]) -> list[tuple[int, int]]:
    """Write pages after the collection's last, durably. Returns each one's segment and offset."""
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
        files.segments.write(segment, db.value(sql, sum(map(len, run)), segment), run)
    return places


def remove_documents(db: Database, condition: str, *values: object) -> None:
    for document, collection in db.run(f"SELECT id, collection FROM documents WHERE {condition}", *values):
        keywords.remove(db, collection, document)
        db.run("DELETE FROM documents WHERE id = ?", document)


def remove_collection(db: Database, collection: int) -> None:
    keywords.drop(db, collection)
    db.run("DELETE FROM collections WHERE id = ?", collection)


def _collection(db: Database, name: str, binding: Binding) -> int:
    found = rows.find_collection(db, name, unlisted=True)
    if found and not found["epoch"] and not rows.to_binding(found).takes(binding):
        remove_collection(db, found["id"])  # only drafts have used it, so it is not bound yet
    elif found:
        rows.to_binding(found).require(binding, name)
        return int(found["id"])
    sql = "INSERT INTO collections (name, width, model, fingerprint, visual, bits, pool) VALUES (?, ?, ?, ?, ?, ?, ?)"
    collection: int = db.value(f"{sql} RETURNING id", name, *astuple(binding))
    if binding.fingerprint:
        keywords.create(db, collection)
    return collection
