"""list, update and delete."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from pagelens.cli import options
from pagelens.cli.output import count
from pagelens.cli.session import Session

_NAMES = "Ids, files' paths, or folders' paths that end in /."


def list_documents(session: Session, where: options.Where = None, group: options.Groups = None) -> bool:
    """List a collection's documents."""
    from pagelens import NotFound

    try:
        documents = session.lens.documents(where=where, groups=group)
    except NotFound:
        if session.collection != "default":  # a name that was typed may be mistyped
            raise
        documents = []
    lines = (
        "  ".join(
            [
                f"{count(one.pages, 'page'):>11}",
                one.document,
                *(f"{k}={v}" for k, v in one.metadata.items()),
                *(f"[{name}]" for name in one.readers),
            ]
        )
        for one in documents
    )
    session.output.result({"documents": documents}, lines if documents else ["No documents."])
    return True


def update(
    session: Session,
    documents: Annotated[list[str], typer.Argument(metavar="DOCUMENT...", help=_NAMES)],
    meta: options.Meta = None,
    readers: options.Readers = None,
    everyone: options.Everyone = False,
    source: options.Source = None,
) -> bool:
    """Replace documents' metadata or readers, without their files."""
    from pagelens import InvalidInput, NotFound

    labels = {"metadata": options.metadata(meta), "readers": options.readers(readers, everyone)}
    if not any(labels.values()):
        raise InvalidInput("there is nothing to change; give --meta, --readers or --everyone")

    def change(document: str) -> bool:
        with suppress(NotFound):
            return bool(session.lens.update(document, **labels))  # type: ignore[arg-type]
        return False

    return _each(session, documents, source, change, "updated")


def delete(
    session: Session,
    documents: Annotated[list[str] | None, typer.Argument(metavar="DOCUMENT...", help=_NAMES)] = None,
    source: options.Source = None,
    everything: Annotated[
        bool, typer.Option("--all", allow_from_autoenv=False, help="Delete the whole collection instead.")
    ] = False,
) -> bool:
    """Delete documents from the index. The files themselves are not touched."""
    from pagelens import InvalidInput, NotFound

    if bool(documents) == everything:
        raise InvalidInput("name the documents to delete, or pass --all, but not both")
    lens = session.lens
    if everything:
        if not lens.delete_collection(session.collection):
            raise NotFound(f"there is no collection {session.collection!r}; `pagelens status` lists them")
        session.output.result({"deleted_collection": session.collection}, [f"Deleted collection {session.collection}."])
        return True
    succeeded = _each(session, documents or [], source, partial(lens.delete, settle=False), "deleted")
    if not session.settings["gateway"]:
        lens.optimize()
    return succeeded


def _each(session: Session, names: list[str], source: str | None, act: Callable[[str], bool], verb: str) -> bool:
    """A name is an id as it stands, or else a path."""
    from pagelens.files import printable

    done, missing = [], []
    for name in dict.fromkeys(names):
        path = session.lens.file_id(name, source)
        found = [*islice(filter(act, dict.fromkeys([printable(name), path])), 1)]
        if not found and name.endswith("/") and name.strip("/"):  # "$UNSET/" is not to mean everything
            found = [*filter(act, [one.document for one in session.lens.documents(prefix=f"{path}/")])]
        done += found
        if not found:
            missing.append(name)
            folder = Path(name).is_dir() and not name.endswith("/")
            advice = "end a folder's path in /" if name and folder else "`pagelens list` shows the ids"
            session.output.note(f"there is no document {name!r}; {advice}")
    session.output.result({verb: done, "missing": missing}, (f"{verb.title()} {name}" for name in done))
    return not missing
