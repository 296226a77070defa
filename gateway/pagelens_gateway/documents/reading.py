"""What a worker process does: tell a file's format, and read its pages."""

import os
import resource
import sys
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path

from pagelens_gateway.documents.image import ImageReader
from pagelens_gateway.documents.pages import Reader, ReadPage, Source, View
from pagelens_gateway.documents.pdf import PdfReader, decrypt
from pagelens_gateway.documents.text import TextReader
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, PagelensError, StorageError, check_limit
from pagelens_proto.formats import FORMATS, SUPPORTED, extension

MEMORY_BYTES = 6 * 2**30
_READERS: dict[str, type[PdfReader | ImageReader | TextReader]] = {
    "pdf": PdfReader,
    "image": ImageReader,
    "text": TextReader,
}
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"GIF87a", b"GIF89a")
# PDFium keeps what it has parsed until the file is closed, so a long one is opened afresh this often.
_REOPEN_PAGES = 256


def inspect(path: Path, filename: str, password: str) -> Source:
    kind = _format_of(path, filename)
    if kind == "pdf":
        decrypt(path, password)
    pages = _reader(path, kind, 0).pages
    check_limit(pages, limits.DOCUMENT_PAGES, "pages")
    return Source(path, kind, pages)


def read(source: Source, numbers: range, view: View) -> list[ReadPage]:
    reader = _reader(source.path, source.format, numbers.start // _REOPEN_PAGES if source.format == "pdf" else 0)
    return [reader.read(number, view) for number in numbers]


@lru_cache(maxsize=4)
def _reader(path: Path, kind: str, stretch: int) -> Reader:
    return _READERS[kind](path)


def _format_of(path: Path, filename: str) -> str:
    """By content where that tells, since files are often misnamed."""
    with path.open("rb") as file:
        head = file.read(1024)
    named = FORMATS.get(extension(filename)) if extension(filename) else "text"
    if head.startswith(_IMAGE_SIGNATURES) or (head.startswith(b"RIFF") and head[8:12] == b"WEBP"):
        return "image"
    if head.startswith(b"%PDF-") or (named is None and b"%PDF-" in head):
        return "pdf"
    if named is None:
        raise InvalidInput(f"{extension(filename)} files are not supported; convert it to {SUPPORTED}", "UNSUPPORTED")
    if not head and named != "text":
        raise InvalidInput("the file is empty; copy or export it again", "UNREADABLE")
    return named


def serve(connection: Connection) -> None:
    """Answer (function name, arguments) until the gateway has gone."""
    os.nice(10)  # searches first
    if sys.platform == "linux":
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES if hard < 0 else min(hard, MEMORY_BYTES), hard))
    while True:
        if not connection.poll(1):
            _reader.cache_clear()  # idle: let go of files that may since have been deleted
        try:
            name, arguments = connection.recv()
            connection.send(_answer(name, arguments))
        except (EOFError, ConnectionError):
            return


def _answer(name: str, arguments: tuple[object, ...]) -> object:
    try:
        return globals()[name](*arguments)
    except PagelensError as error:
        return error
    except MemoryError:
        return InvalidInput(f"reading it takes over {MEMORY_BYTES // 2**30} GiB; scale it down", "TOO_LARGE")
    except OSError as error:
        return StorageError(f"the gateway cannot read its copy of the file ({error}); check its disk")


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
