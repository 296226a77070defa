"""The labelled sets that the text model is measured on, and their vectors, kept between runs."""

import csv
import gzip
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2

from pagelens_embedder.model import Model
from pagelens_proto.vectors import Floats

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pagelens-bench"
_CHUNK_PAGES = 64


@dataclass(frozen=True)
class Question:
    text: str
    relevant: set[str]
    within: str = ""  # Only pages whose id starts with this are ranked.


@dataclass(frozen=True)
class Labelled:
    name: str
    cutoff: int
    pages: dict[str, str]
    questions: list[Question]


def scifact(data: Path) -> Labelled:
    folder = data / "scifact"
    with gzip.open(folder / "corpus.jsonl.gz", "rt") as lines:
        pages = {row["_id"]: f"{row['title']} {row['text']}" for row in map(json.loads, lines)}
    texts = {row["_id"]: row["text"] for row in _rows(folder / "queries.jsonl")}
    questions: dict[str, Question] = {}
    with (folder / "qrels" / "test.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            question = questions.setdefault(row["query-id"], Question(texts[row["query-id"]], set()))
            question.relevant.add(row["corpus-id"])
    return Labelled("scifact", 10, pages, list(questions.values()))


def reports(data: Path) -> Labelled:
    """The text layer only. A page without one is never found, and still counts as relevant."""
    folder, pages = data / "reports", {}
    for path in sorted((folder / "docs").glob("*.pdf")):
        with pypdfium2.PdfDocument(path) as document:
            for number, page in enumerate(document, 1):
                if (text := page.get_textpage().get_text_bounded()).strip():
                    pages[f"{path.name}#{number}"] = text
    questions = [
        Question(row["text"], {f"{page['document']}#{page['page']}" for page in row["relevant"]}, f"{row['within']}#")
        for row in _rows(folder / "queries.jsonl")
    ]
    return Labelled("reports", 5, pages, questions)


def embed(model: Model[Any], texts: list[str], query: bool) -> list[Floats]:
    return [embedding.vectors for embedding in model.embed([model.prepare(text, query) for text in texts])]


def page_vectors(model: Model[Any], key: str, labelled: Labelled) -> Iterator[Floats]:
    """Each page's vectors, stored as float16 in chunks under `key`, so that a stopped run resumes."""
    folder, texts = CACHE / key / labelled.name, list(labelled.pages.values())
    folder.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(texts), _CHUNK_PAGES):
        path = folder / f"{start}.npz"
        if not path.exists():
            vectors = embed(model, texts[start : start + _CHUNK_PAGES], query=False)
            np.savez(partial := path.with_suffix(".partial.npz"), *(page.astype(np.float16) for page in vectors))
            partial.rename(path)
        with np.load(path) as chunk:
            yield from (page.astype(np.float32) for page in chunk.values())


def _rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]
