"""Copies of files, fetched from the bucket to be drawn from. Each is kept briefly, for its other pages."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pagelens_gateway.index.remote.bucket import Bucket
from pagelens_gateway.index.store import Original
from pagelens_proto.errors import StorageError

KEPT_BYTES, KEPT_SECONDS = 2**30, 60  # of those that nobody holds


@dataclass
class _Copy:
    holders: int = 0
    size: int = 0
    used: float = 0
    fetching: threading.Lock = field(default_factory=threading.Lock)


class Copies:
    def __init__(self, bucket: Bucket, folder: Path) -> None:
        self._bucket, self.folder = bucket, folder
        self._copies: dict[Path, _Copy] = {}
        self._lock = threading.Lock()

    @contextmanager
    def holding(self, original: Original) -> Iterator[None]:
        with self._lock:
            copy = self._copies.setdefault(original.copy, _Copy())
            copy.holders += 1
        try:
            with copy.fetching:
                if not original.copy.exists():
                    self.trim()
                    copy.size = self._fetch(original)
            yield
        finally:
            with self._lock:
                copy.holders, copy.used = copy.holders - 1, time.monotonic()

    def trim(self, seconds: float = KEPT_SECONDS) -> None:
        with self._lock:
            size, oldest = 0, time.monotonic() - seconds
            for path, copy in sorted(self._copies.items(), key=lambda item: -item[1].used):
                if not copy.holders and ((size := size + copy.size) > KEPT_BYTES or copy.used < oldest):
                    path.unlink(missing_ok=True)
                    del self._copies[path]

    def _fetch(self, original: Original) -> int:
        partial = original.copy.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                digest = self._bucket.read(original.key, file)
            if digest is None:
                return 0
            if digest != original.copy.name:
                raise StorageError(f"{self._bucket.url(original.key)} is damaged; run `pagelens check`")
            return partial.replace(original.copy).stat().st_size
        except OSError as error:
            raise StorageError(f"the gateway cannot keep a copy ({error.strerror}); check its free space") from error
        finally:
            partial.unlink(missing_ok=True)
