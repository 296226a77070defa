"""Laying a spreadsheet out so that printing it loses nothing.

As saved, a sheet prints only its print range, cuts text off where the next cell is filled, shows ### for a number
wider than its column, and puts the right half of a row on another page.
"""

from pathlib import Path
from xml.sax import parse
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


class _Rewriter(XMLGenerator):
    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if name in _CHANGES:
            changed = dict(attrs.items()) | _CHANGES[name]
            attrs = AttributesImpl({key: value for key, value in changed.items() if value is not None})
        super().startElement(name, attrs)


def print_everything(source: Path, target: Path) -> None:
    """Both are flat OpenDocument spreadsheets, which are streamed."""
    with source.open("rb") as reading, target.open("w", encoding="utf-8") as writing:
        parse(reading, _Rewriter(writing, "utf-8", short_empty_elements=True))
