"""Checking the data folder against its checksums, and copying it, while it goes on serving."""

import hashlib
import secrets
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import apsw

from pagelens_gateway.index.local import catalog, erasing
from pagelens_gateway.index.local.catalog import PAGE_BITS, Catalog, Database
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.store import MOST_DAMAGE
from pagelens_proto.errors import StorageError
from pagelens_proto.v1.gateway_pb2 import BackupResponse, CheckResponse, Damage

_CHUNK_BYTES = 2**20
_NAMES = "JOIN collections c ON c.id = d.collection WHERE d.name IS NOT NULL"


def check(files: Files) -> CheckResponse:
    with files.held() as db:
        try:
            problems = [problem for (problem,) in db.run("PRAGMA integrity_check(20)") if problem != "ok"]
        except apsw.CorruptError as error:
            problems = [str(error)]
        if problems:  # nothing else can be trusted
            return CheckResponse(damage=[Damage(file=catalog.FILE, problem=problem) for problem in problems])
        ((documents, pages),) = db.run("SELECT total(documents), total(pages) FROM collections")
        damage = list(islice(_damage(files, db), MOST_DAMAGE))
        return CheckResponse(damage=damage, documents=int(documents), pages=int(pages))


def _damage(files: Files, db: Database) -> Iterator[Damage]:
    counted = f"SELECT count(*) FROM pages WHERE id BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1"
    for collection, name in db.run(f"SELECT c.name, d.name FROM documents d {_NAMES} AND d.pages != ({counted})"):
        yield Damage(file=catalog.FILE, problem="pages are missing", collection=collection, document=name)

    for segment, committed in db.run("SELECT id, length FROM segments"):
        whole, broken = files.segments.whole(segment, committed), set()
        for page, offset, length, crc32 in db.run(
            "SELECT id, offset, length, crc32 FROM pages WHERE segment = ? ORDER BY offset", segment
        ):
            if not whole or zlib.crc32(files.segments.read(segment, offset, length)) != crc32:
                broken.add(page >> PAGE_BITS)
        problem = "vectors do not match their checksum" if whole else "the file is missing or cut short"
        for document in sorted(broken):
            yield from _named(files, db, files.segments.path(segment), problem, "d.id = ?", document)

    for (copy,) in db.run("SELECT DISTINCT copy FROM documents WHERE copy IS NOT NULL"):
        if _digest(path := files.originals / copy) != copy:
            yield from _named(files, db, path, "the copy is missing or does not match its checksum", "d.copy = ?", copy)


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _named(files: Files, db: Database, path: Path, problem: str, condition: str, value: object) -> Iterator[Damage]:
    for collection, name in db.run(f"SELECT c.name, d.name FROM documents d {_NAMES} AND {condition}", value):
        yield Damage(file=str(path.relative_to(files.folder)), problem=problem, collection=collection, document=name)


def backup(files: Files) -> Generator[BackupResponse]:
    """Shortlists are left out: they are made again from the vectors."""
    copy = files.spool / secrets.token_hex(16)
    try:
        with files.held() as db:
            with closing(apsw.Connection(str(copy))) as target:
                target.pragma("synchronous", "OFF")  # it is only on its way to the caller
                # Within the open transaction, so the copy is of the view whose files are held.
                with target.backup("main", db, "main") as copying:
                    copying.step()
            with closing(Catalog(copy)) as copied:  # what was deleted before the backup must not be in it
                deque(erasing.erase(copied), 0)
            sizes = {files.segments.path(one): length for one, length in db.run("SELECT id, length FROM segments")}
            for (name,) in db.run("SELECT DISTINCT copy FROM documents WHERE copy IS NOT NULL"):
                sizes[files.originals / name] = (files.originals / name).stat().st_size
            sizes[copy] = copy.stat().st_size
            total = sum(sizes.values())
            for path, size in sizes.items():
                name = catalog.FILE if path == copy else path.relative_to(files.folder).as_posix()
                with path.open("rb") as file:
                    for done in range(0, size or 1, _CHUNK_BYTES):
                        if len(chunk := file.read(wanted := min(_CHUNK_BYTES, size - done))) < wanted:
                            raise StorageError(f"{name} is cut short; run `pagelens check`")
                        yield BackupResponse(file=name, chunk=chunk, total_bytes=total)
    finally:
        copy.unlink(missing_ok=True)
