"""The names that `pagelens` exports."""

from pagelens.async_client import AsyncClient
from pagelens.client import Client
from pagelens.results import (
    Collection,
    Document,
    Endpoint,
    Hit,
    Indexed,
    IndexReport,
    InputsFailed,
    Page,
    Progress,
    Status,
)
from pagelens_proto.errors import (
    Busy,
    Conflict,
    DeadlineExceeded,
    InvalidInput,
    NotFound,
    PagelensError,
    SetupError,
    StorageError,
    Unauthenticated,
    Unavailable,
)
from pagelens_proto.vectors import Embedding

__all__ = [
    "AsyncClient",
    "Busy",
    "Client",
    "Collection",
    "Conflict",
    "DeadlineExceeded",
    "Document",
    "Embedding",
    "Endpoint",
    "Hit",
    "IndexReport",
    "Indexed",
    "InputsFailed",
    "InvalidInput",
    "NotFound",
    "Page",
    "PagelensError",
    "Progress",
    "SetupError",
    "Status",
    "StorageError",
    "Unauthenticated",
    "Unavailable",
]
