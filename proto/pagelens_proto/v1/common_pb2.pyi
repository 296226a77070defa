from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DTYPE_UNSPECIFIED: _ClassVar[Dtype]
    DTYPE_FLOAT32: _ClassVar[Dtype]
    DTYPE_FLOAT16: _ClassVar[Dtype]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    REASON_BAD_REQUEST: _ClassVar[Reason]
    REASON_TOO_LARGE: _ClassVar[Reason]
    REASON_UNREADABLE: _ClassVar[Reason]
    REASON_UNSUPPORTED: _ClassVar[Reason]
    REASON_PASSWORD: _ClassVar[Reason]
    REASON_POISON_INPUT: _ClassVar[Reason]
    REASON_NOT_FOUND: _ClassVar[Reason]
    REASON_MODEL_MISMATCH: _ClassVar[Reason]
    REASON_SETUP: _ClassVar[Reason]
    REASON_VERSION_CONFLICT: _ClassVar[Reason]
    REASON_BAD_KEY: _ClassVar[Reason]
    REASON_BUSY: _ClassVar[Reason]
    REASON_NOT_READY: _ClassVar[Reason]
    REASON_NO_EMBEDDER: _ClassVar[Reason]
    REASON_UNREACHABLE: _ClassVar[Reason]
    REASON_DEADLINE: _ClassVar[Reason]
    REASON_STORAGE: _ClassVar[Reason]
    REASON_FORBIDDEN: _ClassVar[Reason]
    REASON_NO_STORE: _ClassVar[Reason]
DTYPE_UNSPECIFIED: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_FLOAT16: Dtype
REASON_UNSPECIFIED: Reason
REASON_BAD_REQUEST: Reason
REASON_TOO_LARGE: Reason
REASON_UNREADABLE: Reason
REASON_UNSUPPORTED: Reason
REASON_PASSWORD: Reason
REASON_POISON_INPUT: Reason
REASON_NOT_FOUND: Reason
REASON_MODEL_MISMATCH: Reason
REASON_SETUP: Reason
REASON_VERSION_CONFLICT: Reason
REASON_BAD_KEY: Reason
REASON_BUSY: Reason
REASON_NOT_READY: Reason
REASON_NO_EMBEDDER: Reason
REASON_UNREACHABLE: Reason
REASON_DEADLINE: Reason
REASON_STORAGE: Reason
REASON_FORBIDDEN: Reason
REASON_NO_STORE: Reason

class Vectors(_message.Message):
    __slots__ = ("rows", "width", "dtype", "data")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    rows: int
    width: int
    dtype: Dtype
    data: bytes
    def __init__(self, rows: _Optional[int] = ..., width: _Optional[int] = ..., dtype: _Optional[_Union[Dtype, str]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Pixels(_message.Message):
    __slots__ = ("width", "height", "rgb")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    RGB_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    rgb: bytes
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., rgb: _Optional[bytes] = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ("text", "image", "pixels", "query", "id", "bulk")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    text: str
    image: bytes
    pixels: Pixels
    query: bool
    id: int
    bulk: bool
    def __init__(self, text: _Optional[str] = ..., image: _Optional[bytes] = ..., pixels: _Optional[_Union[Pixels, _Mapping]] = ..., query: bool = ..., id: _Optional[int] = ..., bulk: bool = ...) -> None: ...

class Grid(_message.Message):
    __slots__ = ("rows", "columns", "extent_x", "extent_y")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    EXTENT_X_FIELD_NUMBER: _ClassVar[int]
    EXTENT_Y_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    extent_x: float
    extent_y: float
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., extent_x: _Optional[float] = ..., extent_y: _Optional[float] = ...) -> None: ...

class Embedding(_message.Message):
    __slots__ = ("vectors", "origins", "grid", "unknown")
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    vectors: Vectors
    origins: bytes
    grid: Grid
    unknown: float
    def __init__(self, vectors: _Optional[_Union[Vectors, _Mapping]] = ..., origins: _Optional[bytes] = ..., grid: _Optional[_Union[Grid, _Mapping]] = ..., unknown: _Optional[float] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("id", "embedding", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: int
    embedding: Embedding
    error: Error
    def __init__(self, id: _Optional[int] = ..., embedding: _Optional[_Union[Embedding, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "fingerprint", "width", "max_pixels", "pixel_multiple", "device", "runtime", "fallback", "batch_tokens")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    MAX_PIXELS_FIELD_NUMBER: _ClassVar[int]
    PIXEL_MULTIPLE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    BATCH_TOKENS_FIELD_NUMBER: _ClassVar[int]
    name: str
    fingerprint: str
    width: int
    max_pixels: int
    pixel_multiple: int
    device: str
    runtime: str
    fallback: str
    batch_tokens: int
    def __init__(self, name: _Optional[str] = ..., fingerprint: _Optional[str] = ..., width: _Optional[int] = ..., max_pixels: _Optional[int] = ..., pixel_multiple: _Optional[int] = ..., device: _Optional[str] = ..., runtime: _Optional[str] = ..., fallback: _Optional[str] = ..., batch_tokens: _Optional[int] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("reason", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: Reason
    message: str
    def __init__(self, reason: _Optional[_Union[Reason, str]] = ..., message: _Optional[str] = ...) -> None: ...
