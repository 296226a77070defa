"""index, list and delete."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagelens.cli.output import count
from pagelens.cli.session import Session

if TYPE_CHECKING:
    from pagelens import IndexReport

Source = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="What files' ids begin with. Default: this machine's name, for a remote gateway."
    ),
]
_NAMED = 10  # of a long list, in the text output


def index(
    session: Session,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")],
    meta: Annotated[list[str] | None, typer.Option(metavar="K=V", help="Metadata. Without any, the old stays.")] = None,
    password: Annotated[str, typer.Option(help="Opens encrypted PDFs. It is not stored.")] = "",
    source: Source = None,
) -> bool:
    """Index PDFs, images and text. A file that was indexed before is replaced, if it has changed."""
    from pagelens import InputsFailed

    metadata, began = _metadata(meta) if meta else None, time.monotonic()
    with session.output.progress("pages") as update:
        try:
            report = session.lens.index(
                paths,
                metadata=metadata,
                password=password,
                source=source,
                progress=lambda now: update(f"{now.files_done:,} of {now.files:,} files, ", now.pages_done, now.pages),
            )
        except InputsFailed as error:
            report = error.results
    seconds = time.monotonic() - began
    for path, failure in report.failed.items():
        session.output.note(f"{path}: {failure}")
    model = next((one.model for one in session.lens.collections() if one.name == session.collection), "")
    failed = [{"path": path, "reason": one.reason, "message": str(one)} for path, one in report.failed.items()]
    fields = {"documents": report.documents, "failed": failed, "skipped": report.skipped, "model": model}
    session.output.result(fields, _summary(report, model, seconds))
    return not report.failed


def _metadata(pairs: list[str]) -> dict[str, str]:
    from pagelens import InvalidInput

    metadata: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not (key and equals):
            raise InvalidInput(f"--meta {pair!r} has no key and value; write it as KEY=VALUE")
        if metadata.setdefault(key, value) != value:
            raise InvalidInput(f"--meta gives {key!r} two values; give it one")
    return metadata


def _summary(report: "IndexReport", model: str, seconds: float) -> Iterator[str]:
    new = [one for one in report.documents if not one.unchanged]
    if new:
        pages = count(sum(one.pages for one in new), "page")
        yield f"Indexed {count(len(new), 'document')}, {pages}, in {seconds:.1f} s with {model}."
    if unchanged := len(report.documents) - len(new):
        yield f"{count(unchanged, 'document')} unchanged."
    if empty := [one for one in new if one.empty_pages]:
        yield f"{count(sum(len(one.empty_pages) for one in empty), 'page')} had nothing that this model can read:"
        yield from _some([f"{one.document}: {_ranges(one.empty_pages)}" for one in empty])
    if report.skipped:
        yield f"Skipped {count(len(report.skipped), 'file')} of other formats:"
        yield from _some(report.skipped)
    if report.failed:
        yield f"{count(len(report.failed), 'file')} failed."


def _some(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_NAMED])
    if len(lines) > _NAMED:
        yield f"  and {len(lines) - _NAMED:,} more, which --json names"


def _ranges(pages: list[int]) -> str:
    known = set(pages)
    firsts, lasts = [page for page in pages if page - 1 not in known], [page for page in pages if page + 1 not in known]
    return ", ".join(f"{first}" + f"-{last}" * (last > first) for first, last in zip(firsts, lasts, strict=True))


def list_documents(session: Session) -> bool:
    """List a collection's documents."""
    from pagelens import NotFound

    try:
        documents = session.lens.documents()
    except NotFound:
        if session.collection != "default":  # a name that was typed may be mistyped
            raise
        documents = []
    lines = (
        "  ".join([f"{count(one.pages, 'page'):>11}", one.document, *(f"{k}={v}" for k, v in one.metadata.items())])
        for one in documents
    )
    session.output.result({"documents": documents}, lines if documents else ["No documents."])
    return True


def delete(
    session: Session,
    documents: Annotated[list[str] | None, typer.Argument(metavar="DOCUMENT...", help="Ids, or files' paths.")] = None,
    source: Source = None,
    everything: Annotated[
        bool, typer.Option("--all", allow_from_autoenv=False, help="Delete the whole collection instead.")
    ] = False,
) -> bool:
    """Delete documents from the index. The files themselves are not touched."""
    from pagelens import InvalidInput, NotFound
    from pagelens.files import printable

    if bool(documents) == everything:
        raise InvalidInput("name the documents to delete, or pass --all, but not both")
    lens = session.lens
    if everything:
        if not lens.delete_collection(session.collection):
            raise NotFound(f"there is no collection {session.collection!r}; `pagelens status` lists them")
        session.output.result({"deleted_collection": session.collection}, [f"Deleted collection {session.collection}."])
        return True
    deleted, missing = [], []
    for name in dict.fromkeys(documents or ()):
        if found := next((one for one in (printable(name), lens.file_id(name, source)) if lens.delete(one)), None):
            deleted.append(found)
        else:
            missing.append(name)
            session.output.note(f"there is no document {name!r}; `pagelens list` shows the ids")
    session.output.result({"deleted": deleted, "missing": missing}, (f"Deleted {name}" for name in deleted))
    return not missing
