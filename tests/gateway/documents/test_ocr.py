from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader

from pagelens_gateway.documents import ocr
from pagelens_gateway.documents.ocr import lines
from pagelens_gateway.documents.words import Words
from tests.gateway.documents.files import (
    OCR,
    TEXT,
    VISUAL,
    altered,
    boxes_of,
    drawn,
    one_page,
    picture_of,
    red_box,
    scanned,
    stream,
    with_a_red_word,
)
from tests.support.samples import encoded, pdf

SENTENCE = "The harbour opens early in the spring and the lightship leaves at noon"
SCAN = scanned(drawn(with_a_red_word))


def scan(canvas):
    canvas.drawImage(ImageReader(SCAN), 0, 0, 612, 792)


@pytest.mark.parametrize("angle", [0, 90, 180, 270, 3])
async def test_a_scan_is_read_whichever_way_up(read, angle):
    image = SCAN.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    (page,) = await read(encoded(image), "scan.png", OCR)
    assert (page.text.split(), page.note) == (SENTENCE.split(), "")
    assert np.abs(boxes_of(page)["lightship"] - red_box(image)).max() < 0.015


async def test_boxes_follow_a_turned_and_cropped_page(read):
    content = altered(drawn(scan), 90, (100, 200, 500, 480))
    (page,) = await read(content, view=replace(VISUAL, ocr=True))
    assert np.abs(boxes_of(page)["lightship"] - red_box(picture_of(page))).max() < 0.025
    assert [replace(page, picture=None)] == await read(content, view=OCR)


async def test_it_is_off_unless_asked_for(read):
    assert [page.text for page in await read(drawn(scan), view=VISUAL)] == [""]


async def test_it_adds_only_what_the_text_layer_lacks(read):
    def stamped(canvas):
        scan(canvas)
        canvas.drawString(150, 440, "Exhibit 12")

    (page,) = await read(drawn(stamped), view=OCR)
    assert page.text.split() == ["Exhibit", "12", *SENTENCE.split()]
    assert list(boxes_of(page))[:3] == ["Exhibit", "12", "The"]


async def test_a_searchable_scan_is_not_read_twice(read):
    content = drawn(lambda canvas: (with_a_red_word(canvas), scan(canvas)))
    assert await read(content, view=OCR) == await read(content, view=TEXT)


async def test_a_garbled_text_layer_is_replaced(read):
    mapping = b"begincmap 1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfrange <21> <7E> <E021> endbfrange"
    font = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>>>"
    content = one_page(b"BT /F 14 Tf 72 700 Td (Net revenue rose) Tj ET", font, stream(mapping + b" endcmap"))
    (without,), (page,) = await read(content), await read(content, view=OCR)
    assert "turn OCR on" in without.note
    assert (page.text, page.note) == ("Net revenue rose", "")


async def test_columns_are_read_one_after_the_other(read):
    left = ["The first column begins here and then it", "carries on along its second line until", "it ends."]
    right = ["Another story stands beside that one and", "has nothing at all to do with the first", "of them."]

    def columns(canvas):
        for row, (one, other) in enumerate(zip(left, right, strict=True)):
            canvas.drawString(60, 700 - 15 * row, one)
            canvas.drawString(330, 700 - 15 * row, other)

    (page,) = await read(encoded(scanned(drawn(columns))), "scan.png", OCR)
    assert page.text.splitlines() == left + right


async def test_a_word_alone_on_a_page_is_found(read):
    (page,) = await read(encoded(scanned(pdf("Appendix")).convert("1")), "scan.png", OCR)
    assert page.text == "Appendix"


@pytest.mark.parametrize(
    ("font", "line", "readable"),
    [
        ("DejaVuSans.ttf", "Совет директоров рассмотрел годовой отчет", False),
        ("DejaVuSans.ttf", "نظر مجلس الإدارة في التقرير السنوي", False),
        ("DejaVuSans.ttf", "Το συμβούλιο εξέτασε την ετήσια έκθεση", False),  # noqa: RUF001
        ("NotoSansCJK-Regular.ttc", "이사회는 연례 보고서를 검토했습니다", False),
        ("NotoSansCJK-Regular.ttc", "取締役会は年次報告書を検討した", True),
        ("DejaVuSans.ttf", "Zarząd rozpatrzył sprawozdanie roczne", True),
    ],
    ids=["Russian", "Arabic", "Greek", "Korean", "Japanese", "Polish"],
)
async def test_a_script_that_it_cannot_read_is_reported(read, font, line, readable):
    if not (path := next(Path("/usr/share/fonts").rglob(font), None)):
        pytest.skip(f"{font} is not installed")
    image = Image.new("RGB", (900, 250), "white")
    ImageDraw.Draw(image).multiline_text((40, 40), f"{line}\n" * 3, "black", ImageFont.truetype(path, 26), spacing=20)
    (page,) = await read(encoded(image), "scan.png", OCR)
    assert (line in page.text, "could not read" in page.note) == (readable, not readable)


def test_too_much_text_is_reported(monkeypatch):
    monkeypatch.setattr(lines, "PAGE_COLUMNS", 900)
    words, note = ocr.read(lambda *size: np.asarray(SCAN.resize(size)), SCAN.size, Words())
    assert words.text.startswith("The harbour")
    assert "noon" not in words.text
    assert "left out" in note
