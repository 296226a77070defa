"""status."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pagelens.cli import options
from pagelens.cli.output import table
from pagelens.cli.session import Session

if TYPE_CHECKING:
    from pagelens import Status


def status(session: Session, group: options.Groups = None) -> bool:
    """Show the collections, and each embedder's state, share, rate and last error."""
    found = session.lens.status(groups=group)
    session.output.result(found, _lines(found))
    return True


def _lines(found: "Status") -> Iterator[str]:
    from rich.filesize import decimal

    collections = [
        (
            one.name,
            f"{one.documents:,}",
            f"{one.pages:,}",
            decimal(one.vector_bytes),
            one.storage + f", pool {one.pool}" * (one.pool > 1),
            "-" if one.recall is None else f"{one.recall:.3f}",
            one.model or f"own, width {one.width}",
        )
        for one in found.collections
    ]
    yield from (
        table([("COLLECTION", "DOCUMENTS", "PAGES", "VECTORS", "STORAGE", "RECALL", "MODEL"), *collections])
        if collections
        else ["No collections."]
    )
    if not found.kernel:  # the rest is for operators
        return
    yield ""
    endpoints = [
        (
            one.address,
            one.state,
            f"{one.share:.0%}",
            f"{one.inputs_per_second:.1f}",
            one.model,
            one.device,
            one.last_error,
        )
        for one in found.endpoints
    ]
    heading = ("EMBEDDER", "STATE", "SHARE", "INPUTS/S", "MODEL", "DEVICE", "LAST ERROR")
    yield from table([heading, *endpoints]) if endpoints else ["No embedder is running."]
    yield from (f"{one.address} is not on its fastest path: {one.fallback}" for one in found.endpoints if one.fallback)
    yield ""
    yield f"Kernel: {found.kernel}. Free disk: {decimal(found.free_disk_bytes)}."
