"""The stretch of a page that shows why it was found."""

from collections.abc import Iterator, Sequence
from itertools import islice

LENGTH = 200
_WORDS, _PLACES = 32, 16  # the most that are looked for, and for each


def snippet(text: str, words: Sequence[str]) -> str:
    lowered = text.lower() if words else ""
    places = sorted((at, word) for word in words[:_WORDS] for at in islice(_find_all(lowered, word), _PLACES))
    start, best, end = 0, 0, 0
    for first, (at, _) in enumerate(places):
        while end < len(places) and places[end][0] < at + LENGTH * 3 // 4:
            end += 1
        if (weight := sum(map(len, {word for _, word in places[first:end]}))) > best:
            start, best = max(0, at - LENGTH // 8), weight
    parts = text[start : start + LENGTH].split()
    before, after = start > 0, bool(text[start + LENGTH : start + LENGTH + 8].strip())
    if len(parts) > 4:  # drop words that were cut in two
        parts = parts[before and not text[start - 1].isspace() : len(parts) - after]
    return "…" * before + " ".join(parts) + "…" * after


def _find_all(text: str, word: str) -> Iterator[int]:
    at = text.find(word)
    while at >= 0:
        yield at
        at = text.find(word, at + len(word))
