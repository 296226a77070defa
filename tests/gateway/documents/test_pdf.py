import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reportlab.lib.pagesizes import landscape, letter
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont

from pagelens_gateway.documents.pages import Source
from pagelens_proto.errors import InvalidInput, NotFound
from tests.gateway.documents.files import (
    OCR,
    TEXT,
    VISUAL,
    altered,
    boxes_of,
    by_hand,
    drawn,
    one_page,
    picture_of,
    red_box,
    stream,
    with_a_red_word,
)
from tests.support.samples import pdf

HELVETICA = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"


@pytest.mark.parametrize("size", [letter, landscape(letter)])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("crop", [None, (100, 200, 500, 480)])
async def test_a_word_has_the_box_where_it_is_drawn(read, size, rotation, crop):
    (page,) = await read(altered(drawn(with_a_red_word, pagesize=size), rotation, crop), view=VISUAL)
    box, ink = boxes_of(page)["lightship"], red_box(picture_of(page))
    assert np.abs(box - ink).max() < 0.02
    assert "The harbour opens early in the spring" in page.text


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
async def test_turning_a_page_or_its_text_leaves_the_words_in_order(read, rotation, angle):
    def piece_by_piece(canvas):
        canvas.translate(300, 400)
        canvas.rotate(angle)
        for place, word in enumerate(["one", "two", "three", "four", "five", "six"]):
            canvas.drawString(40 * (place % 3), -20 * (place // 3), word)

    (page,) = await read(altered(drawn(piece_by_piece), rotation))
    assert page.text.split() == ["one", "two", "three", "four", "five", "six"]


async def test_what_is_cropped_away_is_not_read(read):
    (page,) = await read(altered(drawn(with_a_red_word), crop=(100, 200, 500, 410)))
    assert sorted(page.text.split()) == sorted(boxes_of(page)) == ["and", "at", "leaves", "lightship", "noon", "the"]


async def test_a_word_broken_over_two_lines_is_whole(read):
    (page,) = await read(pdf("the light-\nship leaves"))
    assert page.text == "the lightship leaves"
    assert boxes_of(page)["ship"][1] > boxes_of(page)["light"][1]


async def test_spans_hold_beyond_the_basic_plane(read):
    mapping = b"begincmap 1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfchar <41> <D835DC00> endbfchar"
    font = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>>>"
    (page,) = await read(one_page(b"BT /F 12 Tf 72 700 Td (let A be large) Tj ET", font, stream(mapping + b" endcmap")))
    assert list(boxes_of(page)) == ["let", "\U0001d400", "be", "large"]


async def test_form_values_and_comments_are_text(read):
    def form(canvas):
        canvas.drawString(72, 700, "Applicant")
        canvas.acroForm.textfield(name="who", value="Ada Lovelace", x=306, y=396, width=153, height=20)
        canvas.acroForm.textfield(name="pin", value="hunter2", fieldFlags="password", x=72, y=300)
        canvas.acroForm.choice(name="city", value="Turin", options=["Paris", "Turin"], x=72, y=200)
        canvas.acroForm.checkbox(name="agreed", x=72, y=100)
        canvas.textAnnotation("Check the café's date", Rect=(400, 700, 420, 720))

    (page,) = await read(drawn(form), view=VISUAL)
    assert page.text.splitlines() == ["Applicant", "Ada Lovelace", "Turin", "Check the café's date"]
    assert boxes_of(page)["Lovelace"] == pytest.approx([0.5, 0.475, 0.75, 0.5], abs=0.001)


async def test_a_dynamic_form_is_reported(read):
    catalog = b"/NeedsRendering true/AcroForm<</Fields[]/XFA 5 0 R>>"
    (page,) = await read(
        one_page(b"BT /F 12 Tf 72 700 Td (Please wait) Tj ET", HELVETICA, stream(b""), catalog=catalog)
    )
    assert "XFA" in page.note


@pytest.mark.parametrize("size", [(3, 3), (14_400, 14_400), (14_400, 20), (3, 14_400), letter])
async def test_a_page_of_any_size_fills_the_budget(read, size):
    (page,) = await read(drawn(lambda canvas: canvas.rect(0, 0, *size, fill=1), pagesize=size), view=VISUAL)
    assert 0.8 * VISUAL.max_pixels < page.picture.width * page.picture.height <= VISUAL.max_pixels


async def test_the_copy_needs_no_password(workers, spool, tmp_path):
    path = spool(pdf("salaries", encrypt="sesame"))
    for password, cause in [("", "--password"), ("guess", "wrong")]:
        with pytest.raises(InvalidInput, match=cause) as refusal:
            await workers.inspect(path, "a.pdf", password)
        assert refusal.value.reason == "PASSWORD"
    assert await workers.inspect(path, "a.pdf", "sesame") == Source(path, "pdf", 1)
    assert list(path.parent.iterdir()) == [path]
    content, stored = path.read_bytes(), path.rename(tmp_path / "stored")
    (page,) = await workers.read(Source(stored, "pdf", 1), range(1, 2), VISUAL)
    assert (page.text, stored.read_bytes()) == ("salaries", content)


async def test_a_password_for_another_file_does_no_harm(read):
    assert [page.text for page in await read(pdf("open"), password="sesame")] == ["open"]


@pytest.mark.parametrize("view", [TEXT, OCR, VISUAL])
async def test_blank_and_broken_pages_keep_their_numbers(read, view):
    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]%s>>"
    content = by_hand(
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R 99 0 R 4 0 R]/Count 3>>",
        page % b"",
        page % b"/Contents 5 0 R/Resources<<%s>>" % HELVETICA,
        stream(b"BT /F 12 Tf 72 700 Td (third) Tj ET"),
    )
    blank, broken, third = await read(content, view=view)
    assert (blank.text, blank.picture, blank.note) == ("", None, "")
    assert (broken.text, broken.picture, "damaged" in broken.note) == ("", None, True)
    assert (third.number, third.text) == (3, "third")


