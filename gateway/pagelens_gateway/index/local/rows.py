"""Reading the catalog's rows, and turning them into the store's types."""

import json
import zlib
from sqlite3 import Connection, Row

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.store import Binding, no_collection
from pagelens_proto.errors import Conflict, NotFound
from pagelens_proto.metadata import pack_metadata, unpack_metadata
from pagelens_proto.v1 import gateway_pb2


def find_collection(db: Connection, name: str) -> Row | None:
    row: Row | None = db.execute("SELECT * FROM collections WHERE name = ?", (name,)).fetchone()
    return row


def need_collection(db: Connection, name: str) -> Row:
    if (row := find_collection(db, name)) is None:
        raise no_collection(name)
    return row


def find_document(db: Connection, collection: str, name: str) -> Row | None:
    sql = "SELECT d.* FROM documents d JOIN collections c ON c.id = d.collection WHERE c.name = ? AND d.name = ?"
    row: Row | None = db.execute(sql, (collection, name)).fetchone()
    return row


def need_document(db: Connection, collection: str, name: str) -> Row:
    if (row := find_document(db, collection, name)) is None:
        raise NotFound(f"there is no document {name!r} in collection {collection!r}; list them to see their ids")
    return row


def check_version(found: Row | None, name: str, wanted: int | None) -> None:
    version = found["version"] if found else 0
    if wanted is not None and wanted != version:
        state = f"is at version {version}" if found else "does not exist"
        raise Conflict(f"{name!r} {state}, and the call expected version {wanted}; read it again", "VERSION_CONFLICT")


def wanted_version(target: gateway_pb2.Target) -> int | None:
    return target.if_version if target.HasField("if_version") else None


def next_epoch(db: Connection, collection: int, documents: int = 0, pages: int = 0) -> int:
    sql = "UPDATE collections SET epoch = epoch + 1, documents = documents + ?, pages = pages + ? WHERE id = ?"
    epoch: int = db.execute(sql + " RETURNING epoch", (documents, pages, collection)).fetchall()[0][0]
    return epoch


def to_binding(row: Row) -> Binding:
    return Binding(row["width"], row["model"], row["fingerprint"])


def metadata_after(target: gateway_pb2.Target, old: Row | None) -> str:
    if old and not target.HasField("metadata"):
        return str(old["metadata"])
    return json.dumps(unpack_metadata(target.metadata), ensure_ascii=False)


def to_document(row: Row) -> gateway_pb2.Document:
    return gateway_pb2.Document(
        document=row["name"],
        pages=row["pages"],
        version=row["version"],
        sha256=row["sha256"],
        size=row["size"],
        metadata=pack_metadata(json.loads(row["metadata"])),
        empty_pages=json.loads(row["empty_pages"]),
    )


def pack_origins(origins: NDArray[np.int32]) -> bytes:
    if origins.max() < 0:
        return b""
    return zlib.compress(np.diff(origins.T, prepend=0).astype("<i4").tobytes(), 1)


def unpack_origins(data: bytes, rows: int) -> NDArray[np.int32]:
    if not data:
        return np.full((rows, 2), -1, np.int32)
    return np.frombuffer(zlib.decompress(data), "<i4").reshape(2, rows).cumsum(axis=1, dtype=np.int32).T
