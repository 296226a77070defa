"""Plain text as pages. A form feed ends a page; a long stretch is split where a reader would pause."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from pagelens_gateway.documents.pages import ReadPage, View
from pagelens_proto.errors import InvalidInput, check_limit

PAGE_CHARACTERS = 6000
TEXT_FILE_BYTES = 64 * 2**20
# UTF-32 first, since one of its marks begins with one of UTF-16's.
_MARKS = {"UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


def paginate(text: str) -> Iterator[str]:
    for sheet in text.rstrip().split("\f"):
        start = 0
        while len(sheet) - start > PAGE_CHARACTERS:
            earliest, latest = start + PAGE_CHARACTERS // 2, start + PAGE_CHARACTERS
            pauses = ((sheet.rfind(mark, earliest, latest), mark) for mark in ("\n\n", "\n", ". ", "。", " "))
            end = next((at + len(mark) for at, mark in pauses if at >= 0), latest)
            yield sheet[start:end]
            start = end
        yield sheet[start:]


def _decoded(path: Path) -> str:
    """Only a byte-order mark says that a file is not UTF-8. A guess would index the wrong characters unnoticed."""
    with path.open("rb") as file:
        head = file.read(4)
    marked = next((name for name, marks in _MARKS.items() if head.startswith(marks)), None)
    try:
        text = path.read_text(marked or "utf-8-sig")
    except UnicodeDecodeError as error:
        cause = f"damaged {marked}" if marked else "not UTF-8, but perhaps GB18030, Windows-1252 or unmarked UTF-16"
        raise InvalidInput(f"the text is {cause} (byte {error.start}); save it as UTF-8", "UNREADABLE") from error
    if "\0" in text:
        raise InvalidInput("it holds NUL bytes, so it is unmarked UTF-16 or not text; save it as UTF-8", "UNREADABLE")
    return text


class TextReader:
    def __init__(self, path: Path) -> None:
        check_limit(path.stat().st_size, TEXT_FILE_BYTES, "bytes of text")
        self._pages = list(paginate(_decoded(path)))
        self.pages = len(self._pages)

    def read(self, number: int, view: View) -> ReadPage:
        return ReadPage(number, self._pages[number - 1])

    def close(self) -> None:
        self._pages.clear()
