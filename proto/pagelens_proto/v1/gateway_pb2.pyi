from pagelens_proto.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Storage(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STORAGE_UNSPECIFIED: _ClassVar[Storage]
    STORAGE_INT8: _ClassVar[Storage]
    STORAGE_BITS: _ClassVar[Storage]

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MODE_UNSPECIFIED: _ClassVar[Mode]
    MODE_MAXSIM: _ClassVar[Mode]
    MODE_KEYWORD: _ClassVar[Mode]
    MODE_HYBRID: _ClassVar[Mode]

class EndpointState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENDPOINT_STATE_UNSPECIFIED: _ClassVar[EndpointState]
    ENDPOINT_STATE_WAITING: _ClassVar[EndpointState]
    ENDPOINT_STATE_HEALTHY: _ClassVar[EndpointState]
    ENDPOINT_STATE_COOLING: _ClassVar[EndpointState]
STORAGE_UNSPECIFIED: Storage
STORAGE_INT8: Storage
STORAGE_BITS: Storage
MODE_UNSPECIFIED: Mode
MODE_MAXSIM: Mode
MODE_KEYWORD: Mode
MODE_HYBRID: Mode
ENDPOINT_STATE_UNSPECIFIED: EndpointState
ENDPOINT_STATE_WAITING: EndpointState
ENDPOINT_STATE_HEALTHY: EndpointState
ENDPOINT_STATE_COOLING: EndpointState

class Value(_message.Message):
    __slots__ = ("text", "integer", "number", "flag")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    text: str
    integer: int
    number: float
    flag: bool
    def __init__(self, text: _Optional[str] = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., flag: bool = ...) -> None: ...

class Metadata(_message.Message):
    __slots__ = ("fields",)
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.MessageMap[str, Value]
    def __init__(self, fields: _Optional[_Mapping[str, Value]] = ...) -> None: ...

class Readers(_message.Message):
    __slots__ = ("groups", "everyone")
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    EVERYONE_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedScalarFieldContainer[str]
    everyone: bool
    def __init__(self, groups: _Optional[_Iterable[str]] = ..., everyone: bool = ...) -> None: ...

class Layout(_message.Message):
    __slots__ = ("storage", "pool")
    STORAGE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    storage: Storage
    pool: int
    def __init__(self, storage: _Optional[_Union[Storage, str]] = ..., pool: _Optional[int] = ...) -> None: ...

class Note(_message.Message):
    __slots__ = ("page", "text")
    PAGE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    page: int
    text: str
    def __init__(self, page: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class Document(_message.Message):
    __slots__ = ("document", "pages", "version", "sha256", "size", "metadata", "empty_pages", "readers", "notes")
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    EMPTY_PAGES_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    document: str
    pages: int
    version: int
    sha256: str
    size: int
    metadata: Metadata
    empty_pages: _containers.RepeatedScalarFieldContainer[int]
    readers: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    def __init__(self, document: _Optional[str] = ..., pages: _Optional[int] = ..., version: _Optional[int] = ..., sha256: _Optional[str] = ..., size: _Optional[int] = ..., metadata: _Optional[_Union[Metadata, _Mapping]] = ..., empty_pages: _Optional[_Iterable[int]] = ..., readers: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("collection", "document", "metadata", "if_version", "readers", "layout")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    metadata: Metadata
    if_version: int
    readers: Readers
    layout: Layout
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., metadata: _Optional[_Union[Metadata, _Mapping]] = ..., if_version: _Optional[int] = ..., readers: _Optional[_Union[Readers, _Mapping]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("collection", "text", "image", "vectors", "k", "exact", "documents", "mode", "where", "neighbours")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    collection: str
    text: str
    image: bytes
    vectors: _common_pb2.Vectors
    k: int
    exact: bool
    documents: _containers.RepeatedScalarFieldContainer[str]
    mode: Mode
    where: str
    neighbours: int
    def __init__(self, collection: _Optional[str] = ..., text: _Optional[str] = ..., image: _Optional[bytes] = ..., vectors: _Optional[_Union[_common_pb2.Vectors, _Mapping]] = ..., k: _Optional[int] = ..., exact: bool = ..., documents: _Optional[_Iterable[str]] = ..., mode: _Optional[_Union[Mode, str]] = ..., where: _Optional[str] = ..., neighbours: _Optional[int] = ...) -> None: ...

class Hit(_message.Message):
    __slots__ = ("document", "page", "score", "snippet", "metadata", "maxsim", "token_score", "neighbours")
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    SNIPPET_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    MAXSIM_FIELD_NUMBER: _ClassVar[int]
    TOKEN_SCORE_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    document: str
    page: int
    score: float
    snippet: str
    metadata: Metadata
    maxsim: float
    token_score: float
    neighbours: _containers.RepeatedCompositeFieldContainer[PageText]
    def __init__(self, document: _Optional[str] = ..., page: _Optional[int] = ..., score: _Optional[float] = ..., snippet: _Optional[str] = ..., metadata: _Optional[_Union[Metadata, _Mapping]] = ..., maxsim: _Optional[float] = ..., token_score: _Optional[float] = ..., neighbours: _Optional[_Iterable[_Union[PageText, _Mapping]]] = ...) -> None: ...

class PageText(_message.Message):
    __slots__ = ("page", "text")
    PAGE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    page: int
    text: str
    def __init__(self, page: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class SearchResponse(_message.Message):
    __slots__ = ("hits", "mode", "note")
    HITS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    hits: _containers.RepeatedCompositeFieldContainer[Hit]
    mode: Mode
    note: str
    def __init__(self, hits: _Optional[_Iterable[_Union[Hit, _Mapping]]] = ..., mode: _Optional[_Union[Mode, str]] = ..., note: _Optional[str] = ...) -> None: ...

class EmbedRequest(_message.Message):
    __slots__ = ("inputs", "collection", "model")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[_common_pb2.Input]
    collection: str
    model: str
    def __init__(self, inputs: _Optional[_Iterable[_Union[_common_pb2.Input, _Mapping]]] = ..., collection: _Optional[str] = ..., model: _Optional[str] = ...) -> None: ...

class EmbedResponse(_message.Message):
    __slots__ = ("results", "fingerprint")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[_common_pb2.Result]
    fingerprint: str
    def __init__(self, results: _Optional[_Iterable[_Union[_common_pb2.Result, _Mapping]]] = ..., fingerprint: _Optional[str] = ...) -> None: ...

class UploadHeader(_message.Message):
    __slots__ = ("target", "size", "sha256", "filename", "password", "model", "ocr", "force")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    FILENAME_FIELD_NUMBER: _ClassVar[int]
    PASSWORD_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OCR_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    target: Target
    size: int
    sha256: str
    filename: str
    password: str
    model: str
    ocr: bool
    force: bool
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., size: _Optional[int] = ..., sha256: _Optional[str] = ..., filename: _Optional[str] = ..., password: _Optional[str] = ..., model: _Optional[str] = ..., ocr: bool = ..., force: bool = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: UploadHeader
    chunk: bytes
    def __init__(self, header: _Optional[_Union[UploadHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ("pages_embedded", "pages", "done", "unchanged", "pages_reused")
    PAGES_EMBEDDED_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    PAGES_REUSED_FIELD_NUMBER: _ClassVar[int]
    pages_embedded: int
    pages: int
    done: Document
    unchanged: bool
    pages_reused: int
    def __init__(self, pages_embedded: _Optional[int] = ..., pages: _Optional[int] = ..., done: _Optional[_Union[Document, _Mapping]] = ..., unchanged: bool = ..., pages_reused: _Optional[int] = ...) -> None: ...

class PutVectorsHeader(_message.Message):
    __slots__ = ("target", "pages")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    target: Target
    pages: int
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., pages: _Optional[int] = ...) -> None: ...

class PutVectorsRequest(_message.Message):
    __slots__ = ("header", "pages")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    header: PutVectorsHeader
    pages: _containers.RepeatedCompositeFieldContainer[_common_pb2.Vectors]
    def __init__(self, header: _Optional[_Union[PutVectorsHeader, _Mapping]] = ..., pages: _Optional[_Iterable[_Union[_common_pb2.Vectors, _Mapping]]] = ...) -> None: ...

class PutVectorsResponse(_message.Message):
    __slots__ = ("document",)
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    document: Document
    def __init__(self, document: _Optional[_Union[Document, _Mapping]] = ...) -> None: ...

class UpdateDocumentRequest(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: Target
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ...) -> None: ...

class UpdateDocumentResponse(_message.Message):
    __slots__ = ("document",)
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    document: Document
    def __init__(self, document: _Optional[_Union[Document, _Mapping]] = ...) -> None: ...

class GetDocumentRequest(_message.Message):
    __slots__ = ("collection", "document")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ...) -> None: ...

class GetDocumentResponse(_message.Message):
    __slots__ = ("document",)
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    document: Document
    def __init__(self, document: _Optional[_Union[Document, _Mapping]] = ...) -> None: ...

class GetPageRequest(_message.Message):
    __slots__ = ("collection", "document", "page")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    page: int
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., page: _Optional[int] = ...) -> None: ...

class GetPageResponse(_message.Message):
    __slots__ = ("text", "embedding")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    text: str
    embedding: _common_pb2.Embedding
    def __init__(self, text: _Optional[str] = ..., embedding: _Optional[_Union[_common_pb2.Embedding, _Mapping]] = ...) -> None: ...

class GetPageImageRequest(_message.Message):
    __slots__ = ("collection", "document", "page", "pixels")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    page: int
    pixels: int
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., page: _Optional[int] = ..., pixels: _Optional[int] = ...) -> None: ...

class GetPageImageResponse(_message.Message):
    __slots__ = ("jpeg", "width", "height")
    JPEG_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    jpeg: bytes
    width: int
    height: int
    def __init__(self, jpeg: _Optional[bytes] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class GetHeatMapRequest(_message.Message):
    __slots__ = ("collection", "document", "page", "text", "image", "mode", "word", "png_pixels")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    WORD_FIELD_NUMBER: _ClassVar[int]
    PNG_PIXELS_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    page: int
    text: str
    image: bytes
    mode: Mode
    word: str
    png_pixels: int
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., page: _Optional[int] = ..., text: _Optional[str] = ..., image: _Optional[bytes] = ..., mode: _Optional[_Union[Mode, str]] = ..., word: _Optional[str] = ..., png_pixels: _Optional[int] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("left", "top", "right", "bottom")
    LEFT_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    left: float
    top: float
    right: float
    bottom: float
    def __init__(self, left: _Optional[float] = ..., top: _Optional[float] = ..., right: _Optional[float] = ..., bottom: _Optional[float] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("box", "weight", "start", "end")
    BOX_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    box: Box
    weight: float
    start: int
    end: int
    def __init__(self, box: _Optional[_Union[Box, _Mapping]] = ..., weight: _Optional[float] = ..., start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class WordMap(_message.Message):
    __slots__ = ("word", "score", "regions")
    WORD_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    word: str
    score: float
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    def __init__(self, word: _Optional[str] = ..., score: _Optional[float] = ..., regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ...) -> None: ...

class GetHeatMapResponse(_message.Message):
    __slots__ = ("regions", "words", "text", "png")
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PNG_FIELD_NUMBER: _ClassVar[int]
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    words: _containers.RepeatedCompositeFieldContainer[WordMap]
    text: str
    png: bytes
    def __init__(self, regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., words: _Optional[_Iterable[_Union[WordMap, _Mapping]]] = ..., text: _Optional[str] = ..., png: _Optional[bytes] = ...) -> None: ...

class AskRequest(_message.Message):
    __slots__ = ("collection", "question", "k", "mode", "where", "documents")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    collection: str
    question: str
    k: int
    mode: Mode
    where: str
    documents: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, collection: _Optional[str] = ..., question: _Optional[str] = ..., k: _Optional[int] = ..., mode: _Optional[_Union[Mode, str]] = ..., where: _Optional[str] = ..., documents: _Optional[_Iterable[str]] = ...) -> None: ...

class AskResponse(_message.Message):
    __slots__ = ("found", "text", "citations", "notes", "error")
    FOUND_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CITATIONS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    found: SearchResponse
    text: str
    citations: _containers.RepeatedScalarFieldContainer[int]
    notes: _containers.RepeatedScalarFieldContainer[str]
    error: _common_pb2.Error
    def __init__(self, found: _Optional[_Union[SearchResponse, _Mapping]] = ..., text: _Optional[str] = ..., citations: _Optional[_Iterable[int]] = ..., notes: _Optional[_Iterable[str]] = ..., error: _Optional[_Union[_common_pb2.Error, _Mapping]] = ...) -> None: ...

class ListDocumentsRequest(_message.Message):
    __slots__ = ("collection", "page_size", "page_token", "prefix", "where")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    collection: str
    page_size: int
    page_token: str
    prefix: str
    where: str
    def __init__(self, collection: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., prefix: _Optional[str] = ..., where: _Optional[str] = ...) -> None: ...

class ListDocumentsResponse(_message.Message):
    __slots__ = ("documents", "next_page_token")
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    documents: _containers.RepeatedCompositeFieldContainer[Document]
    next_page_token: str
    def __init__(self, documents: _Optional[_Iterable[_Union[Document, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteDocumentRequest(_message.Message):
    __slots__ = ("collection", "document", "if_version")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    if_version: int
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., if_version: _Optional[int] = ...) -> None: ...

class DeleteDocumentResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    def __init__(self, deleted: bool = ...) -> None: ...

class ListCollectionsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListCollectionsResponse(_message.Message):
    __slots__ = ("collections", "machine")
    COLLECTIONS_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    collections: _containers.RepeatedCompositeFieldContainer[Collection]
    machine: str
    def __init__(self, collections: _Optional[_Iterable[_Union[Collection, _Mapping]]] = ..., machine: _Optional[str] = ...) -> None: ...

class DeleteCollectionRequest(_message.Message):
    __slots__ = ("collection",)
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    collection: str
    def __init__(self, collection: _Optional[str] = ...) -> None: ...

class DeleteCollectionResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    def __init__(self, deleted: bool = ...) -> None: ...

class OptimizeRequest(_message.Message):
    __slots__ = ("collection",)
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    collection: str
    def __init__(self, collection: _Optional[str] = ...) -> None: ...

class OptimizeResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Damage(_message.Message):
    __slots__ = ("file", "problem", "collection", "document")
    FILE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    file: str
    problem: str
    collection: str
    document: str
    def __init__(self, file: _Optional[str] = ..., problem: _Optional[str] = ..., collection: _Optional[str] = ..., document: _Optional[str] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ("damage", "documents", "pages")
    DAMAGE_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    damage: _containers.RepeatedCompositeFieldContainer[Damage]
    documents: int
    pages: int
    def __init__(self, damage: _Optional[_Iterable[_Union[Damage, _Mapping]]] = ..., documents: _Optional[int] = ..., pages: _Optional[int] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ("file", "chunk", "total_bytes")
    FILE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    file: str
    chunk: bytes
    total_bytes: int
    def __init__(self, file: _Optional[str] = ..., chunk: _Optional[bytes] = ..., total_bytes: _Optional[int] = ...) -> None: ...

class StoredPage(_message.Message):
    __slots__ = ("number", "text", "boxes", "digest", "note", "rows", "vectors", "grid", "origins", "unknown")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    number: int
    text: str
    boxes: bytes
    digest: bytes
    note: str
    rows: int
    vectors: bytes
    grid: bytes
    origins: bytes
    unknown: float
    def __init__(self, number: _Optional[int] = ..., text: _Optional[str] = ..., boxes: _Optional[bytes] = ..., digest: _Optional[bytes] = ..., note: _Optional[str] = ..., rows: _Optional[int] = ..., vectors: _Optional[bytes] = ..., grid: _Optional[bytes] = ..., origins: _Optional[bytes] = ..., unknown: _Optional[float] = ...) -> None: ...

class DocumentHeader(_message.Message):
    __slots__ = ("document", "collection", "visual", "format", "ocr")
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    VISUAL_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    OCR_FIELD_NUMBER: _ClassVar[int]
    document: Document
    collection: Collection
    visual: bool
    format: str
    ocr: bool
    def __init__(self, document: _Optional[_Union[Document, _Mapping]] = ..., collection: _Optional[_Union[Collection, _Mapping]] = ..., visual: bool = ..., format: _Optional[str] = ..., ocr: bool = ...) -> None: ...

class DocumentPart(_message.Message):
    __slots__ = ("header", "page", "chunk", "digest")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    header: DocumentHeader
    page: StoredPage
    chunk: bytes
    digest: bytes
    def __init__(self, header: _Optional[_Union[DocumentHeader, _Mapping]] = ..., page: _Optional[_Union[StoredPage, _Mapping]] = ..., chunk: _Optional[bytes] = ..., digest: _Optional[bytes] = ...) -> None: ...

class ExportDocumentRequest(_message.Message):
    __slots__ = ("collection", "document", "digest_only")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_ONLY_FIELD_NUMBER: _ClassVar[int]
    collection: str
    document: str
    digest_only: bool
    def __init__(self, collection: _Optional[str] = ..., document: _Optional[str] = ..., digest_only: bool = ...) -> None: ...

class ExportDocumentResponse(_message.Message):
    __slots__ = ("part",)
    PART_FIELD_NUMBER: _ClassVar[int]
    part: DocumentPart
    def __init__(self, part: _Optional[_Union[DocumentPart, _Mapping]] = ...) -> None: ...

class ImportDocumentRequest(_message.Message):
    __slots__ = ("collection", "if_version", "part")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    collection: str
    if_version: int
    part: DocumentPart
    def __init__(self, collection: _Optional[str] = ..., if_version: _Optional[int] = ..., part: _Optional[_Union[DocumentPart, _Mapping]] = ...) -> None: ...

class ImportDocumentResponse(_message.Message):
    __slots__ = ("document",)
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    document: Document
    def __init__(self, document: _Optional[_Union[Document, _Mapping]] = ...) -> None: ...

class ReindexRequest(_message.Message):
    __slots__ = ("collection", "model", "layout", "switch")
    COLLECTION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    SWITCH_FIELD_NUMBER: _ClassVar[int]
    collection: str
    model: str
    layout: Layout
    switch: bool
    def __init__(self, collection: _Optional[str] = ..., model: _Optional[str] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., switch: bool = ...) -> None: ...

class ReindexResponse(_message.Message):
    __slots__ = ("pages_done", "pages", "model")
    PAGES_DONE_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    pages_done: int
    pages: int
    model: str
    def __init__(self, pages_done: _Optional[int] = ..., pages: _Optional[int] = ..., model: _Optional[str] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Collection(_message.Message):
    __slots__ = ("name", "model", "fingerprint", "width", "documents", "pages", "vector_bytes", "layout", "recall", "audited_queries", "caution")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    VECTOR_BYTES_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    AUDITED_QUERIES_FIELD_NUMBER: _ClassVar[int]
    CAUTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    model: str
    fingerprint: str
    width: int
    documents: int
    pages: int
    vector_bytes: int
    layout: Layout
    recall: float
    audited_queries: int
    caution: int
    def __init__(self, name: _Optional[str] = ..., model: _Optional[str] = ..., fingerprint: _Optional[str] = ..., width: _Optional[int] = ..., documents: _Optional[int] = ..., pages: _Optional[int] = ..., vector_bytes: _Optional[int] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., recall: _Optional[float] = ..., audited_queries: _Optional[int] = ..., caution: _Optional[int] = ...) -> None: ...

class Endpoint(_message.Message):
    __slots__ = ("address", "state", "model", "share", "inputs_per_second", "inputs", "last_error")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    address: str
    state: EndpointState
    model: _common_pb2.Model
    share: float
    inputs_per_second: float
    inputs: int
    last_error: str
    def __init__(self, address: _Optional[str] = ..., state: _Optional[_Union[EndpointState, str]] = ..., model: _Optional[_Union[_common_pb2.Model, _Mapping]] = ..., share: _Optional[float] = ..., inputs_per_second: _Optional[float] = ..., inputs: _Optional[int] = ..., last_error: _Optional[str] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("collections", "endpoints", "kernel", "free_disk_bytes")
    COLLECTIONS_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    FREE_DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    collections: _containers.RepeatedCompositeFieldContainer[Collection]
    endpoints: _containers.RepeatedCompositeFieldContainer[Endpoint]
    kernel: str
    free_disk_bytes: int
    def __init__(self, collections: _Optional[_Iterable[_Union[Collection, _Mapping]]] = ..., endpoints: _Optional[_Iterable[_Union[Endpoint, _Mapping]]] = ..., kernel: _Optional[str] = ..., free_disk_bytes: _Optional[int] = ...) -> None: ...
