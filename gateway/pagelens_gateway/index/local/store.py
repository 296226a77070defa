"""The local store's folder, its reads, and its searches."""

import json
import shutil
import zlib
from functools import cached_property, partial
from pathlib import Path
from sqlite3 import Connection, Row
from typing import TYPE_CHECKING

from pagelens_gateway.index.encoding import Pages, decode
from pagelens_gateway.index.local import disk, rows
from pagelens_gateway.index.local.catalog import Catalog
from pagelens_gateway.index.local.compaction import compact_step
from pagelens_gateway.index.local.draft import LocalDraft
from pagelens_gateway.index.local.segments import Segments
from pagelens_gateway.index.local.table import PageTable, Snapshot
from pagelens_gateway.index.local.upkeep import Upkeep
from pagelens_gateway.index.local.writer import Writer
from pagelens_gateway.index.store import Binding, Draft, Match, Page, Search, storage_errors
from pagelens_proto.errors import InvalidInput, NotFound, SetupError, StorageError
from pagelens_proto.v1 import common_pb2, gateway_pb2
from pagelens_proto.vectors import Embedding

if TYPE_CHECKING:
    from pagelens_gateway.index.scoring import Scorer

SEGMENT_BYTES = 256 * 2**20

_MATCHES = """
    SELECT d.name, p.number, c.text, d.metadata FROM json_each(?) wanted
    CROSS JOIN pages p ON p.id = wanted.value JOIN documents d ON d.id = p.document JOIN contents c ON c.page = p.id
    ORDER BY wanted.key
"""


