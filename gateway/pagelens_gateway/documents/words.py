"""Where a page's words stand: each one's span in the text, and its box on the page as a viewer shows it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# Spans are in code points. A box is left, top, right, bottom, in 65,535ths of the page from its top left corner.
# Where PDFium stands in for a missing font, a box can shift by a hair with what it drew before, so digest no boxes.
WORD = np.dtype([("span", "<u4", 2), ("box", "<u2", 4)])

Points = NDArray[np.float64]
Indices = NDArray[np.intp]

_LETTER, _UNSPACED, _SPACE, _IGNORED = range(4)
_KINDS = np.full(0x10001, _LETTER, np.uint8)  # the last stands for all beyond U+FFFF
_KINDS[0x3040:0x3100] = _KINDS[0x3400:0xA000] = _UNSPACED  # in Chinese and Japanese, each character is its own word
# PDFium marks a hyphen that ends a line with U+0002 or U+FFFE. The text joins the halves, and each keeps its box.
_KINDS[:0x20] = _KINDS[0xD800:0xE000] = _KINDS[0xFFFE:0x10000] = _IGNORED
_KINDS[[*b" \t\n\v\f\x85\xa0", *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000]] = _SPACE


@dataclass(frozen=True)
class Words:
    text: str = ""
    spans: Indices = field(default_factory=lambda: np.empty((0, 2), np.intp))
    boxes: Points = field(default_factory=lambda: np.empty((0, 4)))  # as in WORD, from 0 to 1

    def packed(self) -> bytes:
        words = np.empty(len(self.spans), WORD)
        words["span"], words["box"] = self.spans, np.rint(self.boxes * 65535)
        return words.tobytes()


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def locate(characters: NDArray[np.uint32], corners_of: Callable[[Indices], Points]) -> Words:
    """Split code points into words, and leave out those that lie off the page.

    `corners_of` gives corners of the characters at some indices: (characters, corners, 2), as x and y from 0 to 1.
    It is asked only for the two ends of each word.
    """
    codes = np.where(characters > 0x10FFFF, 0xFFFD, characters).astype("<u4")
    pairs = np.flatnonzero((codes[:-1] >> 10 == 0x36) & (codes[1:] >> 10 == 0x37))  # UTF-16 halves
    codes[pairs] = 0x10000 + ((codes[pairs] & 0x3FF) << 10) + (codes[pairs + 1] & 0x3FF)
    kinds = _KINDS[np.minimum(codes, 0x10000)]
    in_word, letter = kinds <= _UNSPACED, kinds == _LETTER
    if not in_word.any():
        return Words()
    joined = letter[:-1] & letter[1:]
    firsts = np.flatnonzero(in_word & ~np.r_[False, joined])
    lasts = np.flatnonzero(in_word & ~np.r_[joined, False])
    corners = np.nan_to_num(np.concatenate([corners_of(firsts), corners_of(lasts)], axis=1))
    low, high = corners.min(axis=1), corners.max(axis=1)
    shown, kept = ((high >= 0) & (low <= 1)).all(axis=1), kinds != _IGNORED
    for first, last in zip(firsts[~shown], lasts[~shown], strict=True):
        kept[first : last + 1] = False
    ends = np.cumsum(kept)
    spans = np.stack([ends[firsts] - 1, ends[lasts]], axis=1)
    text = codes[kept].tobytes().decode("utf-32-le").rstrip()
    return Words(text, spans[shown], np.hstack([low, high])[shown].clip(0, 1))


def join(parts: Iterable[Words]) -> Words:
    """Each on a line of its own."""
    filled = [part for part in parts if part.text]
    if len(filled) < 2:
        return filled[0] if filled else Words()
    starts = np.cumsum([0, *(len(part.text) + 1 for part in filled[:-1])])
    spans = [part.spans + start for part, start in zip(filled, starts, strict=True)]
    return Words("\n".join(part.text for part in filled), np.vstack(spans), np.vstack([part.boxes for part in filled]))
