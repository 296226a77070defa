"""search and eval."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from pagelens.cli import options
from pagelens.cli.output import table
from pagelens.cli.session import Session

if TYPE_CHECKING:
    from pagelens import Hit

Exact = Annotated[bool, typer.Option("--exact", help="Score every page, whatever the collection's size.")]


def search(
    session: Session,
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="The question.")] = None,
    k: Annotated[int, typer.Option("-k", help="How many pages.")] = 10,
    image: Annotated[Path | None, typer.Option(metavar="FILE", help="Search by an image instead.")] = None,
    mode: options.Mode = None,
    exact: Exact = False,
    where: options.Where = None,
    group: options.Groups = None,
    neighbours: Annotated[int | None, typer.Option(help="Also give the text of this many pages either side.")] = None,
) -> bool:
    """Find the pages that answer a question."""
    text = " ".join(words) if words else None
    hits = session.lens.search(
        text, image=image, k=k, mode=mode, exact=exact, where=where, neighbours=neighbours, groups=group
    )
    if hits.note:
        session.output.note(hits.note)
    session.output.result({"hits": hits, "mode": hits.mode, "note": hits.note}, _lines(hits))
    return True


def _lines(hits: list["Hit"]) -> Iterator[str]:
    for rank, hit in enumerate(hits, 1):
        yield f"{rank:2}. {hit.document}  page {hit.page}  score {hit.score:.2f}"
        if hit.snippet:
            yield f"    {hit.snippet}"
        for page, text in hit.neighbours.items():
            yield f"    page {page}: {' '.join(text.split())}"
    if not hits:
        yield "No hits."


def evaluate(
    session: Session,
    queries: Annotated[Path, typer.Argument(metavar="QUERIES.jsonl", help="Questions, with the pages that answer.")],
    mode: options.Mode = None,
    exact: Exact = False,
    where: options.Where = None,
    group: options.Groups = None,
) -> bool:
    """Measure how well searches find the pages that answer your own questions."""
    from pagelens import evaluation

    lens = session.lens
    questions = evaluation.read_questions(queries, evaluation.Names(lens.documents(groups=group)))

    def ask(question: evaluation.Question) -> dict[str, float]:
        within = [question.within] if question.within else None
        find = partial(
            lens.search, question.text, k=evaluation.DEPTH, mode=mode, where=where, documents=within, groups=group
        )
        hits = find(exact=exact)
        true = hits if exact or hits.mode == "keyword" else find(exact=True)
        return evaluation.measure(question, hits) | {"recall_vs_exact": evaluation.overlap(hits, true)}

    scores = []
    with session.output.progress("queries") as update, ThreadPoolExecutor(8) as threads:
        for score in threads.map(ask, questions):
            scores.append(score)
            update("", len(scores), len(questions))
    means = {name: fmean(score[name] for score in scores) for name in scores[0]}
    lines = table([("queries", len(scores)), *((name, f"{mean:.4f}") for name, mean in means.items())])
    session.output.result({**means, "queries": len(scores)}, lines)
    return True
