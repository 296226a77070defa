"""Find the page that answers a question. Start with `Client` or `AsyncClient`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pagelens.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pagelens --help` and the exec of a server do not load gRPC and NumPy.
    if name == "__all__" or name[0].isupper():
        return getattr(import_module("pagelens.api"), name)
    raise AttributeError(f"module 'pagelens' has no attribute {name!r}")
