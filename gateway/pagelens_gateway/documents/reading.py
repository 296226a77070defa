"""What a worker does: tell a file's format, and read its pages. A format's libraries load when it is first met."""

import shutil
import tempfile
import time
from pathlib import Path

from pagelens_gateway.documents.pages import Reader, ReadPage, Source, View
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, NotFound, check_limit
from pagelens_proto.formats import FORMATS, SUPPORTED, extension

_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"GIF87a", b"GIF89a")
_TURN_SECONDS = 0.25
_OPEN_FILES = 4
_readers: dict[tuple[object, ...], Reader] = {}  # the one used last is last


def inspect(path: Path, filename: str, password: str) -> Source:
    """Leaves at `path` a copy that can be read with no password and no LibreOffice."""
    kind = _format_of(path, filename)
    if kind not in ("image", "text"):
        with tempfile.TemporaryDirectory() as folder:
            if (copy := _as_pdf(path, kind, extension(filename), password, Path(folder))) != path:
                # In place: if the upload has been abandoned and its file removed, none must appear again.
                with copy.open("rb") as new, path.open("r+b") as old:
                    shutil.copyfileobj(new, old)
                    old.truncate()
        kind = "pdf"
    pages = _reader(path, kind).pages
    check_limit(pages, limits.DOCUMENT_PAGES, "pages")
    return Source(path, kind, pages)


def read(source: Source, numbers: range, view: View) -> list[ReadPage]:
    """The first of these pages, and as many more as fit in one turn."""
    reader, pages = _reader(source.path, source.format), []
    end = time.monotonic() + _TURN_SECONDS
    for number in numbers:
        if not 1 <= number <= reader.pages:
            raise NotFound(f"there is no page {number}; ask for one from 1 to {reader.pages}")
        pages.append(reader.read(number, view))
        if time.monotonic() > end:
            break
    return pages


def close_files(keep: int = 0) -> None:
    while len(_readers) > keep:
        _readers.pop(next(iter(_readers))).close()


def _as_pdf(path: Path, kind: str, suffix: str, password: str, folder: Path) -> Path:
    if kind == "pdf":
        from pagelens_gateway.documents.pdf import decrypted

        return decrypted(path, password, folder)
    from pagelens_gateway.documents.office import converted

    return converted(path, suffix, folder, spreadsheet=kind == "spreadsheet")


def _reader(path: Path, kind: str) -> Reader:
    status = path.stat()
    key = (path, kind, status.st_ino, status.st_size, status.st_mtime_ns)  # a path may come to hold another file
    _readers[key] = reader = _readers.pop(key, None) or _open(path, kind)
    close_files(keep=_OPEN_FILES)
    return reader


def _open(path: Path, kind: str) -> Reader:
    if kind == "pdf":
        from pagelens_gateway.documents.pdf import PdfReader

        return PdfReader(path)
    if kind == "image":
        from pagelens_gateway.documents.image import ImageReader

        return ImageReader(path)
    from pagelens_gateway.documents.text import TextReader

    return TextReader(path)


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
