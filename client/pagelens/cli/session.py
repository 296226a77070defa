"""What one command works with. The client is made on first use, so a mistake is caught before a gateway starts."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pagelens.cli.output import Output

if TYPE_CHECKING:
    from pagelens import Client


@dataclass
class Session:
    collection: str
    settings: dict[str, Any]
    output: Output
    may_create: bool = False  # the data folder

    @cached_property
    def lens(self) -> "Client":
        from pagelens import Client

        if self.settings["data"] and not self.settings["gateway"]:
            _check_data(self.settings["data"].expanduser(), self.may_create)
        return Client(collection=self.collection, **self.settings)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if "lens" in vars(self):
            self.lens.close()


def _check_data(folder: Path, may_create: bool) -> None:
    """A mistyped folder would otherwise be made on the spot, and be found intact or be backed up."""
    from pagelens import SetupError
    from pagelens.files import is_data_folder

    if not folder.exists() and not may_create:
        raise SetupError(f"there is no data folder {folder}; correct --data, or index something into it")
    if folder.is_dir() and not is_data_folder(folder) and _holds_documents(folder):
        raise SetupError(f"{folder} holds files of its own; --data names a folder for the index, so name a new one")


def _holds_documents(folder: Path) -> bool:
    from pagelens_proto.formats import FORMATS, extension

    return any(extension(one.name) in FORMATS for one in folder.glob("[!.]*.*"))
