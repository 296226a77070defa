"""Synthetic PDFs, and questions about them. Words are made up, and as unevenly common as a language's (Zipf's law)."""

import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from tests.support.samples import pdf

PAGE_LINES, LINE_WORDS, SHORT_PAGES = 25, 10, 5
QUESTIONS, QUESTION_WORDS = 50, 6
FILTER = "team = legal"

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aou"]
_WORDS = np.array(["".join(parts) for size in (2, 3) for parts in product(_SYLLABLES, repeat=size)][:50_000])
_SHARES = np.cumsum(1 / np.arange(1, len(_WORDS) + 1))


class Language:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def page(self) -> str:
        ranks = np.searchsorted(_SHARES, self._random.random((PAGE_LINES, LINE_WORDS)) * _SHARES[-1])
        return "\n".join(map(" ".join, _WORDS[ranks].tolist()))

    def question(self, page: str) -> str:
        return " ".join(self._random.choice(sorted(set(page.split())), QUESTION_WORDS, replace=False))

    def common_words(self) -> str:
        """Of the hundred commonest, each of which is on a fifth of the pages or more."""
        return " ".join(self._random.choice(_WORDS[:100], QUESTION_WORDS, replace=False))


@dataclass(frozen=True)
class Inputs:
    """Half of the pages are in `long.pdf`, and the rest in files of five."""

    files: Path
    texts: dict[str, list[str]]  # by file name
    revised: Path  # long.pdf, with another first page
    labels: Path  # for `pagelens eval`
    questions: list[str]
    common: list[str]

    @property
    def pages(self) -> int:
        return sum(map(len, self.texts.values()))

    @property
    def short(self) -> list[str]:
        return [name for name in self.texts if name != "long.pdf"]

    @property
    def filtered(self) -> list[str]:
        """The files that FILTER chooses, which hold a tenth of the pages."""
        return self.short[::5]

    @property
    def pruned(self) -> list[str]:
        return self.short[4::5]


def generate(folder: Path, pages: int, seed: int) -> Inputs:
    language, sizes = Language(seed), {"long.pdf": pages // 2}
    sizes |= {f"{number:05}.pdf": SHORT_PAGES for number in range(pages // 2 // SHORT_PAGES)}
    texts = {name: [language.page() for _ in range(size)] for name, size in sizes.items()}
    (files := folder / "files").mkdir()
    for name, its in texts.items():
        (files / name).write_bytes(pdf(*its))
    (revised := folder / "revised.pdf").write_bytes(pdf(language.page(), *texts["long.pdf"][1:]))
    places = [(name, number) for name, size in sizes.items() for number in range(size)]
    labels = [
        {"text": language.question(texts[name][number]), "relevant": [{"document": name, "page": number + 1}]}
        for name, number in (places[len(places) * at // QUESTIONS] for at in range(QUESTIONS))
    ]
    (path := folder / "questions.jsonl").write_text("\n".join(map(json.dumps, labels)))
    common = [language.common_words() for _ in range(QUESTIONS)]
    return Inputs(files, texts, revised, path, [one["text"] for one in labels], common)
