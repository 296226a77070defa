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
    maxsim: float | None = None
    token_score: float | None = None
    neighbours: dict[int, str] = field(default_factory=dict)  # text by page


class Hits(list[Hit]):
    """Best first, with the mode that ranked them, and a note if the model could not read the query."""

    mode = note = ""


@dataclass
class Answer:
    text: str = ""
    hits: Hits = field(default_factory=Hits)
    citations: dict[int, Hit] = field(default_factory=dict)  # by the [number] in the text; only pages that were sent
    notes: list[str] = field(default_factory=list)
    error: PagelensError | None = None  # why there is no text, or no more of it


@dataclass(frozen=True)
class Region:
    weight: float
    box: tuple[float, float, float, float] | None  # left, top, right and bottom, from 0 to 1
    span: tuple[int, int] | None  # in the page's text


@dataclass(frozen=True)
class WordMap:
    score: float
    regions: list[Region]


@dataclass(frozen=True)
class HeatMap:
    regions: list[Region]
    words: dict[str, WordMap]
    text: str
    png: bytes = field(repr=False)


@dataclass(frozen=True)
class Document:
    document: str
    pages: int
    version: int
    sha256: str
    size: int
    metadata: dict[str, Value]
    empty_pages: list[int]
    readers: list[str] = field(default_factory=list)  # empty if everyone may read it
    notes: dict[int, str] = field(default_factory=dict)  # by page


@dataclass(frozen=True)
class Page:
    text: str
    embedding: Embedding | None


@dataclass(frozen=True)
class Indexed(Document):
    unchanged: bool = False  # the same bytes were already stored under this id
    pages_reused: int = 0


@dataclass
class IndexReport:
    documents: list[Indexed] = field(default_factory=list)
    failed: dict[str, PagelensError] = field(default_factory=dict)  # by path
    skipped: list[str] = field(default_factory=list)  # a folder's files of other formats
    pruned: list[str] = field(default_factory=list)
    inherited: dict[str, str] = field(default_factory=dict)  # new documents, and the one whose readers each took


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
        self.failed, self.results = failed, results

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can leave a worker process. By default only its message would be kept."""
        return type(self), (self.failed, self.results)


@dataclass(frozen=True)
class Collection:
    name: str
    model: str
    fingerprint: str
    width: int
    documents: int
    pages: int
    vector_bytes: int
    audited_queries: int
    caution: int
    recall: float | None
    storage: str
    pool: int


@dataclass(frozen=True)
class Damage:
    file: str
    problem: str
    collection: str
    document: str


@dataclass(frozen=True)
class CheckReport:
    damage: list[Damage]
    documents: int
    pages: int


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


def _word(name: str) -> str:
    return name.rpartition("_")[2].lower()


def to_hits(reply: gateway_pb2.SearchResponse) -> Hits:
    hits = Hits(
        Hit(
            *(hit.document, hit.page, hit.score, hit.snippet),
            unpack_metadata(hit.metadata) if hit.HasField("metadata") else {},
            hit.maxsim if hit.HasField("maxsim") else None,
            hit.token_score if hit.HasField("token_score") else None,
            {near.page: near.text for near in hit.neighbours},
        )
        for hit in reply.hits
    )
    hits.mode, hits.note = _word(gateway_pb2.Mode.Name(reply.mode)), reply.note
    return hits


def _to_region(one: gateway_pb2.Region) -> Region:
    box = (one.box.left, one.box.top, one.box.right, one.box.bottom) if one.HasField("box") else None
    return Region(one.weight, box, (one.start, one.end) if one.end else None)


def to_heat_map(reply: gateway_pb2.GetHeatMapResponse) -> HeatMap:
    words = {one.word: WordMap(one.score, [*map(_to_region, one.regions)]) for one in reply.words}
    return HeatMap([*map(_to_region, reply.regions)], words, reply.text, reply.png)


def to_document(one: gateway_pb2.Document) -> Document:
    return Document(
        *(one.document, one.pages, one.version, one.sha256, one.size, unpack_metadata(one.metadata)),
        *(list(one.empty_pages), list(one.readers), {note.page: note.text for note in one.notes}),
    )


def to_collection(one: gateway_pb2.Collection) -> Collection:
    return Collection(
        *(one.name, one.model, one.fingerprint, one.width, one.documents, one.pages, one.vector_bytes),
        *(one.audited_queries, one.caution, one.recall if one.HasField("recall") else None),
        *(_word(gateway_pb2.Storage.Name(one.layout.storage)), one.layout.pool),
    )


def to_check_report(reply: gateway_pb2.CheckResponse) -> CheckReport:
    damage = [Damage(one.file, one.problem, one.collection, one.document) for one in reply.damage]
    return CheckReport(damage, reply.documents, reply.pages)


def to_status(status: gateway_pb2.StatusResponse) -> Status:
    collections = [to_collection(one) for one in status.collections]
    endpoints = [
        Endpoint(
            one.address,
            _word(gateway_pb2.EndpointState.Name(one.state)),
            *(one.model.name, one.model.fingerprint, one.model.device, one.model.runtime, one.model.fallback),
            *(one.share, one.inputs_per_second, one.inputs, one.last_error),
        )
        for one in status.endpoints
    ]
    return Status(collections, endpoints, status.kernel, status.free_disk_bytes)
