"""ask and heatmap."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pagelens.cli import options
from pagelens.cli.output import plain, table
from pagelens.cli.session import Session

if TYPE_CHECKING:
    from pagelens import Answer


def ask(
    session: Session,
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="The question.")],
    k: Annotated[int, typer.Option("-k", help="How many pages the model is shown.")] = 5,
    mode: options.Mode = None,
    where: options.Where = None,
    group: options.Groups = None,
) -> bool:
    """Answer a question from the best pages, with the language model at PAGELENS_ASK_URL."""

    def show(text: str) -> None:
        if not session.output.as_json:
            print("\n".join(map(plain, text.replace("\t", " ").replace("\r", "").split("\n"))), end="", flush=True)

    answer = session.lens.ask(" ".join(words), k=k, mode=mode, where=where, groups=group, on_text=show)
    fields = {
        "answer": answer.text,
        "citations": [{"number": n, "document": hit.document, "page": hit.page} for n, hit in answer.citations.items()],
        "hits": answer.hits,
        "notes": (notes := [note for note in (answer.hits.note, *answer.notes) if note]),
        "error": answer.error and {"reason": answer.error.reason, "message": str(answer.error)},
    }
    session.output.result(fields, _sources(answer))
    for note in [*notes, str(answer.error)] if answer.error else notes:
        session.output.note(note)
    return answer.error is None


def _sources(answer: "Answer") -> Iterator[str]:
    if answer.text:
        yield from ("", "")
    for number, hit in enumerate(answer.hits, 1):
        yield f"[{number}] {hit.document}  page {hit.page}" + "  (cited)" * (number in answer.citations)
        if hit.snippet and not answer.text:
            yield f"    {hit.snippet}"


def heat_map(
    session: Session,
    document: Annotated[str, typer.Argument(metavar="DOCUMENT", help="An id, or a file's path.")],
    page: Annotated[int, typer.Argument(metavar="PAGE")],
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="The query.")] = None,
    image: Annotated[Path | None, typer.Option(metavar="FILE", help="An image as the query instead.")] = None,
    word: Annotated[str, typer.Option(help="Show this word of the query alone.")] = "",
    png: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the page with the map on it.")] = None,
    mode: options.Mode = None,
    source: options.Source = None,
    group: options.Groups = None,
) -> bool:
    """Show where a page matches a query."""
    from pagelens import InvalidInput, NotFound
    from pagelens.files import printable

    lens, text = session.lens, " ".join(words) if words else None
    of = partial(lens.heat_map, page=page, text=text, image=image, word=word, mode=mode, png=bool(png), groups=group)
    try:
        lens.get(document := printable(name := document), groups=group)
    except NotFound:
        document = lens.file_id(name, source)
    found = of(document)
    try:
        if png:
            png.write_bytes(found.png)
    except OSError as error:
        raise InvalidInput(f"cannot write {png}: {error.strerror}; name another --png") from error
    rows = [("word", "score", "best match")]
    for one, its in found.words.items():
        best = its.regions[0] if its.regions else None
        place = f"{best.box[0]:.0%} across, {best.box[1]:.0%} down" if best and best.box else ""
        rows.append(
            (one, f"{its.score:.2f}", f"{found.text[slice(*best.span)]}  {place}" if best and best.span else place)
        )
    fields = {"regions": found.regions, "words": found.words, "text": found.text}
    session.output.result(fields, [*(table(rows) if found.words else ()), *[f"Wrote {png}"] * bool(png)])
    return True
