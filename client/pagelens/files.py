"""From the paths that a user names to the files to index, and their ids."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.formats import FORMATS, extension

PathLike = str | os.PathLike[str]

_STORED = ("catalog.sqlite", "segments")


def printable(path: PathLike) -> str:
    """Bytes of a name that are not UTF-8 become \\xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")


def absolute(path: PathLike) -> Path:
    """One path for a file however its folder was reached. A link to a file keeps its own name."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def document_id(path: Path, source: str) -> str:
    return f"{source}:" * bool(source) + printable(path)


def path_of(document: str, source: str) -> Path | None:
    """None for an id that is not one of this source's files."""
    prefix = f"{source}:" * bool(source)
    return Path(document.removeprefix(prefix)) if document.startswith(f"{prefix}/") else None


def is_data_folder(path: Path) -> bool:
    """A backup has a catalog, and no lock until it is served."""
    return (path / "run" / "gateway.lock").exists() or all((path / name).exists() for name in _STORED)


def is_missing(path: Path) -> bool:
    """Not merely out of reach."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        pass
    return False


def unreadable(error: OSError) -> InvalidInput:
    advice = "check the path" if isinstance(error, FileNotFoundError) else "check that you can open it"
    return InvalidInput(f"{(error.strerror or str(error)).lower()}; {advice}", "UNREADABLE")


@dataclass
class Found:
    roots: list[Path] = field(default_factory=list)
    sizes: dict[Path, int] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, PagelensError] = field(default_factory=dict)


def find_files(paths: Iterable[PathLike]) -> Found:
    """A file that is named is always tried. A folder gives its supported files, less hidden and lock files."""
    found, seen = Found(), set[tuple[int, int]]()

    def visit(path: Path, named: bool) -> list[Path]:
        if path.is_dir():
            status = path.stat()
            # Links can lead in a circle, and a data folder holds copies of what is already indexed.
            if (status.st_dev, status.st_ino) in seen or is_data_folder(path):
                return []
            seen.add((status.st_dev, status.st_ino))
            return sorted((child for child in path.iterdir() if not child.name.startswith((".", "~$"))), reverse=True)
        if not named and extension(path.name) not in FORMATS:
            found.skipped.append(printable(path))
        elif path.is_file():
            found.sizes[path] = path.stat().st_size
        else:
            path.stat()
            found.failed[printable(path)] = InvalidInput("it is not a regular file; save it as one", "UNSUPPORTED")
        return []

    for given in paths:
        if not os.fspath(given):  # an unset shell variable, which would otherwise mean the current folder
            found.failed["''"] = InvalidInput("the path is empty; name a file or a folder")
            continue
        root = absolute(given)
        found.roots.append(root)
        stack = [root]
        while stack:
            path = stack.pop()
            try:
                stack += visit(path, path is root)
            except OSError as error:
                found.failed[printable(path)] = unreadable(error)
    return found
