"""The open data folder, which the parts of the local store share."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pagelens_gateway.index.local import catalog, rows
from pagelens_gateway.index.local.audiences import Audiences
from pagelens_gateway.index.local.catalog import Catalog, Database, Row, storage_errors
from pagelens_gateway.index.local.commits import Commits
from pagelens_gateway.index.local.segments import Segments
from pagelens_gateway.index.local.shortlist_files import Shortlist
from pagelens_gateway.index.local.table import PageTable, Snapshot
from pagelens_gateway.index.local.transaction import Transaction
from pagelens_proto import disk
from pagelens_proto.errors import SetupError


class Files:
    def __init__(self, folder: Path, segment_bytes: int) -> None:
        self.folder, path = folder, folder / catalog.FILE
        parts = [folder / name for name in ("segments", "originals", "shortlists", "spool")]
        self._segments, self.originals, self.shortlists, self.spool = parts
        # Files that the catalog does not name are deleted, so they must be ours.
        if not (path.exists() and path.stat().st_size) and any(part.exists() for part in parts):
            raise SetupError(f"{folder} has no {path.name}, yet is not new; restore that file, or name an empty folder")
        with storage_errors():
            path.touch(0o600)
            self.catalog = Catalog(path)
            disk.sync(folder)
            shutil.rmtree(self.spool, ignore_errors=True)
            for part in parts:
                part.mkdir(0o700, exist_ok=True)
            disk.sync(folder)
            disk.sync(folder.resolve().parent)
        self.segments, self.audiences = Segments(self._segments, segment_bytes), Audiences()
        self.commits = Commits(self.catalog.write_lock, self.writing)
        self.tables: dict[int, PageTable] = {}  # of the collections that have been searched or trained
        self.open_drafts: set[int] = set()  # the rest are abandoned
        self._holds = 0
        self._unswept: set[Path] = set()

    def table(self, collection: int) -> PageTable | None:
        with self.catalog.write_lock, self.catalog.reading() as db:
            if collection not in self.tables and (row := db.row("SELECT * FROM collections WHERE id = ?", collection)):
                self.tables[collection] = PageTable(db, row, self.segments, Shortlist.open(self.shortlists, collection))
            return self.tables.get(collection)

    def pin(self, db: Database, name: str) -> tuple[Row, Snapshot]:
        """Fix the view of `db`, and take the snapshot of the same epoch."""
        collection = rows.need_collection(db, name)
        table = self.tables.get(collection["id"])
        if table and (snapshot := table.snapshot()).epoch == collection["epoch"]:
            return collection, snapshot
        with self.catalog.write_lock:  # the first search, or a commit fell between the two
            db.run("ROLLBACK; BEGIN")
            collection = rows.need_collection(db, name)
            table = self.table(collection["id"])
            assert table
            return collection, table.snapshot()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A transaction, whose changes then reach the tables that searches read, before any other can begin."""
        with self.catalog.write_lock:
            with self.catalog.writing() as db:
                yield (transaction := Transaction(db))
                transaction.prepare()
            if followed := [change for change in transaction.changes if change.collection in self.tables]:
                with self.following() as db:
                    for change in followed:
                        self.tables[change.collection].advance(db, change)
            if copies := {change.removed["copy"] for change in transaction.changes if change.removed} - {None}:
                self.sweep(self.originals / copy for copy in copies)

    @contextmanager
    def following(self) -> Iterator[Database]:
        """Bring tables up to a commit. If that fails they are dropped, and read from the catalog when next needed."""
        try:
            with self.catalog.reading() as db:
                yield db
        except BaseException:
            self.tables.clear()
            raise

    @contextmanager
    def held(self) -> Iterator[Database]:
        """A view of the catalog, none of whose files is deleted while it lasts."""
        # On a used connection, FTS5's integrity check trusts a stale cache and reports damage that is not there.
        with self.catalog.reading(fresh=True) as db:
            with self.catalog.write_lock:
                self._holds += 1
                db.run("SELECT 1 FROM collections")
            try:
                yield db
            finally:
                with self.catalog.write_lock:
                    self._holds -= 1
                    self.sweep(())

    def sweep(self, paths: Iterable[Path] | None = None) -> None:
        """Of these files, or of all, remove those that the catalog does not name. A hold puts that off."""
        named = {
            self._segments: "SELECT 1 FROM segments WHERE id = ?",
            self.originals: "SELECT 1 FROM documents WHERE copy = ?",
            self.shortlists: "SELECT 1 FROM collections WHERE id = ?",
        }
        with self.catalog.write_lock, self.catalog.reading() as db:
            self._unswept.update((path for part in named for path in part.iterdir()) if paths is None else paths)
            while self._unswept and not self._holds:
                path = self._unswept.pop()
                if path.is_file() and not db.value(named[path.parent], path.name.partition(".")[0]):
                    path.unlink()
