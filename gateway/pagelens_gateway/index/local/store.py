"""The Store interface over a data folder."""

import json
import zlib
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from pagelens_gateway.index import fusion, rules
from pagelens_gateway.index.local import care, keywords, rows, selections, writer
from pagelens_gateway.index.local.audit import Audit
from pagelens_gateway.index.local.catalog import PAGE_BITS, Database, page_ids
from pagelens_gateway.index.local.draft import LocalDraft
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.upkeep import Upkeep
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import STANDBY, Binding, Draft, Match, Original, Scope, Search, Selection, Store
from pagelens_gateway.index.threads import Threads
from pagelens_proto.errors import StorageError
from pagelens_proto.v1 import gateway_pb2

SEGMENT_BYTES = 256 * 2**20
_NUMBER = f"page & {(1 << PAGE_BITS) - 1}"


class LocalStore(Store):
    """The caller must hold the data folder's lock."""

    def __init__(self, folder: Path, threads: int, segment_bytes: int = SEGMENT_BYTES) -> None:
        self._files, self._threads = Files(folder, segment_bytes), Threads(threads)
        self._catalog, self._audiences = self._files.catalog, self._files.audiences
        self._upkeep = Upkeep(self._files, self._threads)
        self._audit = Audit(self._threads, self._measure_recall, self._set_caution)

    def close(self) -> None:
        self._threads.closed.set()
        self._audit.close()
        self._upkeep.close()
        self._catalog.close()

    def probe(self) -> None:
        pass

    @property
    def spool(self) -> Path:
        return self._files.spool

    @property
    def kernel(self) -> str:
        from pagelens_gateway.index.kernels.paths import PATH

        return PATH.name

    @property
    def searches(self) -> int:
        return 2 * self._threads.count  # more than the cores, so that a small one does not queue behind long scans

    def warm(self, collections: bool = True) -> None:
        from pagelens_gateway.index.local import searching

        searching.warm(self._files, self._threads, collections)

    def collections(self, scopes: Mapping[str, Scope] | None = None) -> list[gateway_pb2.Collection]:
        found = []
        with self._catalog.reading() as db:
            for row in db.rows("SELECT * FROM collections WHERE epoch ORDER BY name"):
                if scopes is not None and row["name"] not in scopes:
                    continue
                one = rows.to_binding(row).to_collection()
                one.name, one.documents, one.pages = row["name"], row["documents"], row["pages"]
                if scopes is None or scopes[one.name].groups is None:
                    one.vector_bytes = int(
                        db.value("SELECT total(length) FROM segments WHERE collection = ?", row["id"])
                    )
                    one.caution = row["caution"]
                    if (record := self._audit.records.get(row["id"])) and (recall := record.recall) is not None:
                        one.recall, one.audited_queries = recall, record.audited
                else:
                    sql, values = self._condition(db, Selection(one.name, scopes[one.name]))
                    counts = f"SELECT count(*), coalesce(sum(pages), 0) FROM documents d WHERE {sql}"
                    ((one.documents, one.pages),) = db.run(counts, *values)
                found.append(one)
        return found

    def binding(self, collection: str) -> Binding | None:
        with self._catalog.reading() as db:
            row = rows.find_collection(db, collection)
        return rows.to_binding(row) if row else None

    def put(self, target: gateway_pb2.Target, binding: Binding, scope: Scope) -> Draft:
        with self._catalog.reading() as db:
            if bound := rows.find_collection(db, target.collection):
                rows.to_binding(bound).require(binding, target.collection)
            old = None if target.collection.endswith(STANDBY) else self._audiences.replaceable(db, target, scope)
        return LocalDraft(self._files, writer.Write(target, binding, scope, old), self._upkeep.request)

    def update(self, target: gateway_pb2.Target, scope: Scope, sha256: str | None = None) -> gateway_pb2.Document:
        return writer.update(self._files, target, scope, sha256)

    def delete(self, collection: str, document: str, scope: Scope, if_version: int | None = None) -> bool:
        deleted = writer.delete(self._files, collection, document, scope, if_version)
        self._upkeep.request()
        return deleted

    def delete_collection(self, collection: str) -> bool:
        deleted = writer.delete_collection(self._files, collection)
        self._upkeep.finish()
        return deleted

    def switch(self, collection: str) -> bool:
        return writer.switch(self._files, collection)

    def optimize(self, collection: str) -> None:
        self._upkeep.finish()

    def check(self) -> gateway_pb2.CheckResponse:
        return care.check(self._files)

    def backup(self) -> Generator[gateway_pb2.BackupResponse]:
        return care.backup(self._files)

    def get(self, collection: str, document: str, scope: Scope) -> tuple[gateway_pb2.Document, Original | None]:
        with self._catalog.reading() as db:
            row = self._audiences.need(db, collection, document, scope)
        if not row["copy"]:
            return rows.to_document(row), None
        copy, ocr = self._files.originals / row["copy"], None if row["ocr"] is None else bool(row["ocr"])
        return rows.to_document(row), Original(row["sha256"], row["size"], row["format"], copy, ocr)

    def documents(self, among: Selection, after: str, limit: int, prefix: str = "") -> list[gateway_pb2.Document]:
        with self._catalog.reading() as db:
            sql, values = self._condition(db, among)
            # No UTF-8 holds the byte FF, so that sorts after every id with the prefix.
            bounds = "d.name >= ? AND d.name != ? AND d.name < ? || CAST(x'ff' AS TEXT) ORDER BY d.name LIMIT ?"
            found = db.rows(
                f"{rows.DOCUMENTS} WHERE {sql} AND {bounds}", *values, max(after, prefix), after, prefix, limit
            )
        return [rows.to_document(row) for row in found]

    def lacking_in_standby(self, collection: str, after: str, limit: int) -> list[str]:
        with self._catalog.reading() as db:
            standby = rows.find_collection(db, collection + STANDBY) or {"id": 0}
            found = db.run(
                "SELECT name FROM documents d WHERE collection = ? AND name > ?"
                " AND NOT EXISTS (SELECT 1 FROM documents WHERE collection = ? AND name = d.name)"
                " ORDER BY name LIMIT ?",
                *(rows.need_collection(db, collection)["id"], after, standby["id"], limit),
            )
        return [name for (name,) in found]

    def holding(self, original: Original) -> AbstractContextManager[object]:
        return nullcontext()

    def stored(self, collection: str, document: str, numbers: range, scope: Scope) -> tuple[Binding, list[Stored]]:
        with suppress(StorageError):
            return self._stored(collection, document, numbers, scope)
        with self._catalog.write_lock:  # compaction may have deleted a segment between the two reads, and now cannot
            return self._stored(collection, document, numbers, scope)

    def _stored(self, collection: str, document: str, numbers: range, scope: Scope) -> tuple[Binding, list[Stored]]:
        pages = []
        with self._catalog.reading() as db:
            found = self._audiences.need(db, collection, document, scope)
            rules.check_pages(document, found["pages"], numbers)
            first = page_ids(found["id"])[0]
            sql = "SELECT * FROM pages JOIN contents ON page = id WHERE id BETWEEN ? AND ? ORDER BY id"
            for number, row in zip(numbers, db.rows(sql, first + numbers[0], first + numbers[-1]), strict=True):
                data = self._files.segments.read(row["segment"], row["offset"], row["length"]) if row["rows"] else b""
                if row["rows"] and zlib.crc32(data) != row["crc32"]:
                    raise rules.damaged(document, number)
                page = Page(number, None, row["text"], row["boxes"], row["digest"] or b"", row["note"])
                pages.append(rows.to_stored(page, row, data))
            return rows.to_binding(rows.need_collection(db, collection)), pages

    def search(self, search: Search) -> list[Match]:
        with self._threads.searching(), self._catalog.reading() as db:
            if search.vectors is None:
                bm25 = self._by_words(db, search, search.k)
                return _matches(db, list(bm25), list(bm25.values()), [None] * len(bm25), search.neighbours)
            from pagelens_gateway.index.local import searching  # Numba is slow to import, and only this needs it

            found = searching.candidates(self._files, db, search)
            fused = None if search.words is None else self._by_words(db, search, max(search.k, fusion.KEYWORD_DEPTH))
            ids, scores, maxsim = searching.rank(found, self._threads, search.k, fused)
            if found.shortlisted:
                self._audit.offer(search)
            return _matches(db, ids.tolist(), scores.tolist(), maxsim.tolist(), search.neighbours)

    def _by_words(self, db: Database, search: Search, limit: int) -> dict[int, float]:
        collection = rows.need_collection(db, search.among.collection)
        words = search.words if collection["fingerprint"] else ()
        return keywords.best(db, collection["id"], words or (), self._condition(db, search.among), limit)

    def _condition(self, db: Database, among: Selection) -> tuple[str, list[Any]]:
        collection = rows.need_collection(db, among.collection)["id"]
        return selections.condition(collection, among, self._audiences.within(db, among.scope))

    def _measure_recall(self, search: Search) -> Generator[None, None, tuple[int, int, float] | None]:
        from pagelens_gateway.index.local import searching

        return searching.measure_recall(self._files, self._threads, search)

    def _set_caution(self, collection: int, caution: int, missing: bool) -> None:
        with self._catalog.writing() as db:
            db.run("UPDATE collections SET caution = ? WHERE id = ?", caution, collection)
        self._upkeep.request(collection if missing else None)


def _matches(
    db: Database, ids: list[int], scores: Sequence[float], maxsim: Sequence[float | None], neighbours: int | None
) -> list[Match]:
    found = db.run(
        f"SELECT d.name, {_NUMBER}, c.text, d.metadata FROM json_each(?) wanted CROSS JOIN contents c ON page = value"
        f" CROSS JOIN documents d ON d.id = page >> {PAGE_BITS} ORDER BY wanted.key",
        json.dumps(ids),
    )
    matches = []
    for page, score, true, (name, number, text, metadata) in zip(ids, scores, maxsim, found, strict=True):
        near = []
        if neighbours is not None:
            sql = f"SELECT {_NUMBER}, text FROM contents WHERE page BETWEEN ? AND ? ORDER BY page"
            near = db.run(sql, page - neighbours, page + neighbours)  # documents' ids lie far further apart
        matches.append(Match(name, number, score, true, text, json.loads(metadata) if metadata != "{}" else {}, near))
    return matches
