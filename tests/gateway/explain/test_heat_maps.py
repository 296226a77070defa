from io import BytesIO

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

import pagelens
from pagelens_gateway.explain import weights
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding
from tests.gateway.explain.seeing_pod import red_pixels
from tests.support.pod import text_embedding
from tests.support.processes import pagelens_json
from tests.support.samples import encoded, pdf, unit_vectors

# Each page's size, rotation and crop box, and where a viewer shows the point (450, 150) of the paper.
PAGES = {
    "portrait": ((600, 800), 0, None, (0.75, 0.8125)),
    "landscape": ((800, 600), 0, None, (0.5625, 0.75)),
    "turned right": ((600, 800), 90, None, (0.1875, 0.75)),
    "upside down": ((600, 800), 180, None, (0.25, 0.1875)),
    "cropped": ((600, 800), 0, (100, 100, 600, 600), (0.7, 0.9)),
    "cropped and turned left": ((600, 800), 270, (100, 100, 600, 600), (0.9, 0.3)),
}


def marked(size, rotation, crop):
    canvas = Canvas(drawn := BytesIO(), pagesize=size)
    canvas.drawString(150, 500, "Other words stand far away.")
    canvas.setFillColorRGB(1, 0, 0)
    canvas.setFont("Helvetica-Bold", 24)
    canvas.drawCentredString(450, 143, "red")
    canvas.save()
    with pypdfium2.PdfDocument(drawn.getvalue()) as document:
        (page := document[0]).set_rotation(rotation)
        if crop:
            page.set_cropbox(*crop)
        document.save(saved := BytesIO())
    return saved.getvalue()


def covers(region, x, y):
    left, top, right, bottom = region.box
    return left <= x <= right and top <= y <= bottom


@pytest.mark.parametrize("layout", [{}, {"pool": 3}, {"storage": "bits"}], ids=str)
@pytest.mark.parametrize("model", ["text", "visual"])
def test_the_map_marks_a_word_at_a_known_spot(site, collection, model, layout):
    with site.client(collection=collection, model=model, **layout) as lens:
        for name, (*page, (x, y)) in PAGES.items():
            lens.upload(name, marked(*page))
            hot = [one for one in lens.heat_map(name, 1, "where is the red?").regions if one.weight > 0.5]
            assert any(covers(one, x, y) for one in hot), name
            assert all(np.abs(np.subtract(one.box, (x, y, x, y))).max() < 0.1 for one in hot), name
            red = red_pixels(Image.open(BytesIO(lens.page_image(name, 1))))
            assert np.argwhere(red).mean(axis=0) / red.shape == pytest.approx((y, x), abs=0.02), name


def test_a_scan_is_marked_by_the_boxes_of_its_ocr(lens):
    pen = ImageDraw.Draw(scan := Image.new("RGB", (800, 400), "white"))
    pen.text((40, 40), "Quarterly report", "black", ImageFont.load_default(40))
    pen.text((600, 300), "freight", "black", ImageFont.load_default(40), "mm")
    lens.upload("scan.png", encoded(scan))
    assert covers(lens.heat_map("scan.png", 1, "freight").regions[0], 0.75, 0.75)


@pytest.mark.parametrize("mode", [None, "keyword"])
def test_each_word_has_its_own_map_and_stop_words_stay_out_of_the_whole(lens, mode):
    lens.upload("notes.txt", "😀 The margin fell, as the freight rose.".encode())
    found = lens.heat_map("notes.txt", 1, "The Freight and margin of zebras", mode=mode)

    def hot(regions):
        return {found.text[slice(*one.span)] for one in regions if one.weight > 0.5}

    assert hot(found.regions) == {"margin", "freight"} and found.regions[0].box is None
    assert hot(found.words["the"].regions) == {"The", "the"} and not hot(found.words["zebras"].regions)
    assert found.words["freight"].score > 0.99 > 0.5 > found.words["zebras"].score
    assert hot(lens.heat_map("notes.txt", 1, "freight margin", word="Margin", mode=mode).regions) == {"margin"}
    assert lens.page_image("notes.txt", 1) is None


