import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput

CLS, SEP, MASK, QUERY, PASSAGE = 101, 102, 103, 1, 2


@pytest.fixture(scope="module")
def split(checkpoint):
    return checkpoint.splitter.split


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return tokenizer


def pieces(text, prepared):
    return [text[start:end] for start, end in prepared.origins if start >= 0]


def test_a_query_is_marked_and_filled_with_masks_that_nothing_attends_to(split):
    prepared = split("why, then?", query=True)
    [window] = prepared.windows
    assert window.ids[:2].tolist() == [CLS, QUERY]
    assert window.ids[6:].tolist() == [SEP] + [MASK] * 25
    assert (window.attended, prepared.tokens, len(prepared.origins)) == (7, 32, 32)
    assert pieces("why, then?", prepared) == ["why", ",", "then", "?"]


def test_a_passage_drops_its_punctuation(split):
    prepared = split("Why, then?", query=False)
    assert prepared.windows[0].ids[:2].tolist() == [CLS, PASSAGE]
    assert prepared.origins.tolist() == [[-1, -1], [-1, -1], [0, 3], [5, 9], [-1, -1]]


@pytest.mark.parametrize("query", [False, True])
def test_origins_count_code_points_in_the_text_as_given(split, query):
    text = "  \N{GRINNING FACE} CAFÉ\x00 \ud800 中文\r\n\u200bnaïve"
    assert pieces(text, split(text, query)) == ["\N{GRINNING FACE}", "CAFÉ", "中", "文", "naïve"]


@pytest.mark.parametrize("query", [False, True])
def test_special_tokens_in_a_text_stay_text(split, query):
    [window] = split("[CLS] [SEP] [MASK] [PAD] [UNK] [unused0] [unused1]", query).windows
    assert window.ids[2 : window.attended - 1].min() > MASK


@settings(deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(["word ", "pneumonoultramicroscopic ", "end. ", "-", "中", "\n"])), st.integers(1, 90))
@example(["word "], 217)
@example(["word "], 218)
@example(["-"], 1000)
def test_windows_hold_every_token_once_and_in_order(split, tokenizer, parts, repeats):
    text = "".join(parts) * repeats
    windows = split(text, query=False).windows
    assert all(len(window.ids) <= 220 and window.ids[-1] == SEP for window in windows)
    found = np.concatenate([window.ids[2:-1] for window in windows])
    assert found.tolist() == tokenizer.encode(text, add_special_tokens=False).ids
    assert not any(tokenizer.id_to_token(window.ids[2]).startswith("##") for window in windows)


def test_windows_are_even_and_end_with_sentences(split, tokenizer):
    windows = split("The rate rose by 3.5 points in the spring. " * 19, query=False).windows
    assert [len(window.ids) for window in windows] == [111, 123]
    assert [tokenizer.id_to_token(window.ids[2]) for window in windows] == ["the", "the"]


def test_a_long_query_is_whole_up_to_the_limit_and_refused_past_it(split):
    text = "word " * 4000
    assert len(pieces(text, split(text, query=True))) == 4000
    with pytest.raises(InvalidInput, match="shorten the query") as refusal:
        split("word " * limits.QUERY_VECTORS, query=True)
    assert refusal.value.reason == "TOO_LARGE"


def test_a_passage_with_more_vectors_than_a_page_may_have_is_refused(split):
    with pytest.raises(InvalidInput, match="65,536"):
        split("a " * limits.PAGE_VECTORS, query=False)


@pytest.mark.parametrize("text", ["\u200b\x00", "... --- !!!"])
def test_a_passage_without_words_keeps_its_three_frame_vectors(split, text):
    assert split(text, query=False).origins.tolist() == [[-1, -1]] * 3


def test_an_invisible_query_is_refused(split):
    with pytest.raises(InvalidInput, match="invisible"):
        split("\u200b\x00", query=True)
