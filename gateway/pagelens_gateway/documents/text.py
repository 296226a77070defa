"""Plain text as pages. A form feed ends a page; a long stretch is split where a reader would pause."""

from collections.abc import Iterator
from pathlib import Path

from pagelens_gateway.documents.pages import ReadPage, View
from pagelens_proto.errors import InvalidInput, check_limit

PAGE_CHARACTERS = 6000
TEXT_FILE_BYTES = 64 * 2**20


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


class TextReader:
    def __init__(self, path: Path) -> None:
        check_limit(path.stat().st_size, TEXT_FILE_BYTES, "bytes of text")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            cause = f"the text is not UTF-8 (byte {error.start}), perhaps UTF-16, GB18030 or Windows-1252"
            raise InvalidInput(f"{cause}; save it as UTF-8", "UNREADABLE") from error
        if "\0" in text:
            raise InvalidInput("the file holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8", "UNREADABLE")
        self._pages = list(paginate(text))
        self.pages = len(self._pages)

    def read(self, number: int, view: View) -> ReadPage:
        return ReadPage(number, self._pages[number - 1])

    def close(self) -> None:
        self._pages.clear()
