"""Writing a gateway's backup to a new folder, which appears only when it is whole and on disk."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from pagelens.connection import Connection
from pagelens.runtime import Runtime
from pagelens_proto.disk import sync
from pagelens_proto.errors import InvalidInput, PagelensError, StorageError
from pagelens_proto.v1 import gateway_pb2 as pb


async def back_up(runtime: Runtime, connection: Connection, folder: Path, progress: Callable[[int, int], None]) -> int:
    """Returns its size in bytes."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InvalidInput(f"{folder} exists already; name a new or empty folder")
    partial, written = None, 0

    def restart() -> None:
        nonlocal partial, written
        if partial:
            shutil.rmtree(partial)
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial, written = Path(tempfile.mkdtemp(".partial", f"{folder.name}.", folder.parent)), 0

    def keep(reply: pb.BackupResponse) -> None:
        nonlocal written
        assert partial
        if not (path := (partial / reply.file).resolve()).is_relative_to(partial):
            raise PagelensError(f"the gateway sent a file outside the backup: {reply.file!r}")
        path.parent.mkdir(0o700, exist_ok=True)
        with path.open("ab") as file:
            written += file.write(reply.chunk)
        progress(written, reply.total_bytes)

    def finish() -> None:
        assert partial
        for path in (*partial.rglob("*"), partial):
            sync(path)
        partial.replace(folder)
        sync(folder.parent)

    try:
        await connection.replies("Backup", pb.BackupRequest(), keep, restart)
        await runtime.offload(finish)
    except OSError as error:
        raise StorageError(f"cannot write {folder}: {error.strerror}; check the path and its free space") from error
    finally:
        if partial:
            shutil.rmtree(partial, ignore_errors=True)
    return written