def test_an_image_can_be_the_query(site, collection):
    with site.client(collection=collection, model="visual") as lens:
        lens.upload("page", marked(*PAGES["portrait"][:3]))
        found = lens.heat_map("page", 1, image=Image.new("RGB", (64, 64), "red"))
    assert not found.words and any(covers(one, 0.75, 0.8125) for one in found.regions)


def test_a_padded_grid_is_scaled_to_the_page_and_prompt_tokens_are_not_places():
    query = text_embedding("word")
    vectors = np.vstack([query.vectors, unit_vectors(0, 2), 0.9 * query.vectors])
    origins = np.array([(-1, -1), (0, 0), (0, 1), (1, 1)], np.int32)
    page = Embedding(vectors, origins, common_pb2.Grid(rows=2, columns=4, extent_x=2, extent_y=1.5))
    found = weights.by_vectors("word", query, page, "", b"")
    (region,) = found.places.regions(found.whole, 10)
    assert (region.weight, region.box.left, region.box.top, region.box.right, region.box.bottom) == (1, 0.5, 0.75, 1, 1)


def test_the_command_paints_the_spot_and_nothing_else(site, lens, collection, tmp_path):
    (file := tmp_path / "a.pdf").write_bytes(marked(*PAGES["turned right"][:3]))
    lens.index(file)
    where = ("--gateway", site.gateway.address, "--collection", collection)
    printed = pagelens_json("heatmap", file, 1, "red", "--png", tmp_path / "map.png", *where)
    assert printed["words"]["red"]["regions"] == printed["regions"]
    pixels = np.asarray(Image.open(tmp_path / "map.png")).astype(int)
    orange = (pixels[..., 0] > 240) & (pixels[..., 1] - pixels[..., 2] > 50)
    assert np.abs(np.argwhere(orange) / orange.shape - (0.75, 0.1875)).max() < 0.05


def test_blank_pages_and_mistakes(lens):
    lens.upload("a.pdf", pdf("words", ""))
    assert lens.page_image("a.pdf", 2) is None and lens.heat_map("a.pdf", 2, "words").regions == []
    assert np.prod(Image.open(BytesIO(lens.page_image("a.pdf", 1, pixels=50_000))).size) in range(49_000, 50_001)
    for cause, call in {
        "no page 3": lambda: lens.page_image("a.pdf", 3),
        "no page 0": lambda: lens.heat_map("a.pdf", 0, "words"),
        "over the limit": lambda: lens.page_image("a.pdf", 1, pixels=10**9),
        "is empty": lambda: lens.heat_map("a.pdf", 1, " "),
        "not a word of the query": lambda: lens.heat_map("a.pdf", 1, "words", word="other"),
        "no picture": lambda: lens.heat_map("a.pdf", 2, "words", png=True),
    }.items():
        with pytest.raises(pagelens.PagelensError, match=cause):
            call()


def test_cached_pictures_and_vectors_obey_new_readers_and_new_content(site, collection):
    with site.client(collection=collection, model="visual", pool=2) as lens:
        lens.upload("a", marked(*PAGES["portrait"][:3]), readers=["legal", "sales"])
        reads = [
            lambda group: lens.page_image("a", 1, groups=group),
            lambda group: lens.heat_map("a", 1, "red", png=True, groups=group),
        ]
        before = [read("sales") for read in reads]
        lens.update("a", readers="legal")
        for read in reads:
            with pytest.raises(pagelens.NotFound):
                read("sales")
        assert [read("legal") for read in reads] == before
        lens.upload("a", marked(*PAGES["landscape"][:3]))
        assert reads[0]("legal") != before[0] and reads[1]("legal").regions != before[1].regions
