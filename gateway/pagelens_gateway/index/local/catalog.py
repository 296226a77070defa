"""The SQLite database whose commits are the store's only commit point."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw
import numpy as np

from pagelens_gateway.index.encoding import Integers
from pagelens_gateway.index.local.locks import FairLock
from pagelens_proto.errors import SetupError, StorageError

FORMAT = 1
FILE = "catalog.sqlite"
# A page's id is its document's, shifted by this, plus its number. So ids sort by document and then by page.
PAGE_BITS = 20
_BUSY_MS = 30_000
# Each holds two files open, and up to 2 MB of cache.
_IDLE_READERS = 16
# SQLite starts its log again only at a moment with no reader, which steady searches may never leave.
_LOG_BYTES = 64 * 2**20
_INSERTED_ROWS = 64

Row = dict[str, Any]
_DISK_ERRORS = (
    apsw.IOError,
    apsw.FullError,
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.CantOpenError,
    apsw.ReadOnlyError,
    apsw.PermissionsError,
    apsw.ProtocolError,
    apsw.BusyError,  # another program has the catalog locked
)


def page_ids(document: int) -> tuple[int, int]:
    """The first and last that a document can have."""
    return document << PAGE_BITS, (document + 1 << PAGE_BITS) - 1


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, *_DISK_ERRORS) as error:
        raise StorageError(f"the gateway's storage failed ({error}); check its disk and its free space") from error


class Database(apsw.Connection):
    """`run` gives tuples, and `rows` dictionaries. Each finishes its statement, which SQLite does only when read."""

    def run(self, sql: str, *values: Any) -> list[Any]:
        return self.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        return next((row[0] for row in self.run(sql, *values)), None)

    def rows(self, sql: str, *values: Any) -> list[Row]:
        cursor, found, names = self.execute(sql, values), [], None
        for row in cursor:
            names = names or [name for name, _ in cursor.get_description()]
            found.append(dict(zip(names, row, strict=True)))
        return found

    def integers(self, sql: str, *values: Any) -> Integers:
        """A query's column `n`, which may hold several with commas. Read as one string, since rows are slow."""
        return np.fromstring(self.value(f"SELECT group_concat(n) FROM ({sql})", *values) or "", np.int64, sep=",")

    def row(self, sql: str, *values: Any) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Many to a statement, since each statement gives up the GIL and must then wait for it."""
        for first in range(0, len(rows), _INSERTED_ROWS):
            some = rows[first : first + _INSERTED_ROWS]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            self.run(f"INSERT INTO {table} VALUES {marks}", *(value for row in some for value in row))

    def end(self) -> None:
        if self.in_transaction:
            self.execute("ROLLBACK")


class Catalog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[Database] = []
        # Held across a commit and whatever must follow it before the next one.
        self.write_lock = FairLock()
        self.log_has_deleted_text = True  # or may have, after a crash
        self._writer = self._connect()
        if (found := self._writer.value("PRAGMA user_version")) > FORMAT:
            self.close()
            raise SetupError(f"{path.parent} has format {found}, and this version reads {FORMAT}; upgrade pagelens")
        if self._writer.value("PRAGMA journal_mode = WAL") != "wal":  # SQLite's way to refuse
            self.close()
            raise SetupError(f"SQLite cannot keep its log in {path.parent}; put the data folder on a local disk")
        for setting in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON"):
            self._writer.run(f"PRAGMA {setting}")
        if found == 0:
            with self.writing() as db:
                db.run(Path(__file__).with_name("schema.sql").read_text())

    def _connect(self) -> Database:
        connection = Database(str(self._path))
        connection.set_busy_timeout(_BUSY_MS)
        return connection

    @contextmanager
    def reading(self, fresh: bool = False) -> Iterator[Database]:
        """One consistent view, fixed by the first statement. It never waits for the writer."""
        with storage_errors():
            try:
                db = self._connect() if fresh else self._idle.pop()
            except IndexError:
                db = self._connect()
            db.execute("BEGIN")
            try:
                yield db
            finally:
                db.end()
                if fresh or len(self._idle) >= _IDLE_READERS:
                    db.close()
                else:
                    self._idle.append(db)

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """One transaction, durable on a clean exit and undone on any other."""
        with self.write_lock, storage_errors():
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                self._writer.end()

    def tidy_log(self) -> bool:
        """Empty the write-ahead log if it has deleted text or has grown long. False if a long reader puts that off."""
        with self.write_lock, storage_errors():
            if self.log_has_deleted_text or Path(self._writer.filename_wal).stat().st_size > _LOG_BYTES:
                self._writer.set_busy_timeout(50)
                try:
                    self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                except apsw.BusyError:
                    return False
                finally:
                    self._writer.set_busy_timeout(_BUSY_MS)
                self.log_has_deleted_text = False
        return True

    def close(self) -> None:
        with self.write_lock:
            for connection in (*self._idle, self._writer):
                connection.close()
