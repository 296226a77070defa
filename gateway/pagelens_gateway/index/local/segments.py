"""Append-only files of encoded pages, read through memory maps.

The catalog says how much of a segment is committed. Bytes past that are left from a write that failed, and the
next write goes over them. A file is never truncated, since a reader of the lost range would die of SIGBUS.
"""

import ctypes
import mmap
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pagelens_proto.errors import StorageError

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class Mapping:
    """A read-only map that lasts while it is referred to, even if its file is deleted.

    Python's mmap holds a descriptor open and cannot reach past the end of a file. This can, so a growing
    segment is mapped once, and an append costs searches no page faults on what came before.
    """

    def __init__(self, path: Path, length: int) -> None:
        self.length = length
        with path.open("rb") as file:
            self.address: int = _libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if self.address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        weakref.finalize(self, _libc.munmap, self.address, length).atexit = False


class Segments:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder = folder
        self.capacity = capacity  # a segment is sealed when the next page would take it past this

    def path(self, segment: int) -> Path:
        return self._folder / f"{segment:08d}.vectors"

    def write(self, segment: int, offset: int, pages: Iterable[bytes]) -> set[Path]:
        """Returns what must be synced for it to be durable."""
        with os.fdopen(os.open(path := self.path(segment), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(offset)
            file.write(b"".join(pages))
        return {path} if offset else {path, self._folder}

    def read(self, segment: int, offset: int, length: int) -> bytes:
        """Fewer bytes, if the file has lost them."""
        with suppress(FileNotFoundError), self.path(segment).open("rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)
        return b""

    def map(self, segment: int, committed: int) -> Mapping:
        if not self.whole(segment, committed):
            raise StorageError(f"{self.path(segment).name} is missing or cut short; run `pagelens check`")
        return Mapping(self.path(segment), max(committed, self.capacity))

    def whole(self, segment: int, committed: int) -> bool:
        with suppress(FileNotFoundError):
            return self.path(segment).stat().st_size >= committed
        return False
