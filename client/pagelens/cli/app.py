"""The table of commands, the options that they share, and how a failure ends one."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from pagelens.cli import answers, care, documents, indexing, moving, options, queries, status
from pagelens.cli.output import Output
from pagelens.cli.session import Session

app = typer.Typer(
    help="Find the page that answers a question, in PDFs, slides and scans.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pagelens {version('pagelens')}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _where(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Connection", **more)


def _shared(
    context: typer.Context,
    collection: Annotated[str, typer.Option(metavar="NAME", help="The collection.")] = "default",
    as_json: Annotated[bool, typer.Option("--json", envvar="PAGELENS_JSON", help="Print one JSON object.")] = False,
    data: Annotated[Path | None, _where("The data folder. Default: ~/.local/share/pagelens.", metavar="DIR")] = None,
    gateway: Annotated[str | None, _where("A running gateway, instead.", metavar="HOST:PORT")] = None,
    model: Annotated[str, _where("The model of a new collection, or to reindex with.", metavar="NAME_OR_FOLDER")] = "",
    api_key: Annotated[str | None, _where("The gateway's key. Safer in the variable.")] = None,
    tls: Annotated[bool, _where("Use TLS, trusting the public roots.", "--tls")] = False,
    tls_ca: Annotated[Path | None, _where("Use TLS, trusting this CA.")] = None,
    tls_client_cert: Annotated[Path | None, _where("Show this certificate.")] = None,
    tls_client_key: Annotated[Path | None, _where("That certificate's private key.")] = None,
    timeout: Annotated[float | None, _where("Seconds for a short call. Default: 60 with --gateway.", min=0.001)] = None,
) -> Session:
    # What is typed overrules what a variable says.
    typed = {name for name in ("data", "gateway") if options.is_from("COMMANDLINE", context, name)}
    if len(typed) == 1:
        data, gateway = (data, None) if "data" in typed else (None, gateway)
    certificates = {"tls_ca": tls_ca, "tls_client_cert": tls_client_cert, "tls_client_key": tls_client_key}
    settings = {"gateway": gateway, "data": data, "model": model, "api_key": api_key, "tls": tls, **certificates}
    return Session(collection, settings | {"timeout": timeout or (60 if gateway else None)}, Output(as_json))


def _add(name: str, command: Callable[..., bool]) -> None:
    """A command takes a Session and its own options, and returns whether every input succeeded."""
    shared = inspect.signature(_shared).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    def invoke(**values: Any) -> None:
        from pagelens_proto.errors import PagelensError

        session = _shared(**{key: values.pop(key) for key in shared})
        try:
            with session:
                succeeded = command(session, **values)
        except PagelensError as error:
            session.output.failure(str(error), error.reason)
            succeeded = False
        except UnicodeEncodeError:
            session.output.failure("an argument is not UTF-8; check the terminal's encoding", "BAD_REQUEST")
            succeeded = False
        raise typer.Exit(0 if succeeded else 1)

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {one.name: one.annotation for one in parameters}
    app.command(name, help=command.__doc__, context_settings={"auto_envvar_prefix": "PAGELENS"})(invoke)


_add("index", indexing.index)
_add("search", queries.search)
_add("ask", answers.ask)
_add("heatmap", answers.heat_map)
_add("list", documents.list_documents)
_add("update", documents.update)
_add("delete", documents.delete)
_add("eval", queries.evaluate)
_add("status", status.status)
_add("check", care.check)
_add("backup", care.backup)
_add("reindex", care.reindex)
_add("move", moving.move)
# Listed for the help alone: `main` has become the server before this module is imported.
for _name, _text in {
    "serve": "Run a gateway with an embedder of its own, and the web page.",
    "gateway": "Run a gateway, which stores and searches documents.",
    "embedder": "Run an embedder, which serves one model.",
}.items():
    app.command(_name, help=_text, rich_help_panel="Servers")(lambda: None)


def run() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(prog_name="pagelens")
