"""Options that several commands take."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from pagelens import requests

Source = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What files' ids begin with. Default: this machine, for a remote gateway."),
]
Meta = Annotated[list[str] | None, typer.Option(metavar="K=V", help="Metadata. Without any, the old stays.")]
Readers = Annotated[
    list[str] | None, typer.Option(metavar="GROUP", help="Only this group may read. Without any, the old stay.")
]
Everyone = Annotated[bool, typer.Option("--everyone", allow_from_autoenv=False, help="Let everyone read.")]
Where = Annotated[str | None, typer.Option(metavar="EXPR", help="Such as: year >= 2024 and team in (legal, sales).")]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="GROUP", help="Read as an end user in this group.")
]
Storage = Annotated[Literal["int8", "bits"] | None, typer.Option(help="bits is 8 times smaller, and less accurate.")]
Pool = Annotated[int | None, typer.Option(min=1, help="Keep one vector in this many.")]


def metadata(pairs: list[str] | None) -> dict[str, str] | None:
    from pagelens import InvalidInput

    metadata: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = map(str.strip, pair.partition("="))
        if not (key and equals):
            raise InvalidInput(f"--meta {pair!r} has no key and value; write it as KEY=VALUE")
        if metadata.setdefault(key, value) != value:
            raise InvalidInput(f"--meta gives {key!r} two values; give it one")
    return metadata or None


def readers(groups: list[str] | None, everyone: bool) -> "requests.Readers | None":
    from pagelens import EVERYONE, InvalidInput

    if groups and everyone:
        raise InvalidInput("--readers and --everyone contradict each other; give one")
    for group in groups or ():
        if "," in group and "=" not in group:  # a directory's distinguished name has both
            raise InvalidInput(f"{group!r} could be one group or several; repeat --readers for each")
    return EVERYONE if everyone else groups or None
