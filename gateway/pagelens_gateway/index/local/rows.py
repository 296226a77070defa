"""Finding the catalog's rows, and turning them into the store's types."""

import json
import zlib

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.local.catalog import Database, Row
from pagelens_gateway.index.store import Binding, no_collection
from pagelens_proto.errors import Conflict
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
    version = found["version"] if found else 0
    if wanted is not None and wanted != version:
        state = f"is at version {version}" if found else "does not exist"
        raise Conflict(f"{name!r} {state}, and the call expected version {wanted}; read it again", "VERSION_CONFLICT")


def wanted_version(target: gateway_pb2.Target) -> int | None:
    return target.if_version if target.HasField("if_version") else None


def to_binding(row: Row) -> Binding:
    return Binding(row["width"], row["model"], row["fingerprint"], bool(row["visual"]), bool(row["bits"]), row["pool"])


def to_document(row: Row) -> gateway_pb2.Document:
    return gateway_pb2.Document(
        document=row["name"],
        **{name: row[name] for name in ("pages", "version", "sha256", "size")},
        **{name: json.loads(row[name]) for name in ("empty_pages", "readers", "notes") if row[name] != "[]"},
        metadata=pack_metadata(json.loads(row["metadata"])),
    )


def pack_origins(origins: NDArray[np.int32]) -> bytes:
    if origins.max() < 0:
        return b""
    return zlib.compress(np.diff(origins.T, prepend=0).astype("<i4").tobytes(), 1)


def unpack_origins(data: bytes, rows: int) -> NDArray[np.int32]:
    if not data:
        return np.full((rows, 2), -1, np.int32)
    return np.frombuffer(zlib.decompress(data), "<i4").reshape(2, rows).cumsum(axis=1, dtype=np.int32).T
