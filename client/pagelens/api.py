"""The names that `pagelens` exports."""

from pagelens.async_client import AsyncClient
from pagelens.client import Client
from pagelens.requests import EVERYONE
from pagelens.results import (
    CheckReport,
    Collection,
    Damage,
    Document,
    Endpoint,
    Hit,
    Hits,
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
    Forbidden,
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
    "EVERYONE",
    "AsyncClient",
    "Busy",
    "CheckReport",
    "Client",
    "Collection",
    "Conflict",
    "Damage",
    "DeadlineExceeded",
    "Document",
    "Embedding",
    "Endpoint",
    "Forbidden",
    "Hit",
    "Hits",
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
