"""The gateway's hold on its data folder, and the private socket by which the folder's owner reaches it."""

import fcntl
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pagelens_proto.errors import SetupError
from pagelens_proto.folder import DataFolder, try_lock

_LOCK_SECONDS = 2  # a gateway that was just told to stop may still be closing
_PREFIX = "pagelens-"


@contextmanager
def claim(folder: DataFolder) -> Iterator[Path]:
    """Hold the folder, and give a socket's path in a directory that only this user can enter."""
    with folder.lock_file("gateway") as lock:
        deadline = time.monotonic() + _LOCK_SECONDS
        while not try_lock(lock):
            if time.monotonic() > deadline:
                raise SetupError(f"{folder.path} is in use by another gateway; stop that one, or name another --data")
            time.sleep(0.02)
        # A socket's path holds about 100 bytes.
        short = len(tempfile.gettempdir().encode()) < 60
        sockets = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=None if short else "/tmp"))
        try:
            folder.announce(sockets / "gateway")
            yield sockets / "gateway"
        finally:
            folder.address.unlink(missing_ok=True)
            shutil.rmtree(sockets, ignore_errors=True)


def when_clients_leave(folder: DataFolder, stop: Callable[[], object]) -> None:
    """The lock is then kept until the process ends, so a newcomer waits for that, and starts a new gateway."""

    def watch() -> None:
        lock = folder.lock_file("clients")
        fcntl.flock(lock, fcntl.LOCK_EX)
        stop()
        threading.Event().wait()

    threading.Thread(target=watch, name="clients", daemon=True).start()
