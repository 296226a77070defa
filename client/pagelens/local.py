"""Reaching the gateway of a data folder, and starting one if there is none."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pagelens_proto.errors import SetupError
from pagelens_proto.folder import DataFolder, try_lock

_STARTING_SECONDS = 10


def require_gateway() -> None:
    if find_spec("numba") is None or find_spec("pypdfium2") is None:
        raise SetupError('this needs a gateway: name one with --gateway, or in the checkout run pip install ".[local]"')


class Attachment:
    """While any is open, a gateway that was started for one stays up."""

    def __init__(self, data: Path, model: str) -> None:
        self._folder = DataFolder(data.expanduser().absolute())
        self._process: subprocess.Popen[str] | None = None
        self._lease = self._folder.lock_file("clients")
        try:
            fcntl.flock(self._lease, fcntl.LOCK_SH)  # waits for a gateway that is on its way out
            with self._folder.lock_file("start") as start:
                fcntl.flock(start, fcntl.LOCK_EX)
                self.address = f"unix:{self._find() or self._start(model)}"
        except BaseException:
            self._lease.close()
            raise

    def close(self) -> None:
        """The last client waits for the gateway to close, so that the folder can be moved or copied at once."""
        if self._lease.closed:
            return
        last = try_lock(self._lease)
        self._lease.close()
        if self._process and last:
            with suppress(subprocess.TimeoutExpired):  # a newcomer got in first
                self._process.wait(5)

    def _find(self) -> Path | None:
        deadline = time.monotonic() + _STARTING_SECONDS
        while True:
            with socket.socket(socket.AF_UNIX) as probe:
                if (path := self._folder.socket()) and probe.connect_ex(str(path)) == 0:
                    return path
            with self._folder.lock_file("gateway") as lock:
                if try_lock(lock):
                    return None
            if time.monotonic() > deadline:
                raise SetupError(
                    f"{self._folder.path} is in use by a gateway that cannot be reached from here; "
                    "name its address with --gateway, or stop it"
                )
            time.sleep(0.05)

    def _start(self, model: str) -> Path:
        require_gateway()
        arguments = [
            "--attached",
            "--local-embedder",
            f"--data={self._folder.path}",
            *[f"--model={model}"] * bool(model),
        ]
        ports = ("PAGELENS_HTTP", "PAGELENS_HEALTH")  # a gateway that nobody asked for opens none
        with self._folder.log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pagelens_gateway", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={name: value for name, value in os.environ.items() if name not in ports},
                start_new_session=True,  # Ctrl-C here must not stop it under other clients
            )
        assert self._process.stdout
        with self._process.stdout as output:
            line = output.readline().strip()
        if line != "ready" or (path := self._folder.socket()) is None:
            self._process.wait()
            if path := self._find():  # a `pagelens serve` that was starting at the same moment
                return path
            raise SetupError(line or f"the gateway did not start; see {self._folder.log}")
        return path
