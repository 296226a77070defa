"""The changes that readers see. Files are made durable first, and one catalog commit then makes them count."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pagelens_gateway.index import rules
from pagelens_gateway.index.drafts import Summary
from pagelens_gateway.index.filters import forms
from pagelens_gateway.index.local import rows, staging
from pagelens_gateway.index.local.audiences import audience_of
from pagelens_gateway.index.local.catalog import Database, Row, storage_errors
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.store import EVERYTHING, STANDBY, Binding, Original, Scope
from pagelens_proto import disk
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2


@dataclass(frozen=True)
class Write:
    target: gateway_pb2.Target
    binding: Binding
    scope: Scope
    # The document as it was when the write began. If it is deleted meanwhile, its readers still hold for this one.
    first_seen: Row | None


@dataclass
class _Change:
    collection: int
    epoch: int
    added: int | None = None
    removed: Row | None = None
    changed: Row | None = None


@contextmanager
def _committing(files: Files) -> Iterator[tuple[Database, list[_Change]]]:
    """A transaction, whose changes then reach the tables that searches read, before any other can begin."""
    changes: list[_Change] = []
    with files.catalog.write_lock:
        with files.catalog.writing() as db:
            yield db, changes
        with files.following() as db:
            for change in changes:
                if table := files.tables.get(change.collection):
                    removed = change.removed["id"] if change.removed else None
                    table.advance(db, change.epoch, change.added, removed, change.changed)
        if gone := [change.removed for change in changes if change.removed]:
            files.deleted_text = True
            files.sweep(files.originals / row["copy"] for row in gone if row["copy"])


def _next_epoch(db: Database, collection: int, added: Row | None = None, removed: Row | None = None) -> int:
    pages, vectors = ((added or {}).get(name, 0) - (removed or {}).get(name, 0) for name in ("pages", "vectors"))
    epoch: int = db.value(
        "UPDATE collections SET epoch = epoch + 1, documents = documents + ?, pages = pages + ?, vectors = vectors + ?"
        " WHERE id = ? RETURNING epoch",
        *(bool(added) - bool(removed), pages, vectors, collection),
    )
    return epoch


def _remove(db: Database, changes: list[_Change], document: Row | None) -> None:
    if document:
        staging.remove_documents(db, "id = ?", document["id"])
        epoch = _next_epoch(db, document["collection"], removed=document)
        changes.append(_Change(document["collection"], epoch, removed=document))


def _labels(db: Database, target: gateway_pb2.Target, old: Row | None) -> Row:
    """What the target does not set stays as it was."""
    labels = {"metadata": old["metadata"], "audience": old["audience"]} if old else {"metadata": "{}", "audience": 0}
    if target.HasField("metadata"):
        labels["metadata"] = json.dumps(unpack_metadata(target.metadata), ensure_ascii=False)
    if target.HasField("readers"):
        labels["audience"] = audience_of(db, target.readers)
    return labels


def _set(db: Database, document: int, columns: Row) -> Row:
    db.run(
        f"UPDATE documents SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", *columns.values(), document
    )
    db.run("DELETE FROM fields WHERE document = ?", document)
    for key, value in json.loads(columns["metadata"]).items():
        db.run("INSERT INTO fields VALUES (?, ?, ?, ?, ?)", document, key, *forms(value))
    (row,) = db.rows(f"{rows.DOCUMENTS} WHERE d.id = ?", document)
    return row


def commit(
    files: Files, write: Write, draft: int | None, pages: Sequence[Stored], summary: Summary, original: Original | None
) -> gateway_pb2.Document:
    """In a standby, the document must still be at the target's version in the collection, and takes its labels."""
    target = write.target
    source: Row = {}
    if original:
        with storage_errors(), original.copy.open("rb") as file:
            source = {name: getattr(original, name) for name in ("sha256", "size", "format", "ocr")}
            # A stored copy keeps its name, so that damage to it is not given a fresh checksum.
            stored = original.copy.parent == files.originals
            source["copy"] = original.copy.name if stored else hashlib.file_digest(file, "sha256").hexdigest()
            disk.sync_descriptor(file.fileno())
    with _committing(files) as (db, changes):
        live = target.collection.removesuffix(STANDBY)
        if standby := live != target.collection:
            twin, old = (
                rows.find_document(db, live, target.document),
                rows.find_document(db, target.collection, target.document),
            )
            rows.check_version(twin, target.document, target.if_version)
        else:
            twin = old = files.audiences.replaceable(db, target, write.scope)
            _remove(db, changes, rows.find_document(db, live + STANDBY, target.document))
        collection, draft = staging.stage(files, db, target, write.binding, draft, pages)
        if original:
            original.copy.replace(files.originals / source["copy"])
            disk.sync(files.originals)
        if old:
            staging.remove_documents(db, "id = ?", old["id"])
        for other in set(db.integers(_DRAFTS, collection, target.document).tolist()) - files.open_drafts - {draft}:
            staging.remove_documents(db, "id = ?", other)
        epoch = _next_epoch(db, collection, counts := _columns(summary), old)
        identity = {"name": target.document, "draft_of": None, "version": target.if_version if standby else epoch}
        new = _set(db, draft, identity | counts | source | _labels(db, target, twin or write.first_seen))
        changes.append(_Change(collection, epoch, draft, old))
    return rows.to_document(new)


