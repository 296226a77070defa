"""The changes that readers see. Files are made durable first, and one catalog commit then makes them count."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from pagelens_gateway.index import rules
from pagelens_gateway.index.drafts import Summary
from pagelens_gateway.index.filters import forms
from pagelens_gateway.index.local import erasing, rows, staging
from pagelens_gateway.index.local.audiences import audience_of
from pagelens_gateway.index.local.catalog import Database, Row, storage_errors
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.transaction import Change, Transaction
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.store import EVERYTHING, STANDBY, Binding, Original, Scope
from pagelens_proto import disk
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2

_DRAFTS = "SELECT id AS n FROM documents WHERE collection = ? AND draft_of = ?"


@dataclass(frozen=True)
class Write:
    target: gateway_pb2.Target
    binding: Binding
    scope: Scope
    # The document as it was when the write began. If it is deleted meanwhile, its readers still hold for this one.
    first_seen: Row | None


def _next_epoch(db: Database, collection: int, added: Row | None = None, removed: Row | None = None) -> int:
    pages, vectors = ((added or {}).get(name, 0) - (removed or {}).get(name, 0) for name in ("pages", "vectors"))
    epoch: int = db.value(
        "UPDATE collections SET epoch = epoch + 1, documents = documents + ?, pages = pages + ?, vectors = vectors + ?"
        " WHERE id = ? RETURNING epoch",
        *(bool(added) - bool(removed), pages, vectors, collection),
    )
    return epoch


def _remove(transaction: Transaction, document: Row | None) -> None:
    if document:
        erasing.discard(transaction.db, "id = ?", document["id"])
        epoch = _next_epoch(transaction.db, document["collection"], removed=document)
        transaction.changes.append(Change(document["collection"], epoch, removed=document))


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


def _source(files: Files, original: Original) -> Row:
    """The columns that describe it. Its copy is durable on return."""
    with storage_errors(), original.copy.open("rb") as file:
        # A stored copy keeps its name, so that damage to it is not given a fresh checksum.
        stored = original.copy.parent == files.originals
        copy = original.copy.name if stored else hashlib.file_digest(file, "sha256").hexdigest()
        disk.sync_descriptor(file.fileno())
    return {name: getattr(original, name) for name in ("sha256", "size", "format", "ocr")} | {"copy": copy}


def commit(
    files: Files, write: Write, draft: int | None, pages: Sequence[Stored], summary: Summary, original: Original | None
) -> gateway_pb2.Document:
    """In a standby, the document must still be at the target's version in the collection, and takes its labels."""
    target, columns = write.target, _columns(summary) | (_source(files, original) if original else {})
    unmoved = [original.copy] if original else []

    def apply(transaction: Transaction) -> Row:
        db, live = transaction.db, target.collection.removesuffix(STANDBY)
        in_standby = rows.find_document(db, live + STANDBY, target.document)
        if standby := live != target.collection:
            twin, old = rows.find_document(db, live, target.document), in_standby
            rows.check_version(twin, target.document, target.if_version)
        else:
            twin = old = files.audiences.replaceable(db, target, write.scope)
            _remove(transaction, in_standby)
        collection, new = staging.stage(files, transaction, target, write.binding, draft, pages)
        if unmoved:  # the one step that is not undone with the transaction, and so must not be repeated
            unmoved.pop().replace(files.originals / columns["copy"])
        if original:
            transaction.unsynced.add(files.originals)
        abandoned = set(db.integers(_DRAFTS, collection, target.document).tolist()) - files.open_drafts - {new}
        for other in abandoned | ({old["id"]} if old else set()):
            erasing.discard(db, "id = ?", other)
        epoch = _next_epoch(db, collection, columns, old)
        identity = {"name": target.document, "draft_of": None, "version": target.if_version if standby else epoch}
        transaction.changes.append(Change(collection, epoch, new, old))
        return _set(db, new, identity | columns | _labels(db, target, twin or write.first_seen))

    return rows.to_document(files.commits.run(apply))


def _columns(summary: Summary) -> Row:
    notes = json.dumps([{"page": page, "text": text} for page, text in summary.notes])
    return vars(summary) | {"empty_pages": json.dumps(summary.empty_pages), "notes": notes}


def update(files: Files, target: gateway_pb2.Target, scope: Scope, sha256: str | None) -> gateway_pb2.Document:
    def apply(transaction: Transaction) -> Row:
        db, changed = transaction.db, []
        old = files.audiences.need(db, target.collection, target.document, scope)
        if sha256 not in (None, old["sha256"]):
            raise rules.just_replaced(target.document)
        labels = _labels(db, target, old)
        if labels.items() <= old.items():  # before the version check, so that a retry succeeds
            return old
        rows.check_version(old, target.document, rules.wanted_version(target))
        for document in filter(None, (old, rows.find_document(db, target.collection + STANDBY, target.document))):
            epoch = _next_epoch(db, document["collection"])
            labels.setdefault("version", epoch)
            changed.append(_set(db, document["id"], labels))
            transaction.changes.append(Change(document["collection"], epoch, changed=changed[-1]))
        return changed[0]

    return rows.to_document(files.commits.run(apply))


def delete(files: Files, collection: str, name: str, scope: Scope, if_version: int | None) -> bool:
    def apply(transaction: Transaction) -> bool:
        db = transaction.db
        if old := files.audiences.find(db, collection, name, scope):
            rows.check_version(old, name, if_version)
        for each in (collection, collection + STANDBY) if old or scope == EVERYTHING else ():
            _remove(transaction, rows.find_document(db, each, name))
            # Drafts hold its text too. One that is still being written fails at its next step.
            erasing.discard(db, "collection = (SELECT id FROM collections WHERE name = ?) AND draft_of = ?", each, name)
        return old is not None

    return files.commits.run(apply)


def delete_collection(files: Files, name: str) -> bool:
    with files.catalog.write_lock:
        with files.catalog.writing() as db:
            gone = db.rows("SELECT id, epoch FROM collections WHERE name IN (?, ?)", name, name + STANDBY)
            for collection in gone:
                erasing.remove_collection(files.catalog, db, collection["id"])
        for collection in gone:
            files.tables.pop(collection["id"], None)
        files.sweep()
    return any(collection["epoch"] for collection in gone)


def switch(files: Files, name: str) -> bool:
    with files.writing() as transaction:
        db = transaction.db
        live, standby = rows.need_collection(db, name), rows.find_collection(db, name + STANDBY)
        if not standby or standby["documents"] != live["documents"]:  # it never has one that the other lacks
            return False
        epoch = max(live["epoch"], standby["epoch"]) + 1  # versions come from it, and must go on rising
        for collection, new_name in ((live, "~"), (standby, name), (live, name + STANDBY)):
            db.run("UPDATE collections SET name = ?, epoch = ? WHERE id = ?", new_name, epoch, collection["id"])
        transaction.changes += [Change(collection["id"], epoch) for collection in (live, standby)]
    return True