@pytest.mark.parametrize("view", [OCR, VISUAL])
async def test_a_scan_that_cannot_be_decoded_is_reported(read, view):
    entries = b"/Subtype/Image/Width 900/Height 900/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode"
    content = one_page(b"612 0 0 792 0 0 cm /I Do", b"/XObject<</I 5 0 R>>", stream(b"not a JPEG", entries))
    (page,) = await read(content, view=view)
    assert page.picture is None
    assert "damaged" in page.note


async def test_a_searchable_scan_that_cannot_be_decoded_is_reported_to_a_visual_model(read):
    entries = b"/Subtype/Image/Width 900/Height 900/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode"
    contents = b"BT 3 Tr /F 12 Tf 72 700 Td (invisible) Tj ET 612 0 0 792 0 0 cm /I Do"
    content = one_page(contents, HELVETICA + b"/XObject<</I 5 0 R>>", stream(b"not a JPEG", entries))
    (page,) = await read(content, view=VISUAL)
    assert (page.picture, page.text, "damaged" in page.note) == (None, "invisible", True)


@pytest.mark.parametrize("view", [TEXT, OCR, VISUAL])
async def test_a_page_that_is_cropped_to_nothing_fails_alone(read, view):
    content = altered(drawn(with_a_red_word, with_a_red_word), crop=(1000, 1000, 1200, 1200))
    first, second = await read(content, view=view)
    assert (first.text, first.picture, "damaged" in first.note) == ("", None, True)
    assert "lightship" in second.text


async def test_a_page_is_the_same_whatever_was_read_before(workers, spool):
    texts = [f"page {number} of many" for number in range(1, 301)]
    long = await workers.inspect(spool(pdf(*texts)), "long.pdf", "")
    assert [page.text for page in await workers.read(long, range(1, 301), TEXT)] == texts
    short = await workers.inspect(spool(pdf("another first page", texts[1])), "short.pdf", "")
    assert await workers.read(long, range(2, 3), VISUAL) == await workers.read(short, range(2, 3), VISUAL)
    with pytest.raises(NotFound, match="no page 3"):
        await workers.read(short, range(3, 4), TEXT)


def chinese(canvas):
    registerFont(UnicodeCIDFont("STSong-Light"))
    canvas.setFont("STSong-Light", 40)
    canvas.setFillColorRGB(1, 0, 0)
    canvas.drawString(72, 700, "年度报告")


@pytest.mark.skipif(not any(Path("/usr/share/fonts").rglob("NotoSansCJK*")), reason="fonts-noto-cjk is not installed")
async def test_a_chinese_font_that_is_not_embedded_is_replaced(read):
    (page,) = await read(drawn(chinese), view=VISUAL)
    assert list(boxes_of(page)) == list("年度报告")
    left, _, right, _ = red_box(picture_of(page))
    assert (left, right) == pytest.approx((72 / 612, 232 / 612), abs=0.01)


WITHOUT_FONTS = """
import ctypes, pathlib, sys
import pypdfium2.raw as raw
from pagelens_gateway.documents.pages import View
from pagelens_gateway.documents.pdf import PdfReader

raw.FPDF_DestroyLibrary()
folders = (ctypes.c_char_p * 2)(sys.argv[2].encode(), None)
config = raw.FPDF_LIBRARY_CONFIG(version=2)
config.m_pUserFontPaths = ctypes.cast(folders, type(config.m_pUserFontPaths))
raw.FPDF_InitLibraryWithConfig(config)
reader = PdfReader(pathlib.Path(sys.argv[1]))
print(ascii(reader.read(1, View()).text))
reader.read(1, View(602112, 28))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have such a font")
def test_with_no_chinese_font_drawing_is_refused(spool, tmp_path):
    (fonts := tmp_path / "fonts").mkdir()
    for latin in Path("/usr/share/fonts").rglob("DejaVuSans.ttf"):
        shutil.copy(latin, fonts)
    result = subprocess.run([sys.executable, "-c", WITHOUT_FONTS, spool(drawn(chinese)), fonts], capture_output=True)
    assert result.stdout.decode().strip() == ascii("年度报告")  # a text model needs no font
    assert b"InvalidInput" in result.stderr
    assert b"install fonts-noto-cjk" in result.stderr
