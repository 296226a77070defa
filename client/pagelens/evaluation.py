"""How well searches find the pages that a file of questions says they should."""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pagelens.files import unreadable
from pagelens.results import Document, Hit
from pagelens_proto.errors import InvalidInput

DEPTH = 10

Label = tuple[str, int | None]  # a document, and a page or any page


@dataclass(frozen=True)
class Question:
    text: str
    within: str | None
    relevant: frozenset[Label]


class Names:
    """Finds a document by whole path components from the end of its id."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._by_last: defaultdict[str, list[Document]] = defaultdict(list)
        for one in documents:
            self._by_last[_composed(one.document).rpartition("/")[2]].append(one)

    def find(self, name: str) -> Document:
        wanted = _composed(name)
        candidates = self._by_last.get(wanted.rpartition("/")[2], [])
        ending = f":{wanted}" if wanted.startswith("/") else f"/{wanted.removeprefix('./')}"
        found = [one for one in candidates if _composed(one.document) == wanted]
        found = found or [one for one in candidates if _composed(one.document).endswith(ending)]
        if not found:
            raise InvalidInput(f"no document's id ends in {name!r}; index it, or correct the name")
        if len(found) > 1:
            raise InvalidInput(
                f"{name!r} is ambiguous ({found[0].document}, {found[1].document}); give more of its path"
            )
        return found[0]


def _composed(name: str) -> str:
    """macOS often keeps the accents of a file's name apart from their letters, and a keyboard does not."""
    return unicodedata.normalize("NFC", name)


def read_questions(path: Path, names: Names) -> list[Question]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InvalidInput(f"{path}: {unreadable(error)}") from error
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from error
    questions = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                questions.append(_question(json.loads(line), names))
        except json.JSONDecodeError as error:
            raise InvalidInput(f"{path}, line {number}: {error.msg}; write one JSON object on each line") from error
        except InvalidInput as error:
            raise InvalidInput(f"{path}, line {number}: {error}") from error
    if not questions:
        raise InvalidInput(f"{path} holds no questions; write one JSON object on each line")
    return questions


def _question(fields: Any, names: Names) -> Question:
    match fields:
        case {"text": str(text), "relevant": [_, *_] as relevant, **rest} if str(text).strip():
            # A misspelt `within` would change the result without a word.
            for key in rest.keys() - {"within"}:
                if get_close_matches(str(key).strip().lower(), ["within"], cutoff=0.82):
                    raise InvalidInput(f'{key!r} is not a field; write "within"')
            within = names.find(str(rest["within"])).document if rest.get("within") else None
            return Question(text, within, frozenset(_label(one, names) for one in relevant))
    raise InvalidInput('a question needs "text", and "relevant" with at least one entry; add them')


def _label(fields: Any, names: Names) -> Label:
    match fields:
        case {"document": str(name), **rest} if not rest:
            return names.find(name).document, None
        case {"document": str(name), "page": written} if digits := re.fullmatch(r"([0-9]{1,9})(\.0)?", str(written)):
            document, page = names.find(name), int(digits[1])  # data frames write 3 as 3.0, and spreadsheets as "3"
            if not 1 <= page <= document.pages:
                raise InvalidInput(f"{name} has pages 1 to {document.pages}, and no page {page}; count from 1")
            return document.document, page
    raise InvalidInput(f'{json.dumps(fields)} is not a relevant page; write {{"document": "report.pdf", "page": 5}}')


def measure(question: Question, hits: Sequence[Hit]) -> dict[str, float]:
    """Each label counts once, at the first hit that meets it."""
    unmet, ranks = set(question.relevant), []
    for rank, hit in enumerate(hits):
        if label := next((one for one in ((hit.document, hit.page), (hit.document, None)) if one in unmet), None):
            unmet.remove(label)
            ranks.append(rank)

    def gain(at: Iterable[int], depth: int) -> float:
        return sum(1 / math.log2(rank + 2) for rank in at if rank < depth)

    ideal = range(len(question.relevant))
    return {
        **{f"ndcg@{depth}": gain(ranks, depth) / gain(ideal, depth) for depth in (5, DEPTH)},
        **{f"recall@{depth}": sum(rank < depth for rank in ranks) / len(ideal) for depth in (5, DEPTH)},
    }


def overlap(hits: Sequence[Hit], true: Sequence[Hit]) -> float:
    """The share of the exact search's hits that were found."""
    places = {(hit.document, hit.page) for hit in hits}
    return sum((hit.document, hit.page) in places for hit in true) / len(true) if true else 1.0
