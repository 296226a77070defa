"""A collection's shortlist on disk: its centroids, each page's record of the ones that it has, and inverted lists.

All are made from the vectors, so none is synced or backed up: whatever fails its checksum is made again.
ID.npz has the centroids, and names the file of records. That is a run of blocks, each of them
    uint32s: the CRC-32 of the rest and of the blocks before, the kind, the first array's length, the bytes to follow;
    two arrays: ENTRY for each page and their records, or the starts and the lists of the next span of pages;
    zeros up to a multiple of 8 bytes.
"""

import ctypes
import logging
import secrets
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.encoding import Integers
from pagelens_gateway.index.local.segments import Mapping
from pagelens_proto.vectors import Floats

if TYPE_CHECKING:
    from pagelens_gateway.index.codebook import Codebook
    from pagelens_gateway.index.estimating import Coded

log = logging.getLogger("pagelens.index")

_HEADER = struct.Struct("<IIII")
_RECORDS, _LISTS = 1, 2
# The pages that share inverted lists. It is part of the format, and makes a search's rows for them fit the L2 cache.
SPAN = 8192
ENTRY = np.dtype([("page", "<i8"), ("begin", "<u4"), ("fit", "<f4")])
# In place of a page's number: the page is too unlike the centroids for its estimate to be trusted.
MISFIT = -1


@dataclass(eq=False)
class Shortlist:
    path: Path  # of the records
    coarse: Floats
    fine: Floats
    trained_pages: int
    least_fit: float = -1
    _size: int = 0
    _checksum: int = 0
    _next: int = 1  # see `Coded` for these three
    _records: Integers = field(default_factory=lambda: np.zeros(1, np.int64))
    _lists: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    _mappings: list[Mapping] = field(default_factory=list)  # all are kept, since snapshots point into them

    @classmethod
    def create(cls, folder: Path, collection: int, codebook: "Codebook", pages: int) -> "Shortlist":
        (path := folder / f"{collection}.{secrets.token_hex(8)}.records").touch(0o600)
        return cls(path, codebook.coarse, codebook.fine, pages)

    @classmethod
    def open(cls, folder: Path, collection: int) -> "Shortlist | None":
        path = folder / f"{collection}.npz"
        try:
            with np.load(path) as saved:
                arrays = saved["coarse"], saved["fine"], int(saved["trained_pages"]), float(saved["least_fit"])
                (records := folder / str(saved["records"])).touch(0o600)
            return cls(records, *arrays)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError) as error:
            log.warning("%s is damaged (%s), and will be made again", path, error)
            return None

    def save(self, collection: int) -> None:
        """The one step in which it replaces the collection's last."""
        folder, numbers = self.path.parent, {"trained_pages": self.trained_pages, "least_fit": self.least_fit}
        saved: dict[str, Any] = {"coarse": self.coarse, "fine": self.fine, "records": self.path.name, **numbers}
        np.savez(partial := folder / f"{collection}.partial.npz", **saved)
        partial.replace(folder / f"{collection}.npz")
        for old in set(folder.glob(f"{collection}.*.records")) - {self.path}:
            old.unlink()

    @cached_property
    def codebook(self) -> "Codebook":
        from pagelens_gateway.index.codebook import Codebook

        return Codebook(self.coarse, self.fine)

    @property
    def coded_pages(self) -> int:
        return self._next - 1

    @property
    def coded(self) -> "Coded":
        """Covers every number given so far."""
        from pagelens_gateway.index.estimating import Coded

        return Coded(self.codebook, self._records, self._lists, SPAN)

    def append(self, ids: Integers, records: Any, begins: Integers, fits: Floats) -> tuple[Integers, Integers]:
        """Takes what Codebook.code gives. Returns the pages' ids and numbers."""
        entries = np.rec.fromarrays([ids, begins, fits], ENTRY)
        return self._number(entries, self._write(_RECORDS, entries, records))

    def invert(self) -> Iterator[None]:
        """Write the lists of each full span that lacks them."""
        from pagelens_gateway.index.kernels.lists import invert

        while (done := len(self._lists) * SPAN) + SPAN <= self.coded_pages:
            starts, lists = invert(self._records[done + 1 : done + 1 + SPAN], len(self.fine))
            self._lists = np.append(self._lists, self._write(_LISTS, starts, lists))
            yield

    def entries(self) -> tuple[Integers, Integers]:
        """As `append` returns, for every block up to the first that is damaged. Appends go on from there."""
        size, start = self.path.stat().st_size, 0
        base, found, lists = self._base(size), [(np.empty(0, np.int64),) * 2], []
        data = memoryview((ctypes.c_char * size).from_address(base))
        self._next, self._checksum = 1, 0
        while start + _HEADER.size <= size:
            checksum, kind, pages, length = _HEADER.unpack_from(data, start)
            body, end = start + _HEADER.size, start + _HEADER.size + length
            if end > size or zlib.crc32(data[start + 4 : end], self._checksum) != checksum:
                log.warning("%s is damaged from byte %d, and will be made again from there", self.path, start)
                break
            if kind == _LISTS:
                lists.append(base + body)
            else:
                found.append(self._number(np.frombuffer(data, ENTRY, pages, body), base + body))
            start, self._checksum = end, checksum
        self._size, self._lists = start, np.array(lists, np.int64)
        ids, numbers = map(np.concatenate, zip(*found, strict=True))
        return ids, numbers

    def _write(self, kind: int, first: NDArray[Any], second: NDArray[Any]) -> int:
        """A block of two arrays. Returns their address."""
        body = b"".join([first.tobytes(), second.data, bytes(-(first.nbytes + second.nbytes) % 8)])
        fields = kind, len(first), len(body)
        checksum = zlib.crc32(body, zlib.crc32(_HEADER.pack(0, *fields)[4:], self._checksum))
        with self.path.open("r+b") as file:
            file.seek(self._size)
            file.write(_HEADER.pack(checksum, *fields) + body)
        self._size, self._checksum = self._size + _HEADER.size + len(body), checksum
        return self._base(self._size) + self._size - len(body)

    def _number(self, entries: Any, address: int) -> tuple[Integers, Integers]:
        numbers = self._next + np.arange(len(entries))
        if numbers[-1] >= len(self._records):  # a copy: searches may be reading this one
            self._records = np.resize(self._records, 2 * numbers[-1])
        self._records[numbers] = address + entries.nbytes + 2 * entries["begin"].astype(np.int64)
        self._next += len(entries)
        return entries["page"].copy(), np.where(entries["fit"] < self.least_fit, MISFIT, numbers)

    def _base(self, size: int) -> int:
        if not self._mappings or self._mappings[-1].length < size:
            self._mappings.append(Mapping(self.path, 4 * size + 2**24))
        return self._mappings[-1].address
