"""The other families, each against colpali-engine on a tiny checkpoint of its architecture."""

import numpy as np
import pytest
from colpali_engine import models
from PIL import Image

from pagelens_embedder import canary, visual
from pagelens_proto.errors import SetupError
from tests import tiny_checkpoints
from tests.embedder.visual.reference import Library, assert_same, embed, picture

# The model, its processor, and what followed a query when the family's checkpoints were trained.
FAMILIES = {
    "colqwen2": (models.ColQwen2, models.ColQwen2Processor, "<|endoftext|>" * 10),
    "biqwen2": (models.BiQwen2, models.BiQwen2Processor, "<|endoftext|>"),
    "colpali": (models.ColPali, models.ColPaliProcessor, "<pad>" * 10 + "\n"),
    "colsmol": (models.ColIdefics3, models.ColIdefics3Processor, "<end_of_utterance>" * 10 + "\n"),
}
# Near lengths, so that pages are padded to pages and texts to texts.
BATCH = [
    (picture(300, 420), False),
    ("why did gross margin fall?", True),
    (picture(420, 250), False),
    ("why did gross margin fall in the second quarter?", True),
    (picture(9, 5), True),
    ("Gross margin fell. Übermäßig!", False),
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: getattr(tiny_checkpoints, name)(tmp_path_factory.mktemp(name)) for name in FAMILIES}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_matches_the_library(folders, name):
    model_class, processor_class, suffix = FAMILIES[name]
    # BiQwen2's own loader asks transformers for a table that it no longer has.
    options = {"key_mapping": models.ColQwen2._checkpoint_conversion_mapping} if name == "biqwen2" else {}
    library = Library(folders[name], model_class, processor_class, **options)
    library.suffix = suffix
    model = visual.load(str(folders[name]), "cpu", 1)
    for one, embedding in zip(BATCH, embed(model, *BATCH), strict=True):
        assert_same(embedding, library.embed(*one))
        assert embedding.vectors.shape == (len(embedding.origins), model.info.width)
    canary.prove(model)


@pytest.mark.parametrize(("name", "rows", "columns"), [("colqwen2", 8, 16), ("colpali", 8, 8), ("colsmol", 4, 8)])
def test_a_mark_on_the_page_moves_the_vector_of_its_cell(folders, name, rows, columns):
    page = Image.new("RGB", (448, 224), "white")
    marked, (width, height) = page.copy(), (448 // columns, 224 // rows)
    marked.paste("black", (5 * width, 2 * height, 6 * width, 3 * height))
    plain, changed = embed(visual.load(str(folders[name]), "cpu", 1), (page, False), (marked, False))
    assert (changed.grid.rows, changed.grid.columns) == (rows, columns)
    cosines = np.where(changed.origins[:, 0] >= 0, (plain.vectors * changed.vectors).sum(axis=1), 1)
    assert changed.origins[cosines.argmin()].tolist() == [2, 5]


@pytest.mark.parametrize("name", ["colpali", "colsmol"])
def test_a_page_of_any_shape_has_a_full_grid(folders, name):
    model = visual.load(str(folders[name]), "cpu", 1)
    for size in [(1, 1), (5000, 1), (1, 300), (64, 64), (256, 65), (257, 129), (191, 256), (1000, 999)]:
        item = model.prepare(Image.new("RGB", size), False)
        assert (item.pieces[0].origins[:, 0] >= 0).sum() == item.grid.rows * item.grid.columns


def test_a_single_vector_stands_for_a_whole_page_or_window(folders):
    text = "7" * 1000
    model = visual.load(str(folders["biqwen2"]), "cpu", 1)
    page, passage, query = embed(model, (picture(100, 60), False), (text, False), ("why?", True))
    assert (page.origins.tolist(), page.grid.rows, page.grid.columns) == ([[0, 0]], 1, 1)
    assert (passage.origins.tolist(), query.origins.tolist()) == ([[0, 500], [500, 1000]], [[0, 4]])


def test_only_colqwen2_5_has_a_tuned_path(folders):
    with pytest.raises(SetupError, match=r"only ColQwen2\.5"):
        visual.load(str(folders["colqwen2"]), "cpu", 1, path="tuned")