_DRAFTS = "SELECT id AS n FROM documents WHERE collection = ? AND draft_of = ?"


def _columns(summary: Summary) -> Row:
    notes = json.dumps([{"page": page, "text": text} for page, text in summary.notes])
    return vars(summary) | {"empty_pages": json.dumps(summary.empty_pages), "notes": notes}


def update(files: Files, target: gateway_pb2.Target, scope: Scope, sha256: str | None) -> gateway_pb2.Document:
    with _committing(files) as (db, changes):
        old = files.audiences.need(db, target.collection, target.document, scope)
        if sha256 not in (None, old["sha256"]):
            raise rules.just_replaced(target.document)
        labels = _labels(db, target, old)
        if labels.items() <= old.items():  # before the version check, so that a retry succeeds
            return rows.to_document(old)
        rows.check_version(old, target.document, rules.wanted_version(target))
        for document in filter(None, (old, rows.find_document(db, target.collection + STANDBY, target.document))):
            epoch = _next_epoch(db, document["collection"])
            labels.setdefault("version", epoch)
            changes.append(_Change(document["collection"], epoch, changed=(new := _set(db, document["id"], labels))))
    return rows.to_document(changes[0].changed or new)


def delete(files: Files, collection: str, name: str, scope: Scope, if_version: int | None) -> bool:
    with _committing(files) as (db, changes):
        if old := files.audiences.find(db, collection, name, scope):
            rows.check_version(old, name, if_version)
        for each in (collection, collection + STANDBY) if old or scope == EVERYTHING else ():
            _remove(db, changes, rows.find_document(db, each, name))
            # Drafts hold its text too. One that is still being written fails at its next step.
            staging.remove_documents(
                db, "collection = (SELECT id FROM collections WHERE name = ?) AND draft_of = ?", each, name
            )
        files.deleted_text = True
    return old is not None


def delete_collection(files: Files, name: str) -> bool:
    with files.catalog.write_lock:
        with files.catalog.writing() as db:
            gone = db.rows("SELECT id, epoch FROM collections WHERE name IN (?, ?)", name, name + STANDBY)
            for collection in gone:
                staging.remove_collection(db, collection["id"])
        for collection in gone:
            files.tables.pop(collection["id"], None)
        files.deleted_text = True
        files.sweep()
    return any(collection["epoch"] for collection in gone)


def switch(files: Files, name: str) -> bool:
    with _committing(files) as (db, changes):
        live, standby = rows.need_collection(db, name), rows.find_collection(db, name + STANDBY)
        if not standby or standby["documents"] != live["documents"]:  # it never has one that the other lacks
            return False
        epoch = max(live["epoch"], standby["epoch"]) + 1  # versions come from it, and must go on rising
        for collection, new_name in ((live, "~"), (standby, name), (live, name + STANDBY)):
            db.run("UPDATE collections SET name = ?, epoch = ? WHERE id = ?", new_name, epoch, collection["id"])
        changes += [_Change(collection["id"], epoch) for collection in (live, standby)]
    return True
