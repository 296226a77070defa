"""What a collection looks like in Qdrant: a point for each page, and one, the head, for each document.

Each upload writes points of its own, a revision. All of them have this payload:

    revision, key, page   whose they are; `key` is the digest of the document's id, and a head's page is 0
    staged                when they were written, in seconds since 1970
    since, until          the epochs at which they came into view and left it: see `ledger`
    readers, fields, ranges, labelled    see `labels`; `labelled` is the epoch of the last change to those alone
"""

import base64
import secrets
import threading
import time
import uuid
import zlib
from functools import cache
from typing import Any

import apsw
import numpy as np
from google.protobuf.message import DecodeError
from qdrant_client import grpc as q

from pagelens_gateway.index.encoding import adopt, assemble, decode, scales_of
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.remote import sketches
from pagelens_gateway.index.remote.labels import digest
from pagelens_gateway.index.remote.qdrant import Payload, Point
from pagelens_gateway.index.store import Binding
from pagelens_gateway.index.words import TOKENIZER
from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import Floats

VECTORS, SKETCH, WORDS = "vectors", "sketch", "words"
_MULTIVECTOR_NUMBERS = 2**20 - 1  # Qdrant's limit
_PAGE_BITS = 20
_tokenizing = threading.Lock()

INDEXES: dict[str, tuple[str, Payload]] = {
    **{name: ("keyword", {}) for name in ("revision", "key", "readers", "fields", "ranges[].field", "digest", "large")},
    **{name: ("integer", {"lookup": False, "range": True}) for name in ("page", "since", "until", "labelled")},
    **{name: ("float", {}) for name in ("staged", "ranges[].value", "ranges[].rest")},
    "name": ("keyword", {"prefix": {}}),
    WORDS: ("text", {"tokenizer": "Word", "scoring": {}}),
}


def number_bytes(binding: Binding) -> int:
    """A model's vectors have length 1, which float16 holds. A caller's own may have any."""
    return 2 if binding.fingerprint else 4


def settings(binding: Binding) -> Payload:
    vectors = {
        "size": binding.width,
        "distance": "Dot",
        "multivector_config": {"comparator": "MaxSim"},
        "datatype": f"Float{8 * number_bytes(binding)}",
        "hnsw_config": {"m": 0},  # they are only ever rescored
        "memory": "Cold",
    }
    # Where a filter leaves a segment more pages than this, its inverted index is quicker than reading their sketches.
    sketches_index = {"memory": "Cached", "full_scan_threshold": 1000}
    return {
        "vectors_config": {"params_map": {"map": {VECTORS: vectors}}},
        "sparse_vectors_config": {"map": {SKETCH: {"index": sketches_index}}},
    }


def new_revision() -> str:
    """107 bits, of which the first 43 are the time, so that pages' ids sort as their documents were written."""
    return f"{int(time.time() * 1000) << 64 | secrets.randbits(64):027x}"


def page_id(revision: str, number: int) -> str:
    return str(uuid.UUID(int=1 << 127 | int(revision, 16) << _PAGE_BITS | number))


def place_of(page: str) -> tuple[str, int]:
    revision, number = divmod(uuid.UUID(page).int - (1 << 127), 1 << _PAGE_BITS)
    return f"{revision:027x}", number


def head_id(name: str, revision: str = "f" * 16) -> str:
    """Heads sort before pages, and by their document's id alone. With no revision: the last that it can have."""
    return str(uuid.UUID(int=int(digest(name)[:16], 16) >> 1 << 64 | int(revision[-16:], 16)))


@cache
def _tokenizer() -> apsw.FTS5Tokenizer:
    return apsw.Connection(":memory:").fts5_tokenizer(TOKENIZER[0], list(TOKENIZER[1:]))


def tokens(words: str) -> str:
    """Stemmed as in a data folder, and spelt so that Qdrant's own tokenizer leaves each one whole."""
    with _tokenizing:
        found: Any = _tokenizer()(
            words.encode(), apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False, include_colocated=False
        )
    return " ".join(token if token.isascii() else f"0x{token.encode().hex()}" for token in found)


@cache
def _row_prefix(width: int) -> Any:
    return np.frombuffer(
        q.MultiDenseVector(vectors=[{"data": [1] * width}]).SerializeToString()[: -4 * width], np.uint8
    )


def to_multivector(vectors: Floats) -> Any:
    """Through the wire form, where each row is a prefix and its bytes. Lists of floats take 30 times as long."""
    prefix, rows = _row_prefix(vectors.shape[1]), np.ascontiguousarray(vectors, "<f4").view(np.uint8)
    return q.MultiDenseVector.FromString(np.hstack([np.tile(prefix, (len(rows), 1)), rows]).tobytes())


def _from_multivector(message: Any, rows: int, width: int) -> Floats:
    wire = np.frombuffer(message.SerializeToString(), np.uint8).reshape(rows, -1)
    return wire[:, -4 * width :].copy().view("<f4")


def is_large(rows: int, binding: Binding) -> bool:
    """Too large for a multivector. Such a page keeps its vectors in its payload, and the gateway scores it."""
    return rows * binding.width > _MULTIVECTOR_NUMBERS


def to_point(stored: Stored, binding: Binding, shared: Payload) -> Point:
    message, vectors = stored.to_message(), {}
    payload = shared | {"page": message.number, "text": message.text, "crc32": _checksum(message)}
    if encoded := stored.vectors:
        values = decode(encoded.data, encoded.rows, binding.width, binding.bits)
        vectors[SKETCH] = {"sparse": sketches.of_page(values)}
        if is_large(encoded.rows, binding):
            payload["large"] = "yes"
        else:  # with their scales, the vectors give back the very bytes that a data folder would hold
            vectors[VECTORS] = {"multi_dense": to_multivector(values)}
            message.vectors = scales_of(encoded.data, encoded.rows, binding.width, binding.bits).tobytes()
    if binding.fingerprint:
        payload |= {WORDS: tokens(stored.words), "digest": message.digest.hex()}
    message.ClearField("text")
    payload["rest"] = base64.b64encode(message.SerializeToString()).decode()
    return Point(page_id(shared["revision"], message.number), payload, vectors)


STORED_FIELDS = ("text", "rest", "crc32")


def from_point(point: Point, binding: Binding) -> Stored | None:
    """None if it is damaged."""
    try:
        message, encoded = gateway_pb2.StoredPage.FromString(base64.b64decode(point.payload["rest"])), None
        message.text = point.payload["text"]
        if is_large(message.rows, binding):
            encoded = adopt(message.vectors, message.rows, binding.width, binding.bits)
        elif message.rows:
            values = _from_multivector(point.vectors[VECTORS].multi_dense, message.rows, binding.width)
            encoded = assemble(values, np.frombuffer(message.vectors, "<f4"), binding.bits)
            message.vectors = encoded.data
        return Stored.from_message(message, encoded) if _checksum(message) == point.payload["crc32"] else None
    except (KeyError, TypeError, ValueError, DecodeError, InvalidInput):
        return None


def _checksum(message: gateway_pb2.StoredPage) -> int:
    return zlib.crc32(message.SerializeToString())
