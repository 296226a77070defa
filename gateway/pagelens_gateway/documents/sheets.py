"""Laying a spreadsheet out so that printing it loses nothing.

As saved, a sheet prints only its print range, cuts text off where the next cell is filled, shows ### for a number
wider than its column, and puts the right half of a row on another page.
"""

import math
from collections import defaultdict
from io import TextIOBase
from pathlib import Path
from xml.sax import ContentHandler, parse
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

# For each element, the attributes to set, or with None to remove. LibreOffice always writes these prefixes.
_CHANGES: dict[str, dict[str, str | None]] = {
    "table:table": {"table:print-ranges": None, "table:print": None},
    "style:table-cell-properties": {
        "fo:wrap-option": "wrap",
        "style:shrink-to-fit": "true",
        "style:print-content": None,
    },
    "style:table-row-properties": {"style:use-optimal-row-height": "true", "style:row-height": None},
    "style:page-layout-properties": {
        "style:scale-to": None,
        "style:scale-to-pages": None,
        "style:scale-to-X": "1",  # one page across, and as many down as it takes
        "style:scale-to-Y": "0",
        "loext:scale-to-X": None,
        "loext:scale-to-Y": None,
    },
}


_POINTS = {"pt": 1, "pc": 12, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}
_CHARACTER_POINTS, _READABLE_CHARACTERS, _WIDEST_CHARACTERS = 7, 48, 300
_CELLS = ("table:table-cell", "table:covered-table-cell")
_REPEATS = "table:number-columns-repeated"


def print_everything(source: Path, target: Path) -> None:
    """Both are flat OpenDocument spreadsheets, which are streamed."""
    with source.open("rb") as reading:
        parse(reading, survey := _Survey())
    with source.open("rb") as reading, target.open("w", encoding="utf-8") as writing:
        parse(reading, _Rewriter(writing, survey.needs))


class _Survey(ContentHandler):
    """For each sheet and column, the characters that must fit across it, or wrapping would break words in two."""

    def __init__(self) -> None:
        super().__init__()
        self.needs: list[defaultdict[int, int]] = []
        self._columns = range(0)
        self._text: list[str] | None = None

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if name == "table:table":
            self.needs.append(defaultdict(int))
        elif name == "table:table-row":
            self._columns = range(0)
        elif name in _CELLS:
            self._columns = range(self._columns.stop, self._columns.stop + int(attrs.get(_REPEATS, "1")))
            self._text = []
        elif name == "text:p" and self._text:
            self._text.append("\n")

    def characters(self, content: str) -> None:
        if self._text is not None and (content := content.strip("\n")).strip():  # not the file's own indentation
            self._text.append(content)

    def endElement(self, name: str) -> None:
        if name in _CELLS:
            if self._text and self.needs:
                need = _need("".join(self._text))
                for column in self._columns:
                    self.needs[-1][column] = max(self.needs[-1][column], need)
            self._text = None


def _need(text: str) -> int:
    to_read = min(max(map(len, [text[::4], *text.split()])), _READABLE_CHARACTERS)  # prose in about four lines
    # A row is cut off at the foot of its page. A wider sheet is printed smaller, so a page takes more of its lines.
    to_fit = round(1.4 * (math.sqrt(len(text)) + text.count("\n")))
    return min(to_fit, _WIDEST_CHARACTERS) if to_fit > _READABLE_CHARACTERS else to_read


class _Rewriter(XMLGenerator):
    def __init__(self, output: TextIOBase, needs: list[defaultdict[int, int]]) -> None:
        super().__init__(output, "utf-8", short_empty_elements=True)
        self._sheets = iter(needs)
        self._needs: dict[int, int] = {}
        self._widths: dict[str, float] = {}  # in points, by the name of a style
        self._style, self._column = "", 0

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        changed = dict(attrs.items()) | _CHANGES.get(name, {})
        attributes = {key: value for key, value in changed.items() if value is not None}
        if name == "style:style":
            self._style = attributes.get("style:name", "")
        elif name == "style:table-column-properties" and (width := attributes.get("style:column-width")):
            self._widths[self._style] = float(width[:-2]) * _POINTS[width[-2:]]
        elif name == "table:table":
            self._needs, self._column = next(self._sheets), 0
        elif name == "table:table-column":
            attributes = self._widened(attributes)
        super().startElement(name, AttributesImpl(attributes))

    def endElement(self, name: str) -> None:
        if name == "office:automatic-styles":
            for need in range(1, _WIDEST_CHARACTERS + 1):
                self._open("style:style", {"style:name": f"wide{need}", "style:family": "table-column"})
                self._open("style:table-column-properties", {"style:column-width": f"{_points(need)}pt"})
                super().endElement("style:table-column-properties")
                super().endElement("style:style")
        super().endElement(name)

    def _widened(self, run: dict[str, str]) -> dict[str, str]:
        """Writes the columns of a run one by one, up to the last that holds text. Returns the rest of the run."""
        width, end = self._widths.get(run.get("table:style-name", ""), 0), self._column + int(run.get(_REPEATS, "1"))
        last = max(self._needs, default=-1)
        while True:
            need = self._needs.get(self._column, 0)
            count = 1 if self._column <= last else end - self._column
            wider = {"table:style-name": f"wide{need}"} if need and _points(need) > width else {}
            columns, self._column = run | wider | {_REPEATS: str(count)}, self._column + count
            if self._column >= end:
                return columns
            self._open("table:table-column", columns)
            super().endElement("table:table-column")

    def _open(self, name: str, attributes: dict[str, str]) -> None:
        super().startElement(name, AttributesImpl(attributes))


def _points(characters: int) -> int:
    return (characters + 1) * _CHARACTER_POINTS
