"""ColQwen2.5 on both paths, against colpali-engine."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from pagelens_embedder.visual.pieces import WINDOW_TOKENS
from pagelens_proto import images
from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import common_pb2
from tests.embedder.visual.reference import INPUTS, assert_same, embed, picture


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_alone_matches_the_library(model, expected, name):
    assert_same(*embed(model, INPUTS[name]), expected[name])


@pytest.mark.parametrize("step", [1, -1])
def test_a_mixed_batch_matches_the_library(model, expected, step):
    names = list(INPUTS)[::step]
    for name, embedding in zip(names, embed(model, *(INPUTS[name] for name in names)), strict=True):
        assert_same(embedding, expected[name])


def test_inputs_prepared_on_many_threads_and_over_the_budget_keep_their_places(model, expected):
    names = list(INPUTS) * 2
    with ThreadPoolExecutor(4) as pool:
        batch = list(pool.map(lambda name: model.prepare(*INPUTS[name]), names))
    for name, item, embedding in zip(names, batch, model.embed(batch), strict=True):
        assert_same(embedding, expected[name])
        assert item.tokens == len(embedding.vectors)


def test_the_model_describes_itself(model, adapter):
    info = model.info
    assert (info.name, info.width, info.max_pixels, info.pixel_multiple) == (str(adapter), 128, 602_112, 28)
    assert (info.device, info.fallback, model.device_load()) == ("cpu", "", None)
    assert "float32" in info.runtime
    assert info.batch_tokens >= model.prepare(picture(672, 896), False).tokens


def test_an_image_gets_positions_in_two_dimensions(model, library):
    image = picture(280, 84)
    features = library.features(image, False)
    assert_same(*embed(model, (image, False)), right := library.forward(features))
    del features["mm_token_type_ids"]
    assert np.abs(library.forward(features) - right).max() > 0.01  # So the comparison can see the fault.


def test_a_query_has_its_prefix_and_augmentation_and_no_padding(model, library):
    text = "why did margin fall"
    (piece,) = model.prepare(text, True).pieces
    assert library.processor.decode(piece.ids) == f"Query: {text}" + "<|endoftext|>" * 10
    short, _ = embed(model, (text, True), (f"{text} in the last quarter", True))
    assert len(short.vectors) == len(piece.ids)
    np.testing.assert_allclose(np.linalg.norm(short.vectors, axis=1), 1, atol=1e-5)


def test_origins_of_a_query_are_its_characters(model):
    text = "why é😀 fall"
    (embedding,) = embed(model, (text, True))
    spans = [text[start:end] if start >= 0 else None for start, end in embedding.origins]
    assert embedding.grid is None
    assert spans == [None, None, "why", " ", *"éé😀😀😀😀", " fall", *[None] * 10]  # one for each byte's token


def test_origins_of_a_page_are_the_cells_that_its_vectors_see(model):
    page = Image.new("RGB", (196, 140), "white")
    marked = page.copy()
    marked.paste("black", (5 * 28, 3 * 28, 6 * 28, 4 * 28))
    plain, changed = embed(model, (page, False), (marked, True))
    assert changed.grid == common_pb2.Grid(rows=5, columns=7, extent_x=1, extent_y=1)
    assert (changed.origins[:, 0] >= 0).sum() == 35
    assert changed.origins[(plain.vectors * changed.vectors).sum(axis=1).argmin()].tolist() == [3, 5]


def test_a_control_token_in_text_is_only_text(model, library, expected):
    text = "see <|image_pad|> and <|endoftext|>"
    (piece,) = model.prepare(text, False).pieces
    assert library.processor.decode(piece.ids, skip_special_tokens=True) == text
    _, page = embed(model, (text, False), INPUTS["tiny"])
    assert_same(page, expected["tiny"])


@pytest.mark.parametrize("size", [(3000, 2), (1, 900), (2_000_000, 1)])
def test_a_sliver_is_padded_and_the_grid_says_by_how_much(model, size):
    (embedding,) = embed(model, (Image.new("RGB", size, "gray"), False))
    along, across = sorted([embedding.grid.extent_x, embedding.grid.extent_y])
    assert (along, across > 1) == (1, True)
    assert (embedding.grid.extent_y == across) == (size[0] > size[1])
    assert embedding.grid.rows * embedding.grid.columns <= 768


def test_a_transparent_page_is_embedded_on_white(model, library):
    Image.new("RGBA", (56, 56), (0, 0, 0, 0)).save(file := BytesIO(), "PNG")
    page = images.decode_input(common_pb2.Input(image=file.getvalue()))
    assert_same(*embed(model, (page, False)), library.embed(Image.new("RGB", (56, 56), "white"), False))


def test_a_long_passage_is_windowed_and_loses_nothing(model, library):
    text = " gross margin" * (WINDOW_TOKENS + 6)
    (embedding,) = model.embed([model.prepare(text, False)])
    assert "".join(text[start:end] for start, end in embedding.origins) == text
    third = len(embedding.vectors) // 3
    last_window = text[embedding.origins[-third, 0] :]
    np.testing.assert_allclose(embedding.vectors[-third:], library.embed(last_window, False), atol=1e-4)


@pytest.mark.parametrize(("tokens", "query"), [(4096, True), (65_537, False)])
def test_text_with_too_many_vectors_is_refused_rather_than_cut(model, tokens, query):
    with pytest.raises(InvalidInput, match="over the limit") as refusal:
        model.prepare("7" * tokens, query)
    assert refusal.value.reason == "TOO_LARGE"
