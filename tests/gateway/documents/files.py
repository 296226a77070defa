"""Small files made on the spot, and looking at what was read from them."""

from io import BytesIO

import numpy as np
import pypdfium2 as pdfium
from PIL import Image
from reportlab.lib.pagesizes import letter
from reportlab.pdfgen.canvas import Canvas

from pagelens_gateway.documents.pages import View
from pagelens_gateway.documents.words import WORD

TEXT, OCR, VISUAL = View(), View(ocr=True), View(602_112, 28)


def drawn(*pages, **options):
    """A PDF with one page for each function of a canvas."""
    canvas = Canvas(buffer := BytesIO(), **{"pagesize": letter, "invariant": True} | options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def altered(content, rotation=0, crop=None):
    with pdfium.PdfDocument(content) as document:
        document[0].set_rotation(rotation)
        if crop:
            document[0].set_cropbox(*crop)
        document.save(buffer := BytesIO())
    return buffer.getvalue()


def scanned(content, dpi=150):
    with pdfium.PdfDocument(content) as document:
        return document[0].render(dpi / 72).to_pil().convert("RGB")


def picture_of(page):
    return Image.frombytes("RGB", (page.picture.width, page.picture.height), page.picture.rgb)


def boxes_of(page):
    return {page.text[slice(*word["span"])]: word["box"] / 65535 for word in np.frombuffer(page.boxes, WORD)}


def red_box(image):
    """Where the red ink is, as fractions of the image."""
    pixels = np.asarray(image).astype(int)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 80)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / (image.size * 2)


def with_a_red_word(canvas):
    canvas.setFont("Helvetica", 16)
    canvas.drawString(150, 420, "The harbour opens early in the spring")
    canvas.drawString(150, 390, "and the")
    canvas.drawString(294, 390, "leaves at noon")
    canvas.setFillColorRGB(0.8, 0, 0)
    canvas.drawString(212, 390, "lightship")


def by_hand(*objects):
    """A PDF of exactly these objects, numbered from 1, the first being the catalog."""
    content, offsets = b"%PDF-1.7\n", []
    for number, body in enumerate(objects, 1):
        offsets.append(len(content))
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    table = b"".join(b"%010d 00000 n \n" % offset for offset in offsets)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (size, len(content))
    return content + b"xref\n0 %d\n0000000000 65535 f \n" % size + table + trailer


def stream(data, entries=b""):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (entries, len(data), data)


def one_page(contents, resources, *others, catalog=b""):
    """The other objects are numbered from 5."""
    return by_hand(
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog,
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<<%s>>>>" % resources,
        stream(contents),
        *others,
    )
