"""move."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from pagelens.cli.output import count
from pagelens.cli.session import Session

_TLS = ("tls", "tls_ca", "tls_client_cert", "tls_client_key")


def _to(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Destination", **more)


def move(
    session: Session,
    to: Annotated[str | None, _to("A running gateway. TLS is as for --gateway.", metavar="HOST:PORT")] = None,
    to_data: Annotated[Path | None, _to("A data folder, instead.", metavar="DIR")] = None,
    to_collection: Annotated[str, _to("Its name there. Default: the same.", metavar="NAME")] = "",
    to_api_key: Annotated[str | None, _to("Its admin key, if not the same. Safer in the variable.")] = None,
    overwrite: Annotated[
        bool, _to("Replace or delete what differs there.", "--overwrite", allow_from_autoenv=False)
    ] = False,
) -> bool:
    """Copy a collection to another store without embedding it again, and verify it. It resumes if interrupted."""
    from pagelens import Client, InputsFailed, InvalidInput

    if bool(to) == bool(to_data):
        raise InvalidInput("move needs one destination; name it with --to or --to-data")
    settings = {name: session.settings[name] for name in _TLS} | {"api_key": to_api_key or session.settings["api_key"]}
    source = session.lens
    with Client(to, data=to_data, **settings) as target, session.output.progress("pages") as update:
        try:
            report = source.move(target, to_collection=to_collection, overwrite=overwrite, progress=partial(update, ""))
        except InputsFailed as failure:
            report = failure.results
    lines = [f"Copied and verified {count(report.copied, 'document')}; {report.unchanged:,} were there already."]
    if report.deleted:
        lines.append(f"Deleted {count(report.deleted, 'document')} that only the destination had.")
    if report.copied and not report.failed:  # with none copied, the two might be one store
        lines.append("The source is untouched. Delete the collection there once nothing uses it.")
    for name, error in report.failed.items():
        session.output.note(f"{name}: {error}")
    failed = [{"document": name, "reason": one.reason, "message": str(one)} for name, one in report.failed.items()]
    session.output.result(vars(report) | {"failed": failed}, lines)
    return not report.failed
