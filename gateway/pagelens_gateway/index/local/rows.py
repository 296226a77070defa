"""Finding the catalog's rows, and turning them into the store's types."""

import json

from pagelens_gateway.index import rules
from pagelens_gateway.index.encoding import Encoded
from pagelens_gateway.index.local.catalog import Database, Row
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import Binding, no_collection
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1 import gateway_pb2

DOCUMENTS = "SELECT d.*, a.readers FROM documents d JOIN audiences a ON a.id = d.audience"


def find_collection(db: Database, name: str, unlisted: bool = False) -> Row | None:
    return db.row("SELECT * FROM collections WHERE name = ? AND (epoch OR ?)", name, unlisted)


def need_collection(db: Database, name: str) -> Row:
    if (row := find_collection(db, name)) is None:
        raise no_collection(name)
    return row


def find_document(db: Database, collection: str, name: str) -> Row | None:
    """Whoever may read it: see Audiences.find."""
    sql = f"{DOCUMENTS} WHERE d.collection = (SELECT id FROM collections WHERE name = ?) AND d.name = ?"
    return db.row(sql, collection, name)


def check_version(found: Row | None, name: str, wanted: int | None) -> None:
    rules.check_version(name, found["version"] if found else 0, wanted)


def to_binding(row: Row) -> Binding:
    return Binding(row["width"], row["model"], row["fingerprint"], bool(row["visual"]), bool(row["bits"]), row["pool"])


def to_document(row: Row) -> gateway_pb2.Document:
    return gateway_pb2.Document(
        document=row["name"],
        **{name: row[name] for name in ("pages", "version", "sha256", "size")},
        **{name: json.loads(row[name]) for name in ("empty_pages", "readers", "notes") if row[name] != "[]"},
        metadata=pack_metadata(json.loads(row["metadata"])),
    )


def to_stored(page: Page, row: Row, data: bytes) -> Stored:
    """`row` is the page's, joined with its contents."""
    vectors = Encoded(data, row["rows"], row["norm"], row["code_norm"]) if row["rows"] else None
    return Stored(page, vectors, row["grid"], row["origins"], row["unknown"])
