import pytest
from PIL import Image

from pagelens_gateway.documents.text import PAGE_CHARACTERS
from pagelens_proto.errors import InvalidInput
from tests.gateway.documents.files import OCR, TEXT, VISUAL, picture_of
from tests.support.samples import encoded, noise, pdf

NOTES = "# Café\n\n年度报告 for 2021\n"


@pytest.mark.parametrize("size", [(1, 1), (20, 5000), (100, 15_000), (5000, 20), (1, 700_000)])
async def test_an_image_of_any_shape_is_a_page(read, size):
    content = encoded(Image.linear_gradient("L").resize(size))
    (page,) = await read(content, "odd.png", VISUAL)
    assert len(page.picture.rgb) == 3 * page.picture.width * page.picture.height <= 3 * VISUAL.max_pixels
    assert max(page.picture.width, page.picture.height) > max(size) / 2
    assert [page.text for page in await read(content, "odd.png", OCR)] == [""]


async def test_each_frame_of_a_tiff_is_a_page(read):
    frames = [noise(1), noise(2, (30, 70)).convert("L"), noise(3)]
    pages = await read(encoded(frames[0], "TIFF", save_all=True, append_images=frames[1:]), "FAX.TIF", VISUAL)
    assert [picture_of(page) for page in pages] == [frame.convert("RGB") for frame in frames]


async def test_a_damaged_frame_is_reported_and_the_rest_are_read(read):
    options = {"save_all": True, "append_images": [noise(2), noise(3)], "compression": "tiff_adobe_deflate"}
    content = bytearray(encoded(noise(1), "TIFF", **options))
    content[len(content) // 2 : len(content) // 2 + 100] = bytes(100)
    first, second, third = await read(content, "a.tiff", VISUAL)
    assert (picture_of(first), second.picture, picture_of(third)) == (noise(1), None, noise(3))
    assert "damaged" in second.note


@pytest.mark.parametrize("view", [TEXT, VISUAL])
async def test_an_image_cut_short_is_refused(read, view):
    with pytest.raises(InvalidInput, match="damaged"):
        await read(encoded(noise(1))[:2000], "a.png", view)


@pytest.mark.parametrize("content", [NOTES.encode(), NOTES.encode("utf-8-sig"), NOTES.replace("\n", "\r\n").encode()])
@pytest.mark.parametrize("name", ["notes.md", "Mes notes é.TXT", "README"])
async def test_text_reads_the_same_however_it_was_saved(read, content, name):
    assert [page.text for page in await read(content, name)] == [NOTES.rstrip()]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
async def test_a_byte_order_mark_names_the_encoding(read, encoding):
    content = f"\ufeff{NOTES}\U0001f4c8\fnext".replace("\n", "\r\n").encode(encoding)
    assert [page.text for page in await read(content, "notes.txt")] == [f"{NOTES}\U0001f4c8", "next"]


@pytest.mark.parametrize("content", [NOTES.encode("utf-16")[:-1], "plain".encode("utf-16-le"), NOTES.encode("gb18030")])
async def test_another_encoding_is_named_as_the_cause(read, content):
    with pytest.raises(InvalidInput, match=r"UTF-16.*save it as UTF-8"):
        await read(content, "notes.txt")


async def test_long_text_is_split_between_paragraphs_and_none_is_lost(read):
    text = "\n\n".join(f"Paragraph {number}. " + "word " * 90 + "end" for number in range(60))
    *pages, last = await read(f"{text}\fappendix".encode(), "long.txt")
    assert ("".join(page.text for page in pages), last.text) == (text, "appendix")
    assert all(page.text.startswith("Paragraph") and len(page.text) <= PAGE_CHARACTERS for page in pages)


async def test_content_outranks_the_name(read):
    assert [page.text for page in await read(pdf("really a PDF"), "report.docx")] == ["really a PDF"]
    assert [picture_of(page) for page in await read(encoded(noise(1)), "scan.pdf", VISUAL)] == [noise(1)]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "a.pdf", "empty"),
        (b"<html>Sign in</html>", "a.pdf", "damaged"),
        (b"<html>Sign in</html>", "a.docx", r"not really a \.docx"),
        (b"MZ", "setup.exe", r"\.exe files are not supported"),
    ],
)
async def test_what_is_not_a_document_is_refused(read, content, name, cause):
    with pytest.raises(InvalidInput, match=cause):
        await read(content, name)
