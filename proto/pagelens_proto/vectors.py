"""Arrays to and from their wire form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.v1 import common_pb2

Floats = NDArray[np.float32]

_DTYPES = {common_pb2.DTYPE_UNSPECIFIED: "<f4", common_pb2.DTYPE_FLOAT32: "<f4", common_pb2.DTYPE_FLOAT16: "<f2"}
# Below this, no sum of products that MaxSim forms can overflow float32.
LARGEST = 1e15
# With `unknown` above this, a text's vectors match any other text that the model cannot read.
UNREADABLE = 0.25


@dataclass(frozen=True)
class Embedding:
    """One input's vectors. The fields mean what they do in the message of the same name."""

    vectors: Floats  # (rows, width)
    origins: NDArray[np.int32]  # (rows, 2)
    grid: common_pb2.Grid | None = None
    unknown: float = 0


def pack(vectors: ArrayLike, into: common_pb2.Vectors) -> None:
    """Fills a field in place, because assigning a message copies it."""
    try:
        array = np.asarray(vectors, dtype="<f4")
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"vectors must be an array of numbers with shape (rows, width): {error}") from error
    if array.ndim != 2:
        raise InvalidInput(f"vectors must have shape (rows, width), not {array.shape}")
    into.rows, into.width = array.shape
    into.dtype, into.data = common_pb2.DTYPE_FLOAT32, array.tobytes()


def unpack(message: common_pb2.Vectors) -> Floats:
    """The vectors, checked. The array may be a read-only view of the message's bytes."""
    rows, width, data = message.rows, message.width, message.data
    if message.dtype not in _DTYPES:
        raise InvalidInput(f"unknown dtype {message.dtype}; send float32 or float16")
    if not rows or not width:
        raise InvalidInput(f"vectors of shape ({rows}, {width}) are empty; send at least one")
    check_limit(rows, limits.PAGE_VECTORS, "vectors")
    check_limit(width, limits.VECTOR_WIDTH, "dimensions", "check that the shape is (rows, width)")
    dtype = np.dtype(_DTYPES[message.dtype])
    if len(data) != rows * width * dtype.itemsize:
        raise InvalidInput(f"{len(data):,} bytes are not {rows} x {width} {dtype.name}; check the shape and dtype")
    array = np.frombuffer(data, dtype).reshape(rows, width).astype(np.float32, copy=False)
    if not (array.min() > -LARGEST and array.max() < LARGEST):
        raise InvalidInput(f"vectors hold NaN, infinity or a value beyond {LARGEST:g}; check what made them")
    return array


def pack_embedding(embedding: Embedding, into: common_pb2.Embedding) -> None:
    pack(embedding.vectors, into.vectors)
    into.origins = embedding.origins.astype("<i4", copy=False).tobytes()
    into.unknown = embedding.unknown
    if embedding.grid:
        into.grid.CopyFrom(embedding.grid)


def unpack_embedding(message: common_pb2.Embedding) -> Embedding:
    vectors, origins = unpack(message.vectors), message.origins
    if len(origins) != 8 * len(vectors):
        raise InvalidInput(f"{len(origins):,} bytes of origins do not match {len(vectors):,} vectors")
    # A copy: a field would keep the whole reply alive.
    grid = common_pb2.Grid.FromString(message.grid.SerializeToString()) if message.HasField("grid") else None
    return Embedding(vectors, np.frombuffer(origins, "<i4").reshape(-1, 2), grid, message.unknown)
