"""PDF pages, through PDFium."""

import ctypes
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from pagelens_gateway.documents.pages import Picture, ReadPage, View
from pagelens_gateway.documents.words import pack_words
from pagelens_proto.errors import InvalidInput

# PDFium marks a hyphen that ends a line with U+0002, and joins the lines.
_IGNORED = r"\x00-\x08\x0e-\x1f\ufffe\uffff"
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # in Chinese and Japanese, each character is its own word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}{_IGNORED}]+")
_NOT_TEXT = re.compile(rf"[{_IGNORED}\r]")


def _open(path: Path, password: str = "") -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(path, password or None)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            advice = "the password is wrong; check it" if password else "give its password with --password"
            raise InvalidInput(f"the PDF is encrypted: {advice}", "PASSWORD") from error
        if error.err_code == raw.FPDF_ERR_SECURITY:
            raise InvalidInput(
                "the PDF is locked by DRM or a certificate; export an open copy", "UNSUPPORTED"
            ) from error
        raise InvalidInput(f"the PDF is damaged or has no pages ({error}); export it again", "UNREADABLE") from error


def decrypt(path: Path, password: str) -> None:
    """Replace a file that needs a password with one that does not."""
    try:
        _open(path).close()  # the password may be meant for another file of the folder
    except InvalidInput as error:
        if error.reason != "PASSWORD" or not password:
            raise
        with closing(_open(path, password)) as document:
            document.save(plain := path.with_suffix(".plain"), flags=raw.FPDF_REMOVE_SECURITY)
        plain.replace(path)


class PdfReader:
    def __init__(self, path: Path) -> None:
        self._document = _open(path)
        self._document.init_forms()
        self.pages = len(self._document)

    def read(self, number: int, view: View) -> ReadPage:
        try:
            with closing(self._document[number - 1]) as page:
                text, boxes = _words(page)
                return ReadPage(number, text, boxes, _draw(page, view) if view.max_pixels else None)
        except pdfium.PdfiumError:
            return ReadPage(number)  # reported as empty; the pages after it keep their numbers


def _draw(page: pdfium.PdfPage, view: View) -> Picture | None:
    """Straight at the model's size, so that nothing is resampled. None if the page is blank."""
    width, height = view.fit(*page.get_size())
    bitmap = pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, rev_byteorder=True)
    ctypes.memset(bitmap.buffer, 255, len(bitmap.buffer))
    place = (bitmap, page, 0, 0, width, height, 0, raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER)
    raw.FPDF_RenderPageBitmap(*place)
    if page.formenv:
        raw.FPDF_FFLDraw(page.formenv, *place)
    rgb = bytes(bitmap.buffer)
    return None if np.frombuffer(rgb, np.uint8).min() == 255 else Picture(width, height, rgb)


def _words(page: pdfium.PdfPage) -> tuple[str, bytes]:
    with closing(page.get_textpage()) as layer:
        handle, box = layer.raw, raw.FS_RECTF()
        # One by one, because the text that PDFium gives in bulk leaves characters out, and so does not line up.
        characters = "".join(
            [chr(min(raw.FPDFText_GetUnicode(handle, i), 0x10FFFF)) for i in range(layer.count_chars())]
        )
        parts: list[str] = []
        spans, edges, length, position = [], [], 0, 0
        for match in _WORD.finditer(characters):
            start, end = match.span()
            gap, word = characters[position:start], match[0]
            if gap != " ":
                gap = _NOT_TEXT.sub("", gap)
            if not word.isascii():  # beyond U+FFFF, a character comes as two halves
                word = word.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            parts += (gap, word)
            length, position = length + len(gap) + len(word), end
            spans.append((length - len(word), length))
            for index in (start, end - 1):
                raw.FPDFText_GetLooseCharBox(handle, index, box)
                edges.append(bytes(box))
    points = np.frombuffer(b"".join(edges), np.float32).reshape(-1, 4, 2)
    corners = np.stack([points.min(axis=1), points.max(axis=1)], axis=1)
    return "".join(parts), pack_words(spans, _as_shown(page, corners))


def _as_shown(page: pdfium.PdfPage, points: NDArray[np.float32]) -> NDArray[np.float64]:
    """From PDF space to fractions of the page, after its rotation and crop."""

    def in_pdf(right: int, down: int) -> NDArray[np.float64]:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, 1, 1, 0, right, down, x, y)
        return np.array([x.value, y.value])

    origin = in_pdf(0, 0)
    axes = np.array([in_pdf(1, 0) - origin, in_pdf(0, 1) - origin])  # at right angles
    shown: NDArray[np.float64] = (points - origin) @ axes.T / np.square(axes).sum(axis=1)
    return shown
