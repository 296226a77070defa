"""PDF pages, through PDFium."""

import ctypes
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from pagelens_gateway.documents import ocr
from pagelens_gateway.documents.pages import Picture, ReadPage, View
from pagelens_gateway.documents.pdf_text import TextLayer
from pagelens_gateway.documents.words import join
from pagelens_proto.errors import InvalidInput

# PDFium keeps what it has parsed until the file is closed, so a long one is opened afresh now and then. Opening takes
# time in proportion to the length, so the number of times is bounded too.
_REOPEN_PAGES, _REOPENINGS = 256, 64
_DAMAGED = "the page is damaged and was left empty; export the PDF again"
_NOT_DRAWN = "its picture is blank, damaged or too large to draw; if the page should show something, export it again"
_GARBLED = "its fonts do not say which characters they draw, so its text may be wrong; turn OCR on"
_XFA = "it is a dynamic XFA form, and only its fallback page can be read; print it to a new PDF"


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


def decrypted(path: Path, password: str, folder: Path) -> Path:
    """A copy in `folder` that needs no password, or the file itself if it needs none."""
    try:
        _open(path).close()  # the password may be meant for another file of the folder
    except InvalidInput as error:
        if error.reason != "PASSWORD" or not password:
            raise
        with closing(_open(path, password)) as document:
            document.save(path := folder / "plain.pdf", flags=raw.FPDF_REMOVE_SECURITY)
    return path


class PdfReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._load()
        self.pages = len(self._document)

    def read(self, number: int, view: View) -> ReadPage:
        if self._reads >= max(_REOPEN_PAGES, self.pages // _REOPENINGS):
            self.close()
            self._load()
        self._reads += 1
        with suppress(pdfium.PdfiumError), closing(self._document[number - 1]) as page:
            if min(page.get_size()) > 0:  # a crop box that lies off the page leaves nothing
                return self._read(page, number, view)
        return ReadPage(number, note=_DAMAGED)  # the pages after it keep their numbers

    def close(self) -> None:
        self._document.close()

    def _load(self) -> None:
        self._document, self._reads = _open(self._path), 0
        self._note = _XFA if self._document.get_formtype() == raw.FORMTYPE_XFA_FULL else ""
        self._document.init_forms()
        if self._document.formenv:
            raw.FPDF_RemoveFormFieldHighlight(self._document.formenv)

    def _read(self, page: pdfium.PdfPage, number: int, view: View) -> ReadPage:
        layer, note, picture = TextLayer(page), self._note, None
        typeset, garbled = layer.words(), layer.garbled()
        annotations = join(layer.annotations())
        words = join([typeset, annotations])
        if view.max_pixels:
            layer.check_fonts()
            width, height = view.fit(*page.get_size())  # straight at the model's size, so that nothing is resampled
            if (pixels := _draw(page, width, height)).min() < 255:
                picture = Picture(width, height, pixels.tobytes())
        if view.ocr and (garbled or _draws_more_than_text(page)):
            known = annotations if garbled else words
            seen, remark = ocr.read(partial(_draw, page), page.get_size(), known)
            words, note = join([known, seen]), note or remark
        elif garbled and not view.max_pixels:
            note = note or _GARBLED
        nothing_seen = not picture if view.max_pixels else view.ocr and not words.text
        if nothing_seen and _hides_a_picture(page):
            note = _NOT_DRAWN
        return ReadPage(number, words.text, words.packed(), picture, note)


def _draw(page: pdfium.PdfPage, width: int, height: int) -> NDArray[np.uint8]:
    bitmap = pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, rev_byteorder=True)
    ctypes.memset(bitmap.buffer, 255, len(bitmap.buffer))
    place = (bitmap, page, 0, 0, width, height, 0, raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER)
    raw.FPDF_RenderPageBitmap(*place)
    if page.formenv:
        raw.FPDF_FFLDraw(page.formenv, *place)
    return np.frombuffer(bitmap.buffer, np.uint8).reshape(height, width, 3)


def _draws_more_than_text(page: pdfium.PdfPage) -> bool:
    objects = map(partial(raw.FPDFPage_GetObject, page.raw), range(raw.FPDFPage_CountObjects(page)))
    kinds = map(raw.FPDFPageObj_GetType, objects)
    return any(kind != raw.FPDF_PAGEOBJ_TEXT for kind in kinds) or bool(raw.FPDFPage_GetAnnotCount(page))


def _hides_a_picture(page: pdfium.PdfPage) -> bool:
    """PDFium skips an image that it cannot decode, and reports success."""
    return any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])) and bool(_draw(page, 256, 256).min() == 255)
