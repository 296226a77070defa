"""Every option of every command. `python -m tests.docs.settings` writes their tables into docs/configuration.md."""

import re
from collections import defaultdict
from functools import cache

import typer

from pagelens.cli.app import app
from pagelens_embedder.__main__ import main as embedder
from pagelens_gateway.__main__ import main as gateway
from tests.support.processes import ROOT

PAGE = ROOT / "docs" / "configuration.md"
_SERVERS = {"serve": gateway, "gateway": gateway, "embedder": embedder}


@cache
def options():
    """By command."""
    commands = dict(typer.main.get_command(app).commands)
    for name, main in _SERVERS.items():
        (server := typer.Typer(add_completion=False)).command()(main)
        commands[name] = typer.main.get_command(server)
    return {
        name: [one for one in command.params if one.opts[0].startswith("-") and not one.hidden]
        for name, command in commands.items()
    }


def flags(command):
    return {"--help", *(flag for one in options()[command] for flag in (*one.opts, *one.secondary_opts))}


def variable(option):
    return option.envvar or (f"PAGELENS_{option.name.upper()}" if option.allow_from_autoenv else None)


def _cells(option):
    default = getattr(option.default, "value", option.default)
    choices = option.type_descriptor.choices if option.type_descriptor.is_choice else ()
    value = option.metavar or "\\|".join(getattr(one, "value", one) for one in choices)
    return (
        ", ".join(f"`{f'{flag} {value}'.strip()}`" for flag in (*option.opts, *option.secondary_opts)),
        f"`{variable(option)}`" if variable(option) else "none",
        "" if default is None or default is False or default == "" else f"`{default}`",
        option.help,
    )


def _table(rows, *more):
    lines = [("option", "variable", "default", "meaning", *more), ("---",) * (4 + len(more)), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _tables():
    users = defaultdict(list)
    for command, its in options().items():
        for option in its if command != "serve" else ():
            users[command in _SERVERS, _cells(option)].append(command)
    clients = [name for name in options() if name not in _SERVERS]

    def only(*commands):
        return _table(cells for (_, cells), found in users.items() if found == [*commands])

    single = [
        (*cells, ", ".join(f"`{name}`" for name in found))
        for (server, cells), found in users.items()
        if not server and found != clients
    ]
    return {
        "Every command but the servers": only(*clients),
        "Single commands": _table(single, "commands"),
        "Both servers": only("gateway", "embedder"),
        "The gateway": only("gateway"),
        "The embedder": only("embedder"),
    }


def up_to_date(page):
    """The page, with a fresh table at the end of each section that has one."""
    sections, tables = re.split(r"^(?=## )", page, flags=re.MULTILINE), _tables()
    for at, section in enumerate(sections):
        if table := tables.pop(section.partition("\n")[0].removeprefix("## "), None):
            sections[at] = f"{section.partition('| option |')[0]}{table}\n"
    assert not tables, "a section is missing"
    return "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
