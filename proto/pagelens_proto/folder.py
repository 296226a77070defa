"""The files through which programs on one machine find the gateway of a data folder."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pagelens_proto.errors import SetupError


def default_data() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "pagelens"


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @property
    def address(self) -> Path:
        """Holds the path of the gateway's Unix socket. The socket is elsewhere, since its path must be short."""
        return self.path / "run" / "socket"

    @property
    def log(self) -> Path:
        return self.path / "run" / "gateway.log"

    def announce(self, socket: Path) -> None:
        """With the folder's identity, so that a copy of it does not lead clients to the gateway of the original."""
        self.address.write_text(f"{self._identity()}\n{socket}")

    def socket(self) -> Path | None:
        identity, _, path = (self.address.read_text() if self.address.exists() else "").partition("\n")
        return Path(path) if path and identity == self._identity() else None

    def _identity(self) -> str:
        found = self.address.parent.stat()
        return f"{found.st_dev}:{found.st_ino}"

    def lock_file(self, name: str) -> BinaryIO:
        """Open a file for flock, which the system releases however its holder ends.

        The gateway holds "gateway". Each local client shares "clients", and holds "start" while it starts one.
        """
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / "run").mkdir(mode=0o700, exist_ok=True)
            return (self.path / "run" / f"{name}.lock").open("ab")
        except OSError as error:
            raise SetupError(f"cannot use {self.path} as a data folder: {error.strerror}; name another") from error


def try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
