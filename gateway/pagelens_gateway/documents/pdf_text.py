"""The words of a PDF page: its text layer, the values in its form fields, and its comments."""

import ctypes
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from pagelens_gateway.documents.words import Indices, Points, Words, code_points, locate
from pagelens_proto.errors import InvalidInput

_SAMPLED_CHARACTERS = 64
_GARBLED_SHARE = 0.3  # formulas and bullets are often unmapped, on pages that are otherwise fine
_CJK = ((0x3041, 0x3097), (0x30A1, 0x30FB), (0x4E00, 0x9FA6), (0xAC00, 0xD7A4))
_FIELDS_WITH_TEXT = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)

# Called twice a word. With plain addresses, ctypes has no pointers to build and check.
_loose_box = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ctypes.cast(raw.FPDFText_GetLooseCharBox, ctypes.c_void_p).value or 0
)


class TextLayer:
    """Valid until the page is closed."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page, self._layer = page, _upright_layer(page)
        self._codes = _characters(self._layer)
        self._origin = _in_pdf_space(page, 0, 0)
        axes = np.array([_in_pdf_space(page, 1, 0), _in_pdf_space(page, 0, 1)]) - self._origin  # at right angles
        self._axes = axes.T / np.square(axes).sum(axis=1)

    def words(self) -> Words:
        return locate(self._codes, self._corners)

    def garbled(self) -> bool:
        """Whether much of it is in fonts that do not say which character a glyph stands for."""
        sample = _spread(np.flatnonzero(~np.isin(self._codes, (10, 13, 32))))
        unknown = sum(
            code < 0x20
            or 0xE000 <= code < 0xF900  # for private use
            or code == 0xFFFD
            or raw.FPDFText_HasUnicodeMapError(self._layer, index) == 1
            for index, code in zip(sample, self._codes[sample].tolist(), strict=True)
        )
        return bool(unknown > _GARBLED_SHARE * len(sample))

    def check_fonts(self) -> None:
        """PDFium draws nothing, and says nothing, for a CJK font that is neither embedded nor installed."""
        cjk = np.logical_or.reduce([(self._codes >= first) & (self._codes < end) for first, end in _CJK])
        drawn = []
        for index in _spread(np.flatnonzero(cjk)):
            run = raw.FPDFText_GetTextObject(self._layer, index)
            if not run or raw.FPDFTextObj_GetTextRenderMode(run) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                continue
            if raw.FPDFFont_GetIsEmbedded(font := raw.FPDFTextObj_GetFont(run)) == 0:
                drawn.append(bool(raw.FPDFFont_GetGlyphPath(font, int(self._codes[index]), 12)))
        if 2 * sum(drawn) < len(drawn):  # an installed font may lack a rare character
            raise InvalidInput(
                "the PDF does not embed its Chinese, Japanese or Korean font, and the gateway has none to draw it "
                "with; install fonts-noto-cjk there and restart it",
                "UNSUPPORTED",
            )

    def annotations(self) -> Iterator[Words]:
        """Each word has the box of its whole field or comment."""
        for index in range(raw.FPDFPage_GetAnnotCount(self._page)):
            annotation, rectangle = raw.FPDFPage_GetAnnot(self._page, index), raw.FS_RECTF()
            text = _annotation_text(annotation, self._page.formenv)
            raw.FPDFAnnot_GetRect(annotation, rectangle)
            raw.FPDFPage_CloseAnnot(annotation)
            if text:
                yield _all_at(text, self._as_shown(np.frombuffer(rectangle, np.float32).reshape(2, 2)))

    def _corners(self, indices: Indices) -> Points:
        boxes = np.zeros((len(indices), 2, 2), np.float32)
        addresses = range(boxes.ctypes.data, boxes.ctypes.data + boxes.nbytes, boxes.strides[0])
        list(map(_loose_box, repeat(ctypes.addressof(self._layer.raw.contents)), indices.tolist(), addresses))
        return self._as_shown(boxes)

    def _as_shown(self, points: NDArray[np.float32]) -> Points:
        """From PDF space to fractions of the page, after its rotation and crop."""
        shown: Points = (points.reshape(-1, 2) - self._origin) @ self._axes
        return shown.reshape(points.shape)


def _upright_layer(page: pdfium.PdfPage) -> pdfium.PdfTextPage:
    """PDFium orders a line's pieces as the page is shown, which is backwards if the text is then upside down."""
    layer, shown = page.get_textpage(), page.get_rotation()
    turns = Counter(
        -90 * round(raw.FPDFText_GetCharAngle(layer.raw, index) / (math.pi / 2)) % 360
        for index in _spread(np.arange(layer.count_chars()))
        if not raw.FPDFText_IsGenerated(layer.raw, index)
    )
    if turns and (upright := turns.most_common(1)[0][0]) != shown:
        layer.close()
        page.set_rotation(upright)
        layer = page.get_textpage()
        page.set_rotation(shown)
    return layer


def _characters(layer: pdfium.PdfTextPage) -> NDArray[np.uint32]:
    count = layer.count_chars()
    units = np.zeros(2 * count + 1, np.uint16)
    if raw.FPDFText_GetText(layer, 0, count, units.ctypes.data_as(ctypes.POINTER(ctypes.c_ushort))) == count + 1:
        return units[:count].astype(np.uint32)
    # In bulk PDFium leaves some characters out, and then the rest do not line up with their boxes.
    return np.fromiter(map(raw.FPDFText_GetUnicode, repeat(layer.raw), range(count)), np.uint32, count)


def _spread(indices: Indices) -> list[int]:
    return list(indices[:: len(indices) // _SAMPLED_CHARACTERS + 1].tolist())


def _in_pdf_space(page: pdfium.PdfPage, right: int, down: int) -> Points:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDF_DeviceToPage(page, 0, 0, 1, 1, 0, right, down, x, y)
    return np.array([x.value, y.value])


def _all_at(text: str, corners: Points) -> Words:
    return locate(code_points(text), lambda indices: np.broadcast_to(corners, (len(indices), 2, 2)))


def _annotation_text(annotation: Any, form: pdfium.PdfFormEnv | None) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    hidden = raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
    if hidden or kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):  # these repeat other text
        return ""
    if kind != raw.FPDF_ANNOT_WIDGET:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if not form or raw.FPDFAnnot_GetFormFieldType(form, annotation) not in _FIELDS_WITH_TEXT:
        return ""
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), len(buffer))
    return "\n".join(buffer.raw[:-2].decode("utf-16-le", "replace").splitlines())
