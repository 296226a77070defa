"""Public files that are ordinary but awkward."""

import asyncio
import json

import numpy as np
import pytest

from pagelens_proto.errors import InvalidInput
from tests.gateway.documents.files import OCR, TEXT, VISUAL, picture_of
from tests.support.samples import SHARED, needs_public_data

pytestmark = needs_public_data
INDEX = SHARED / "awkward" / "index.jsonl"
ENTRIES = [json.loads(line) for line in INDEX.read_text().splitlines()] if INDEX.exists() else []


def content_of(name):
    return (INDEX.parent / "files" / name).read_bytes()


@pytest.mark.parametrize("view", [TEXT, VISUAL], ids=["text", "visual"])
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
async def test_each_gives_its_pages_or_a_clean_error(read, entry, view):
    reading = read(content_of(entry["file"]), entry["file"], view, entry.get("password", ""))
    if "error" in entry:
        with pytest.raises(InvalidInput, match="damaged"):
            await reading
        return
    pages = await reading
    assert [page.number for page in pages] == list(range(1, entry["pages"] + 1))
    if view is VISUAL and entry["file"] not in ("ocrmypdf-blank.pdf", "ocrmypdf-livecycle.pdf"):
        assert all(page.picture for page in pages)


async def test_ocr_reads_a_dense_scan_upright_and_on_its_side(workers, spool):
    source = await workers.inspect(spool(content_of("ocrmypdf-cardinal.pdf")), "a.pdf", "")
    (upright,), (turned,) = await asyncio.gather(*(workers.read(source, range(at, at + 1), OCR) for at in (1, 4)))
    for page in (upright, turned):
        assert page.text.startswith("The LinnSequencer\n32 Track MIDI Sequence Recorder\n")
    words = set(upright.text.split())
    assert len(words) > 350
    assert len(words & set(turned.text.split())) > 0.95 * len(words)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ocrmypdf-hugemono.pdf", "tiny amount of text"),
        ("ocrmypdf-enormous.pdf", "81 megapixels"),
        ("ocrmypdf-type3_font_nomapping.pdf", "ua"),
        ("ocrmypdf-baiona_cmyk.jpg", "Milafranga"),
        ("pillow-g4-multi.tiff", "Page3"),
    ],
)
async def test_ocr_reads(read, name, words):
    *_, last = await read(content_of(name), name, OCR)
    assert words.replace(" ", "") in last.text.replace(" ", "")


async def test_exif_rotation_is_applied(read):
    (one,), (other,) = [await read(content_of(f"exif-Landscape_{turn}.jpg"), "a.jpg", VISUAL) for turn in (1, 6)]
    assert np.abs(np.asarray(picture_of(one), int) - np.asarray(picture_of(other))).mean() < 5


async def test_pdf_rotation_is_applied(read):
    pages = await read(content_of("pypdf-habibi-rotated.pdf"), view=VISUAL)
    assert [page.picture.width > page.picture.height for page in pages] == [True, False, True, False]
