"""What one command works with. The client is made on first use, so a mistake is caught before a gateway starts."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pagelens.cli.output import Output

if TYPE_CHECKING:
    from pagelens import Client


@dataclass
class Session:
    collection: str
    settings: dict[str, Any]
    output: Output

    @cached_property
    def lens(self) -> "Client":
        from pagelens import Client

        return Client(collection=self.collection, **self.settings)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if "lens" in vars(self):
            self.lens.close()
