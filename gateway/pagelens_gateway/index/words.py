"""Text to the words that keyword search indexes and looks for.

The index's own tokenizer splits at spaces and punctuation, drops accents and stems English. This does what it
cannot: scripts without spaces become overlapping pairs of characters, and a code also counts without its separators.
"""

import re
import unicodedata

_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u3005\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+"
)
_CODE = re.compile(r"(?<![a-z0-9])[a-z0-9]++(?:[-./_:,][a-z0-9]++)+")
_SEPARATORS = re.compile(r"[\0-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u3004\u3006-\u303f\u30fb]+")
# FTS5's, by name and arguments. Every store uses it, so that all find the same words.
TOKENIZER = ("porter", "unicode61", "remove_diacritics", "2", "categories", "L* N* Co M*")
_DIGIT = re.compile(r"[0-9]")

# They match most pages, so they cost the most time and say the least.
_STOP_WORDS = frozenset(
    """a about an and are as at be been by can did do does for from had has have how i in is it its many much of on or
    s that the their there these this to was were what when where which who why will with""".split()  # noqa: SIM905
)


def fold(text: str) -> str:
    """Full-width forms, ligatures and case are not differences."""
    return unicodedata.normalize("NFKC", text).casefold()


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _codes(text: str) -> list[str]:
    return [_SEPARATORS.sub("", code) for code in _CODE.findall(text) if _DIGIT.search(code)]


def page_words(text: str) -> str:
    text = _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", fold(text))
    return " ".join([text, *_codes(text)])


def query_words(text: str) -> list[str]:
    text = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or run[0])} ", fold(text))
    words = list(dict.fromkeys(word for word in (*_SEPARATORS.split(text), *_codes(text)) if word))
    return [word for word in words if word not in _STOP_WORDS] or words
