"""Every change to the local store. Files are made durable first, and one catalog commit then makes them count."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection, Row

from pagelens_gateway.index.encoding import Encoded
from pagelens_gateway.index.local import disk, rows
from pagelens_gateway.index.local.catalog import Catalog
from pagelens_gateway.index.local.segments import Segments
from pagelens_gateway.index.local.table import PageTable
from pagelens_gateway.index.store import Binding, Original, storage_errors
from pagelens_proto.errors import Conflict
from pagelens_proto.v1 import gateway_pb2


@dataclass(frozen=True)
class EncodedPage:
    number: int
    vectors: Encoded | None
    contents: tuple[str, bytes, bytes | None, bytes]  # text, boxes, grid, origins


class Writer:
    def __init__(self, catalog: Catalog, segments: Segments, originals: Path) -> None:
        self.catalog, self.segments, self.originals = catalog, segments, originals
        self.tables: dict[int, PageTable] = {}  # of the collections that have been searched

    def stage(self, collection: str, binding: Binding, draft: int | None, pages: Sequence[EncodedPage]) -> int:
        """Add pages to a draft, or to a new one. Returns its id."""
        with self.catalog.writing() as db:
            return self._stage(db, collection, binding, draft, pages)[1]

    def commit(
        self,
        target: gateway_pb2.Target,
        binding: Binding,
        draft: int | None,
        pages: Sequence[EncodedPage],
        original: Original | None,
    ) -> gateway_pb2.Document:
        if original:
            with storage_errors():
                disk.sync(original.copy)
        with self.catalog.write_lock:
            with self.catalog.writing() as db:
                old = rows.find_document(db, target.collection, target.document)
                rows.check_version(old, target.document, rows.wanted_version(target))
                collection, draft = self._stage(db, target.collection, binding, draft, pages)
                if original:
                    original.copy.replace(self.originals / original.sha256)
                    disk.sync(self.originals)
                if old:
                    db.execute("DELETE FROM documents WHERE id = ?", (old["id"],))
                numbers = db.execute(
                    "SELECT number, rows FROM pages WHERE document = ? ORDER BY 1", (draft,)
                ).fetchall()
                epoch = rows.next_epoch(db, collection, not old, len(numbers) - (old["pages"] if old else 0))
                (new,) = db.execute(
                    "UPDATE documents SET (name, version, pages, empty_pages, metadata, sha256, size, format)"
                    " = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ? RETURNING *",
                    (
                        *(target.document, epoch, len(numbers)),
                        json.dumps([number for number, count in numbers if not count]),
                        rows.metadata_after(target, old),
                        *((original.sha256, original.size, original.format) if original else ("", 0, "")),
                        draft,
                    ),
                )
            self._publish(collection, epoch, draft, old)
        return rows.to_document(new)

    def update(self, target: gateway_pb2.Target, sha256: str) -> gateway_pb2.Document | None:
        with self.catalog.write_lock:
            with self.catalog.writing() as db:
                old = rows.find_document(db, target.collection, target.document)
                if old is None or old["sha256"] != sha256:
                    return None
                metadata = rows.metadata_after(target, old)
                if metadata == old["metadata"]:  # before the version check, so that a retry succeeds
                    return rows.to_document(old)
                rows.check_version(old, target.document, rows.wanted_version(target))
                epoch = rows.next_epoch(db, old["collection"])
                sql = "UPDATE documents SET metadata = ?, version = ? WHERE id = ? RETURNING *"
                (new,) = db.execute(sql, (metadata, epoch, old["id"]))
            self._publish(old["collection"], epoch)
        return rows.to_document(new)

    def delete(self, collection: str, document: str, if_version: int | None) -> bool:
        with self.catalog.write_lock:
            with self.catalog.writing() as db:
                if (old := rows.find_document(db, collection, document)) is None:
                    return False
                rows.check_version(old, document, if_version)
                db.execute("DELETE FROM documents WHERE id = ?", (old["id"],))
                epoch = rows.next_epoch(db, old["collection"], -1, -old["pages"])
            self._publish(old["collection"], epoch, removed=old)
        return True

    def delete_collection(self, collection: str) -> bool:
        with self.catalog.write_lock:
            with self.catalog.writing() as db:
                gone = db.execute("DELETE FROM collections WHERE name = ? RETURNING id", (collection,)).fetchall()
            if gone:
                self.tables.pop(gone[0]["id"], None)
                self.sweep()
        return bool(gone)

    def discard(self, draft: int | None) -> None:
        """Drop one draft or, with None, all. A collection that only a draft had made goes too."""
        with self.catalog.writing() as db:
            db.execute(
                "DELETE FROM documents WHERE collection IN (SELECT id FROM collections) AND name IS NULL"
                " AND id = coalesce(?, id)",
                (draft,),
            )
            db.execute(
                "DELETE FROM collections AS c WHERE epoch = 0"
                " AND NOT EXISTS (SELECT 1 FROM documents WHERE collection = c.id)"
            )

    def sweep(self) -> None:
        """Remove the files that the catalog does not name."""
        with self.catalog.write_lock, self.catalog.reading() as db:
            self.segments.keep_only({row[0] for row in db.execute("SELECT id FROM segments")})
            for path in self.originals.iterdir():
                self._release_original(db, path.name)

    def append(self, db: Connection, collection: int, pages: Sequence[bytes]) -> list[tuple[int, int]]:
        """Write pages after the collection's last. Returns each one's segment and offset."""
        sql = "SELECT id, length FROM segments WHERE collection = ? AND NOT sealed"
        segment, length = db.execute(sql, (collection,)).fetchone() or (0, 0)
        places, runs = [], defaultdict(list)
        for page in pages:
            if not segment or length + len(page) > self.segments.capacity:
                db.execute("UPDATE segments SET sealed = 1 WHERE id = ?", (segment,))
                sql = "INSERT INTO segments (collection) VALUES (?) RETURNING id, length"
                ((segment, length),) = db.execute(sql, (collection,))
            places.append((segment, length))
            runs[segment].append(page)
            length += len(page)
        for segment, run in runs.items():
            sql = "UPDATE segments SET length = length + :n, live = live + :n WHERE id = :id RETURNING length - :n"
            ((offset,),) = db.execute(sql, {"n": sum(map(len, run)), "id": segment})
            self.segments.write(segment, offset, run)
        return places

    def _stage(
        self, db: Connection, name: str, binding: Binding, draft: int | None, pages: Sequence[EncodedPage]
    ) -> tuple[int, int]:
        if draft and not db.execute("SELECT 1 FROM documents WHERE id = ?", (draft,)).fetchone():
            raise Conflict(f"collection {name!r} was deleted during the upload; send it again", "VERSION_CONFLICT")
        if (found := rows.find_collection(db, name)) is None:
            sql = "INSERT INTO collections (name, width, model, fingerprint) VALUES (?, ?, ?, ?) RETURNING *"
            (found,) = db.execute(sql, (name, binding.width, binding.model, binding.fingerprint))
        rows.to_binding(found).require(binding, name)
        collection = found["id"]
        if draft is None:
            ((draft,),) = db.execute("INSERT INTO documents (collection) VALUES (?) RETURNING id", (collection,))
        vectors = [page.vectors for page in pages if page.vectors]
        places = iter(self.append(db, collection, [one.data for one in vectors]))
        for page in pages:
            one = page.vectors
            place = (one.rows, *next(places), len(one.data), zlib.crc32(one.data)) if one else (0, *[None] * 4)
            sql = "INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            page_id = db.execute(sql, (draft, page.number, *place)).lastrowid
            db.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?)", (page_id, *page.contents))
        if vectors:
            db.execute(
                "UPDATE collections SET norm = max(norm, ?), code_norm = max(code_norm, ?) WHERE id = ?",
                (max(one.norm for one in vectors), max(one.code_norm for one in vectors), collection),
            )
        return collection, draft

    def _publish(self, collection: int, epoch: int, added: int | None = None, removed: Row | None = None) -> None:
        with self.updating_table(collection) as (db, table):
            if table:
                table.advance(db, epoch, added, removed["id"] if removed else None)
            if removed and removed["sha256"]:
                self._release_original(db, removed["sha256"])

    @contextmanager
    def updating_table(self, collection: int) -> Iterator[tuple[Connection, PageTable | None]]:
        """Follow a commit. If that fails the table is dropped, and the next search reads it from the catalog."""
        try:
            with self.catalog.reading() as db:
                yield db, self.tables.get(collection)
        except BaseException:
            self.tables.pop(collection, None)
            raise

    def _release_original(self, db: Connection, sha256: str) -> None:
        if not db.execute("SELECT 1 FROM documents WHERE sha256 = ? AND sha256 != ''", (sha256,)).fetchone():
            (self.originals / sha256).unlink(missing_ok=True)
