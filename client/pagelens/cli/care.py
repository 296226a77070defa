"""check, backup and reindex."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pagelens.cli import options
from pagelens.cli.output import count
from pagelens.cli.session import Session


def check(session: Session) -> bool:
    """Compare everything stored with its checksums, and name what is damaged."""
    report = session.lens.check()
    lines = [
        f"{one.file}: {one.problem}" + f": {one.document} in {one.collection}" * bool(one.document)
        for one in report.damage
    ]
    if not report.damage:
        lines = [f"{count(report.documents, 'document')} and {count(report.pages, 'page')} are intact."]
    elif all(one.document for one in report.damage):
        lines.append("Index these documents again with --force, delete them, or restore a backup.")
    else:
        lines.append("Restore a backup.")
    session.output.result(report, lines)
    return not report.damage


def backup(session: Session, folder: Annotated[Path, typer.Argument(help="A new folder, on this machine.")]) -> bool:
    """Copy all collections while the gateway serves. To restore the copy, name it with --data."""
    from rich.filesize import decimal

    with session.output.progress("MB") as update:
        size = session.lens.backup(folder, progress=lambda done, total: update("", done // 10**6, total // 10**6))
    session.output.result({"folder": str(folder), "bytes": size}, [f"Backed up {decimal(size)} to {folder}."])
    return True


def reindex(
    session: Session,
    storage: options.Storage = None,
    pool: options.Pool = None,
    switch: Annotated[
        bool,
        typer.Option("--switch", "--rollback", allow_from_autoenv=False, help="Then swap it with its standby."),
    ] = False,
) -> bool:
    """Embed a collection again into its standby, with another --model or layout. It resumes if interrupted."""
    name, standby = session.collection, f"{session.collection}~standby"
    with session.output.progress("pages") as update:
        model = session.lens.reindex(
            session.settings["model"], storage=storage, pool=pool, switch=switch, progress=partial(update, "")
        )
    if switch:
        lines = [
            f"{name} now uses {model}.",
            f"To undo that: pagelens reindex --collection {name} --rollback",
            f"To free the old vectors: pagelens delete --collection {standby} --all",
        ]
    else:
        lines = [
            f"{standby} is up to date, with {model}.",
            f"To try it: pagelens eval --collection {standby} QUERIES.jsonl",
            f"To use it: pagelens reindex --collection {name} --switch",
        ]
    session.output.result({"model": model, "standby": standby, "switched": switch}, lines)
    return True
