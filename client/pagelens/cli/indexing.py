"""index."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagelens.cli import options
from pagelens.cli.output import count
from pagelens.cli.session import Session

if TYPE_CHECKING:
    from pagelens import IndexReport

_NAMED = 10  # of a long list, in the text output


def index(
    session: Session,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")],
    meta: options.Meta = None,
    readers: options.Readers = None,
    everyone: options.Everyone = False,
    password: Annotated[str, typer.Option(help="Opens encrypted PDFs. It is not stored.")] = "",
    ocr: Annotated[bool | None, typer.Option(help="Read scans with OCR. Default: only for a text model.")] = None,
    source: options.Source = None,
    prune: Annotated[bool, typer.Option("--prune", help="Delete documents under PATH whose files have gone.")] = False,
    force: Annotated[
        bool,
        typer.Option("--force", allow_from_autoenv=False, help="Store unchanged files again; prune an emptied folder."),
    ] = False,
    storage: options.Storage = None,
    pool: options.Pool = None,
) -> bool:
    """Index PDFs, Office files, images and text. Only what has changed is embedded again."""
    from pagelens import InputsFailed

    metadata, groups, began = options.metadata(meta), options.readers(readers, everyone), time.monotonic()
    session.settings |= {"storage": storage, "pool": pool}
    session.may_create = True
    with session.output.progress("pages", "starting (a first run downloads the model)") as update:
        try:
            report = session.lens.index(
                paths,
                metadata=metadata,
                readers=groups,
                password=password,
                ocr=ocr,
                source=source,
                prune=prune,
                force=force,
                progress=lambda now: update(f"{now.files_done:,} of {now.files:,} files, ", now.pages_done, now.pages),
            )
        except InputsFailed as error:
            report = error.results
    seconds = time.monotonic() - began
    for path, failure in report.failed.items():
        session.output.note(f"{path}: {failure}")
    model = next((one.model for one in session.lens.collections(groups=[]) if one.name == session.collection), "")
    failed = [{"path": path, "reason": one.reason, "message": str(one)} for path, one in report.failed.items()]
    session.output.result(vars(report) | {"failed": failed, "model": model}, _summary(report, model, seconds))
    return not report.failed


def _summary(report: "IndexReport", model: str, seconds: float) -> Iterator[str]:
    new = [one for one in report.documents if not one.unchanged]
    if new:
        pages = count(sum(one.pages for one in new), "page")
        yield f"Indexed {count(len(new), 'document')}, {pages}, in {seconds:.1f} s with {model}."
    if reused := sum(one.pages_reused for one in new):
        yield f"{count(reused, 'page')} had not changed, and needed no embedding."
    if unchanged := len(report.documents) - len(new):
        yield f"{count(unchanged, 'document')} unchanged."
    if empty := [one for one in new if one.empty_pages]:
        yield f"{count(sum(len(one.empty_pages) for one in empty), 'page')} had nothing that this model can read:"
        yield from _some([f"{one.document}: {_ranges(one.empty_pages)}" for one in empty])
    if notes := [f"{one.document}: page {page}: {note}" for one in new for page, note in one.notes.items()]:
        yield "Notes:"
        yield from _some(notes)
    if report.inherited:
        readers = {one.document: ", ".join(one.readers) for one in new}
        yield f"{count(len(report.inherited), 'new document')} took the readers of another:"
        yield from _some([f"{name}: {readers.get(name, '')}, as {other}" for name, other in report.inherited.items()])
    if report.pruned:
        yield f"Pruned {count(len(report.pruned), 'document')}:"
        yield from _some(report.pruned)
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
