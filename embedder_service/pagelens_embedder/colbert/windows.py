"""Text to windows of token ids, in ColBERT's query and passage formats."""

import math
import re
import string
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit

Ints = NDArray[np.int32]

# [CLS] and a marker open each window, and [SEP] closes it.
_FRAME = 3
# How far a cut may move from the even split, in tokens, to fall between sentences or words.
_REACH = 32


@dataclass(frozen=True)
class Format:
    """Everything but the weights that decides a text's vectors. The defaults are ColBERTv2's."""

    query_marker: str = "[unused0]"
    passage_marker: str = "[unused1]"
    query_tokens: int = 32  # Shorter queries are filled with [MASK].
    attend_to_masks: bool = False
    drop_punctuation: bool = True
    query_window: int = 512
    passage_window: int = 220


@dataclass(frozen=True)
class Window:
    """One pass through the encoder."""

    ids: Ints  # (tokens,)
    attended: int  # Only this many leading tokens are attended to.
    kept: NDArray[np.bool_]  # (tokens,): which give a vector


@dataclass(frozen=True)
class Text:
    windows: list[Window]
    origins: Ints  # (kept tokens of all windows, 2)
    unknown: float = 0  # the share of its tokens that are not in the vocabulary

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


class Splitter:
    """Safe to call from several threads. Raises KeyError if the tokenizer lacks a token that the format needs."""

    def __init__(self, tokenizer: Tokenizer, form: Format) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a caller's text is text.
        self._tokenizer, self._form = tokenizer, form
        self._start, self._end, self._mask = map(self._id, ("[CLS]", "[SEP]", "[MASK]"))
        self._unknown = tokenizer.token_to_id("[UNK]")
        self._markers = {True: self._id(form.query_marker), False: self._id(form.passage_marker)}
        self._dropped = self._ids(string.punctuation if form.drop_punctuation else "")
        self._sentence_ends = self._ids(".?!")

    def split(self, text: str, query: bool) -> Text:
        # A lone surrogate cannot be encoded. It becomes one character that the tokenizer drops, so spans hold.
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)
        # Of the tokenizer's calls, only the batch ones let other threads run.
        [encoding] = self._tokenizer.encode_batch([text], add_special_tokens=False)
        ids = np.array(encoding.ids, np.int32)
        spans = np.array(encoding.offsets, np.int32).reshape(-1, 2)
        if query and not len(ids):
            raise InvalidInput("the query has only invisible characters; type some words")

        room = (self._form.query_window if query else self._form.passage_window) - _FRAME
        cuts = [0, len(ids)] if len(ids) <= room else _cuts(self._breaks(ids, spans, encoding.word_ids), room)
        windows, origins = [], []
        for start, end in pairwise(cuts):
            window = self._window(ids[start:end], query)
            framed = np.full((len(window.ids), 2), -1, np.int32)
            framed[2 : 2 + end - start] = spans[start:end]
            windows.append(window)
            origins.append(framed[window.kept])
        result = Text(windows, np.concatenate(origins), float((ids == self._unknown).sum() / max(len(ids), 1)))
        if query:
            check_limit(len(result.origins), limits.QUERY_VECTORS, "query tokens", "shorten the query")
        check_limit(len(result.origins), limits.PAGE_VECTORS, "vectors")
        return result

    def _window(self, content: Ints, query: bool) -> Window:
        length = len(content) + _FRAME
        masks = [self._mask] * (self._form.query_tokens - length if query else 0)
        ids = np.concatenate([[self._start, self._markers[query]], content, [self._end, *masks]], dtype=np.int32)
        kept = np.ones(len(ids), np.bool_) if query else ~np.isin(ids, self._dropped)
        return Window(ids, len(ids) if self._form.attend_to_masks else length, kept)

    def _breaks(self, ids: Ints, spans: Ints, words: list[int | None]) -> Ints:
        """How good a cut before each token is: 0 within a word, 1 at punctuation, 2 at a space, 3 after a sentence."""
        breaks = np.zeros(len(ids), np.int32)
        spaced = spans[1:, 0] > spans[:-1, 1]
        ranks = 1 + spaced + (spaced & np.isin(ids[:-1], self._sentence_ends))
        breaks[1:] = np.where(np.diff(np.array(words)) != 0, ranks, 0)
        return breaks

    def _id(self, token: str) -> int:
        found: int | None = self._tokenizer.token_to_id(token)
        if found is None:
            raise KeyError(token)
        return found

    def _ids(self, characters: str) -> list[int]:
        return [found for found in map(self._tokenizer.token_to_id, characters) if found is not None]


def _cuts(breaks: Ints, room: int) -> list[int]:
    """The bounds of windows of at most `room` tokens. They are about even, so that no tail is left without context."""
    total, cuts = len(breaks), [0]
    while (left := total - cuts[-1]) > room:
        even = cuts[-1] + math.ceil(left / math.ceil(left / room))
        places = np.arange(max(cuts[-1] + 1, even - _REACH), min(cuts[-1] + room, even + _REACH) + 1)
        cuts.append(int(places[np.argmax(breaks[places] * 2 * _REACH - abs(places - even))]))
    return [*cuts, total]
