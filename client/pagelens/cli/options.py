"""Options that several commands take."""

import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from pagelens import requests


def is_from(source: str, context: typer.Context, name: str) -> bool:
    """`source` is COMMANDLINE or ENVIRONMENT."""
    return getattr(context.get_parameter_source(name), "name", "") == source


def _repeated(metavar: str, text: str) -> Any:
    """Its variable holds one value a line. Typer would split it at spaces, and make two groups of "Domain Users"."""

    def whole(context: typer.Context, option: typer.CallbackParam, values: list[str] | None) -> list[str] | None:
        if option.name and is_from("ENVIRONMENT", context, option.name):
            return os.environ[f"PAGELENS_{option.name.upper()}"].strip().splitlines()
        return values

    return typer.Option(metavar=metavar, help=text, callback=whole)


Source = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What files' ids begin with. Default: this machine, for a remote gateway."),
]
Meta = Annotated[list[str] | None, _repeated("K=V", "Metadata, which replaces all the old. Without any, that stays.")]
Readers = Annotated[list[str] | None, _repeated("GROUP", "Only this group may read. Without any, the old stay.")]
Everyone = Annotated[bool, typer.Option("--everyone", allow_from_autoenv=False, help="Let everyone read.")]
Where = Annotated[str | None, typer.Option(metavar="EXPR", help="Such as: year >= 2024 and team in (legal, sales).")]
Groups = Annotated[list[str] | None, _repeated("GROUP", "Read as an end user in this group.")]
Mode = Annotated[
    Literal["maxsim", "keyword", "hybrid"] | None,
    typer.Option(help="Default: hybrid for a text model, maxsim for a visual one."),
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
