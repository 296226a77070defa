"""Sending files and vectors to the gateway, a piece at a time."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BufferedReader, BytesIO
from pathlib import Path

from numpy.typing import ArrayLike

from pagelens.connection import Connection
from pagelens.files import unreadable
from pagelens.results import Indexed, Progress, to_document
from pagelens.runtime import Runtime
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import pack

_CHUNK_BYTES = 2**20


def _opened(content: Path | bytes) -> BufferedReader | BytesIO:
    return content.open("rb") if isinstance(content, Path) else BytesIO(content)


def measure(content: Path | bytes, header: gateway_pb2.UploadHeader) -> None:
    """Fill in the header's size and digest."""
    try:
        with _opened(content) as file:
            header.size = file.seek(0, 2)
            check_limit(header.size, limits.FILE_BYTES, "bytes in a file")
            file.seek(0)
            digest = hashlib.sha256()
            while chunk := file.read(min(header.size + 1, _CHUNK_BYTES)):
                digest.update(chunk)
            header.sha256 = digest.hexdigest()
    except OSError as error:
        raise unreadable(error) from error


async def send_file(
    runtime: Runtime,
    connection: Connection,
    content: Path | bytes,
    header: gateway_pb2.UploadHeader,
    timeout: float | None,
    on_pages: Callable[[int, int], None] = lambda done, pages: None,
) -> Indexed:
    def requests() -> Iterator[gateway_pb2.UploadRequest]:
        yield gateway_pb2.UploadRequest(header=header)
        with _opened(content) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield gateway_pb2.UploadRequest(chunk=chunk)

    last = gateway_pb2.UploadResponse()

    def on_reply(reply: gateway_pb2.UploadResponse) -> None:
        last.CopyFrom(reply)
        on_pages(reply.pages_embedded, reply.pages)

    if not header.sha256:
        await runtime.offload(lambda: measure(content, header))
    try:
        await connection.stream("Upload", requests, timeout, on_reply)
    except OSError as error:
        raise unreadable(error) from error
    return Indexed(**vars(to_document(last.done)), unchanged=last.unchanged, pages_reused=last.pages_reused)


def vector_requests(target: gateway_pb2.Target, pages: Sequence[ArrayLike]) -> Iterator[gateway_pb2.PutVectorsRequest]:
    request, size = gateway_pb2.PutVectorsRequest(header={"target": target, "pages": len(pages)}), 0
    for number, page in enumerate(pages, 1):
        if size >= 2 * _CHUNK_BYTES:
            yield request
            request, size = gateway_pb2.PutVectorsRequest(), 0
        try:
            pack(page, packed := request.pages.add())
        except InvalidInput as error:
            raise InvalidInput(f"page {number}: {error}; pass a list with one such array for each page") from error
        size += 4 * packed.rows * packed.width
    yield request


class Tally:
    """Progress over many files. Those not yet opened are taken to have as many pages a byte as the rest."""

    def __init__(self, sizes: Mapping[Path, int], report: Callable[[Progress], None] | None) -> None:
        self._sizes, self._report = sizes, report
        self._unopened_bytes, self._opened_bytes = sum(sizes.values()), 0
        self._open: dict[Path, tuple[int, int]] = {}
        self._files_done = self._pages_done = self._pages = 0
        self._lock = threading.Lock()

    def update(self, path: Path, done: int, pages: int, finished: bool = False) -> None:
        if not self._report or not (pages or finished):
            return
        with self._lock:
            if path not in self._open:
                self._unopened_bytes -= self._sizes[path]
                self._opened_bytes += self._sizes[path] if pages else 0
            was_done, was_pages = self._open.pop(path, (0, 0))
            if not finished:
                self._open[path] = done, pages
            self._files_done += finished
            self._pages_done += done - was_done
            self._pages += pages - was_pages
            unopened = len(self._sizes) - self._files_done - len(self._open)
            guess = max(unopened, self._unopened_bytes * self._pages // (self._opened_bytes or 1))
            self._report(Progress(self._files_done, len(self._sizes), self._pages_done, self._pages + guess))
