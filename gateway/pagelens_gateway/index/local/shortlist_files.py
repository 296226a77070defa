"""A collection's shortlist on disk: its centroids, and each page's record of the ones that it has.

Both are made from the vectors, so neither is synced or backed up: whatever fails its checksum is made again.
ID.npz has the centroids, and names the file of records. That is a run of blocks, each of them
    uint32 pages, uint32 bytes of records, uint32 CRC-32 of the rest, 4 bytes unused,
    ENTRY for each page, the records, and zeros up to a multiple of 8 bytes.
"""

import ctypes
import logging
import secrets
import struct
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from pagelens_gateway.index.encoding import Integers
from pagelens_gateway.index.local.segments import Mapping
from pagelens_proto.vectors import Floats

if TYPE_CHECKING:
    from pagelens_gateway.index.codebook import Codebook

log = logging.getLogger("pagelens.index")

_HEADER = struct.Struct("<III4x")
ENTRY = np.dtype([("page", "<i8"), ("begin", "<u4"), ("fit", "<f4")])
# In place of a record's address: the page is too unlike the centroids for its estimate to be trusted.
MISFIT = -1


@dataclass(eq=False)
class Shortlist:
    path: Path  # of the records
    coarse: Floats
    fine: Floats
    trained_pages: int
    least_fit: float = -1
    coded_pages: int = 0
    _size: int = 0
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

    def append(self, ids: Integers, records: Any, begins: Integers, fits: Floats) -> tuple[Integers, Integers]:
        """Takes what Codebook.code gives. Returns the pages' ids and their records' addresses."""
        entries = np.rec.fromarrays([ids, begins, fits], ENTRY)
        body = entries.tobytes() + records.tobytes() + bytes(-records.nbytes % 8)
        with self.path.open("r+b") as file:
            file.seek(start := self._size)
            file.write(_HEADER.pack(len(ids), len(body) - entries.nbytes, zlib.crc32(body)) + body)
        self._size += _HEADER.size + len(body)
        self.coded_pages += len(ids)
        return self._addresses(entries, self._base(self._size) + start)

    def entries(self) -> tuple[Integers, Integers]:
        """As `append` returns, for every block up to the first that is damaged. Appends go on from there."""
        size, start = self.path.stat().st_size, 0
        base, found = self._base(size), [(np.empty(0, np.int64),) * 2]
        data = memoryview((ctypes.c_char * size).from_address(base))
        while start + _HEADER.size <= size:
            pages, length, checksum = _HEADER.unpack_from(data, start)
            end = start + _HEADER.size + pages * ENTRY.itemsize + length
            if not pages or end > size or zlib.crc32(body := data[start + _HEADER.size : end]) != checksum:
                log.warning("%s is damaged from byte %d, and will be made again from there", self.path, start)
                break
            found.append(self._addresses(np.frombuffer(body, ENTRY, pages), base + start))
            start = end
        ids, addresses = map(np.concatenate, zip(*found, strict=True))
        self._size, self.coded_pages = start, len(ids)
        return ids, addresses

    def _addresses(self, entries: Any, block: int) -> tuple[Integers, Integers]:
        addresses = block + _HEADER.size + entries.nbytes + 2 * entries["begin"].astype(np.int64)
        return entries["page"].copy(), np.where(entries["fit"] < self.least_fit, MISFIT, addresses)

    def _base(self, size: int) -> int:
        if not self._mappings or self._mappings[-1].length < size:
            self._mappings.append(Mapping(self.path, 4 * size + 2**24))
        return self._mappings[-1].address