class LocalStore:
    """The caller must hold the data folder's lock."""

    def __init__(self, folder: Path, threads: int, segment_bytes: int = SEGMENT_BYTES) -> None:
        self._threads = threads
        catalog = folder / "catalog.sqlite"
        segments, originals, self.spool = parts = [folder / name for name in ("segments", "originals", "spool")]
        # Files that the catalog does not name are deleted below, so they must be ours.
        if not (catalog.exists() and catalog.stat().st_size) and any(part.exists() for part in parts):
            message = f"{folder} has no {catalog.name}, yet is not new; restore that file, or name an empty folder"
            raise SetupError(message)
        with storage_errors():
            catalog.touch(0o600)
            self._catalog = Catalog(catalog)
            shutil.rmtree(self.spool, ignore_errors=True)
            for part in parts:
                part.mkdir(0o700, exist_ok=True)
            disk.sync(folder)
            disk.sync(folder.resolve().parent)
        self._segments = Segments(segments, segment_bytes)
        self._writer = Writer(self._catalog, self._segments, originals)
        self._writer.discard(None)
        self._writer.sweep()
        self._upkeep = Upkeep(partial(compact_step, self._writer))
        self._upkeep.request()

    @cached_property
    def _scorer(self) -> "Scorer":
        from pagelens_gateway.index.scoring import Scorer  # Numba is slow to import, and only searches need it

        return Scorer(self._threads)

    @property
    def kernel(self) -> str:
        return self._scorer.path

    def warm(self) -> None:
        _ = self._scorer

    def close(self) -> None:
        self._upkeep.close()
        self._catalog.close()

    def collections(self) -> list[gateway_pb2.Collection]:
        with self._catalog.reading() as db:
            found = db.execute(
                "SELECT name, model, fingerprint, width, documents, pages,"
                " (SELECT coalesce(sum(length), 0) FROM segments WHERE collection = c.id) AS vector_bytes"
                " FROM collections c ORDER BY name"
            )
            return [gateway_pb2.Collection(**row) for row in found]

    def binding(self, collection: str) -> Binding | None:
        with self._catalog.reading() as db:
            row = rows.find_collection(db, collection)
        return rows.to_binding(row) if row else None

    def put(self, target: gateway_pb2.Target, binding: Binding) -> Draft:
        (self.binding(target.collection) or binding).require(binding, target.collection)
        with self._catalog.reading() as db:
            old = rows.find_document(db, target.collection, target.document)
        rows.check_version(old, target.document, rows.wanted_version(target))
        return LocalDraft(self._writer, target, binding, self._upkeep.request)

    def update(self, target: gateway_pb2.Target, sha256: str) -> gateway_pb2.Document | None:
        return self._writer.update(target, sha256)

    def delete(self, collection: str, document: str, if_version: int | None = None) -> bool:
        if deleted := self._writer.delete(collection, document, if_version):
            self._upkeep.request()
        return deleted

    def delete_collection(self, collection: str) -> bool:
        return self._writer.delete_collection(collection)

    def optimize(self, collection: str) -> None:
        self._upkeep.request().result()

    def get(self, collection: str, document: str) -> gateway_pb2.Document:
        with self._catalog.reading() as db:
            return rows.to_document(rows.need_document(db, collection, document))

    def documents(self, collection: str, after: str, limit: int) -> list[gateway_pb2.Document]:
        with self._catalog.reading() as db:
            sql = "SELECT * FROM documents WHERE collection = ? AND name > ? ORDER BY name LIMIT ?"
            found = db.execute(sql, (rows.need_collection(db, collection)["id"], after, limit))
            return [rows.to_document(row) for row in found]

    def page(self, collection: str, document: str, number: int) -> Page:
        # Under the lock, so that compaction cannot delete the segment between the two reads.
        with self._catalog.write_lock, self._catalog.reading() as db:
            found, width = rows.need_document(db, collection, document), rows.need_collection(db, collection)["width"]
            sql = "SELECT * FROM pages JOIN contents ON page = id WHERE document = ? AND number = ?"
            if (row := db.execute(sql, (found["id"], number)).fetchone()) is None:
                raise NotFound(f"{document!r} has pages 1 to {found['pages']}, and no page {number}")
            if not row["rows"]:
                return Page(number, None, row["text"], row["boxes"])
            data = self._segments.read(row["segment"], row["offset"], row["length"])
        if zlib.crc32(data) != row["crc32"]:
            raise StorageError(
                f"the vectors of page {number} of {document!r} are damaged; delete it and index it again"
            )
        grid = common_pb2.Grid.FromString(row["grid"]) if row["grid"] else None
        embedding = Embedding(decode(data, row["rows"], width), rows.unpack_origins(row["origins"], row["rows"]), grid)
        return Page(number, embedding, row["text"], row["boxes"])

    def search(self, search: Search) -> list[Match]:
        with self._catalog.reading() as db:
            collection, snapshot = self._pin(db, search.collection)
            binding, width = rows.to_binding(collection), search.vectors.shape[1]
            if search.fingerprint is not None:
                binding.require(Binding(width, "another model", search.fingerprint), search.collection)
            if width != binding.width:
                message = f"the query has width {width}, and collection {search.collection!r} has {binding.width}"
                raise InvalidInput(f"{message}; use vectors of the same model")
            among = snapshot.positions(_document_ids(db, collection, search)) if search.documents else slice(None)
            pages = (snapshot.addresses[among], snapshot.rows[among], collection["norm"], collection["code_norm"])
            best, scores = self._scorer.best(Pages(*pages), search.vectors, search.k)
            found = db.execute(_MATCHES, (json.dumps(snapshot.ids[among][best].tolist()),))
            return [
                Match(name, number, score, text, json.loads(metadata) if metadata != "{}" else {})
                for (name, number, text, metadata), score in zip(found, scores.tolist(), strict=True)
            ]

    def _pin(self, db: Connection, name: str) -> tuple[Row, Snapshot]:
        """Fix the catalog view, and take the snapshot of the same epoch."""
        collection = rows.need_collection(db, name)
        table = self._writer.tables.get(collection["id"])
        if table and (snapshot := table.snapshot()).epoch == collection["epoch"]:
            return collection, snapshot
        with self._catalog.write_lock:  # the first search, or a commit fell between the two
            db.rollback()
            db.execute("BEGIN")
            collection = rows.need_collection(db, name)
            if collection["id"] not in self._writer.tables:
                self._writer.tables[collection["id"]] = PageTable(db, collection["id"], self._segments)
            return collection, self._writer.tables[collection["id"]].snapshot()


def _document_ids(db: Connection, collection: Row, search: Search) -> list[int]:
    sql = "SELECT id FROM documents WHERE collection = ? AND name IN (SELECT value FROM json_each(?))"
    return [row[0] for row in db.execute(sql, (collection["id"], json.dumps(list(search.documents))))]
