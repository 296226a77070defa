"""Results on standard output, and everything else on standard error."""

import dataclasses
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# File names and page text are not to move the cursor, or start a new line of output.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


@dataclasses.dataclass
class Output:
    as_json: bool

    def result(self, fields: Any, lines: Iterable[str]) -> None:
        if self.as_json:
            print(json.dumps(fields, default=vars))
        else:
            sys.stdout.writelines(f"{plain(line)}\n" for line in lines)

    def note(self, message: str) -> None:
        print(f"pagelens: {plain(message)}", file=sys.stderr)

    def failure(self, message: str, reason: str) -> None:
        self.note(message)
        self.result({"error": {"reason": reason, "message": message}}, [])

    @contextmanager
    def progress(self, unit: str, waiting: str = "starting") -> Iterator[Callable[[str, int, int], None]]:
        """Gives a function of (description, done, total). Without a terminal it writes a line every ten seconds."""
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeRemainingColumn())
        with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            bar.add_task(waiting, total=None)
            (task,) = bar.tasks
            written = time.monotonic()

            def update(description: str, done: int, total: int) -> None:
                nonlocal written
                if done:
                    text = f"{description}{done:,} of {total:,} {unit}, {task.speed or 0:,.1f} a second"
                    bar.update(task.id, description=text, completed=done, total=total)
                    if not console.is_terminal and time.monotonic() - written > 10:
                        written = time.monotonic()
                        self.note(f"{text}, {task.time_remaining or 0:,.0f} s left")

            yield update
