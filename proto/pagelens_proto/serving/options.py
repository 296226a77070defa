"""The settings that both servers take, and how they start and end."""

import os
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pagelens_proto.errors import PagelensError


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class Device(StrEnum):
    auto = "auto"
    cuda = "cuda"
    mps = "mps"
    cpu = "cpu"


_ACCESS, _INSIGHT = "Access", "Insight"

Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve gRPC.")]
ApiKey = Annotated[
    str | None,
    typer.Option(help="The key that callers must send; several, with commas, to rotate.", rich_help_panel=_ACCESS),
]
NoAuth = Annotated[bool, typer.Option("--no-auth", help="Serve beyond loopback with no key.", rich_help_panel=_ACCESS)]
TlsCert = Annotated[Path | None, typer.Option(help="Serve TLS with this PEM certificate.", rich_help_panel=_ACCESS)]
TlsKey = Annotated[Path | None, typer.Option(help="The certificate's private key.", rich_help_panel=_ACCESS)]
TlsClientCa = Annotated[
    Path | None, typer.Option(help="Accept only callers whose certificate this CA signed.", rich_help_panel=_ACCESS)
]
Health = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Also serve health checks here, with no TLS.", rich_help_panel=_INSIGHT),
]
Http = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics here.", rich_help_panel=_INSIGHT)]
Otlp = Annotated[str | None, typer.Option(metavar="URL", help="Send traces here, by gRPC.", rich_help_panel=_INSIGHT)]
Level = Annotated[LogLevel, typer.Option(help="The least that is logged.", rich_help_panel=_INSIGHT)]
DrainSeconds = Annotated[float, typer.Option(min=0, help="How long calls in flight may take after SIGTERM.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Compute threads. Default: the container's CPU limit.")]
# Set by the program that starts this one. That program waits for a line of standard output: "ready", or an error.
Attached = Annotated[bool, typer.Option("--attached", hidden=True)]


def run_server(command: Callable[..., None], name: str) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(context_settings={"auto_envvar_prefix": "PAGELENS"})(command)
    status = 0
    try:
        app(prog_name=f"pagelens {name}")
    except PagelensError as error:
        if "--attached" in sys.argv:
            print(error)
        else:
            print(f"pagelens: {error}", file=sys.stderr)
        status = 1
    except SystemExit as ended:
        status = int(ended.code or 0)
    sys.stdout.flush()
    sys.stderr.flush()
    # Everything is closed by now, but a thread stuck in a model or a disk would hold up a normal exit.
    os._exit(status)
