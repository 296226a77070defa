"""What the client returns. The fields mean what they do in the messages of the same names."""

from dataclasses import dataclass, field
from typing import Any

from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.metadata import Value, unpack_metadata
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import Embedding


@dataclass(frozen=True)
class Hit:
    document: str
    page: int
    score: float
    snippet: str
    metadata: dict[str, Value]


@dataclass(frozen=True)
class Document:
    document: str
    pages: int
    version: int
    sha256: str
    size: int
    metadata: dict[str, Value]
    empty_pages: list[int]


@dataclass(frozen=True)
class Page:
    text: str
    embedding: Embedding | None


@dataclass(frozen=True)
class Indexed(Document):
    unchanged: bool  # the same bytes were already stored under this id


@dataclass
class IndexReport:
    documents: list[Indexed] = field(default_factory=list)
    failed: dict[str, PagelensError] = field(default_factory=dict)  # by path
    skipped: list[str] = field(default_factory=list)  # a folder's files of other formats


@dataclass(frozen=True)
class Progress:
    files_done: int
    files: int
    pages_done: int
    pages: int  # an estimate, until every file has been opened


class InputsFailed(InvalidInput):
    """Some inputs failed, and all the others finished. `results` is what the call would have returned:
    an IndexReport, or a list with each failed input's error at its index."""

    def __init__(self, failed: dict[str, PagelensError], results: Any) -> None:
        name, first = next(iter(failed.items()))
        super().__init__(f"{name}: {first}" + f" ({len(failed) - 1} more failed)" * (len(failed) > 1), first.reason)
        self.results = results


@dataclass(frozen=True)
class Collection:
    name: str
    model: str
    fingerprint: str
    width: int
    documents: int
    pages: int
    vector_bytes: int


@dataclass(frozen=True)
class Endpoint:
    address: str
    state: str  # waiting, healthy or cooling
    model: str
    fingerprint: str
    device: str
    runtime: str
    fallback: str
    share: float
    inputs_per_second: float
    inputs: int
    last_error: str


@dataclass(frozen=True)
class Status:
    collections: list[Collection]
    endpoints: list[Endpoint]
    kernel: str
    free_disk_bytes: int


def to_hit(hit: gateway_pb2.Hit) -> Hit:
    metadata = unpack_metadata(hit.metadata) if hit.HasField("metadata") else {}
    return Hit(hit.document, hit.page, hit.score, hit.snippet, metadata)


def to_document(one: gateway_pb2.Document) -> Document:
    metadata = unpack_metadata(one.metadata)
    return Document(one.document, one.pages, one.version, one.sha256, one.size, metadata, list(one.empty_pages))


def to_collection(one: gateway_pb2.Collection) -> Collection:
    return Collection(**{name: getattr(one, name) for name in Collection.__annotations__})


def to_status(status: gateway_pb2.StatusResponse) -> Status:
    collections = [to_collection(one) for one in status.collections]
    endpoints = [
        Endpoint(
            one.address,
            gateway_pb2.EndpointState.Name(one.state).removeprefix("ENDPOINT_STATE_").lower(),
            *(one.model.name, one.model.fingerprint, one.model.device, one.model.runtime, one.model.fallback),
            *(one.share, one.inputs_per_second, one.inputs, one.last_error),
        )
        for one in status.endpoints
    ]
    return Status(collections, endpoints, status.kernel, status.free_disk_bytes)
