"""What a request must satisfy before any work is done for it."""

import re

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2

_COLLECTION = re.compile(r"[\w.-]{1,128}")


def collection_name(name: str) -> str:
    if name and not _COLLECTION.fullmatch(name):
        raise InvalidInput(f"{name[:200]!r} cannot name a collection; use up to 128 letters, digits and ._-")
    return name or "default"


def checked_target(target: gateway_pb2.Target) -> gateway_pb2.Target:
    """The same target, with its collection named."""
    target.collection = collection_name(target.collection)
    if not target.document or "\0" in target.document:
        raise InvalidInput("a document's id cannot be empty or hold a NUL; give it another")
    check_limit(len(target.document), limits.DOCUMENT_ID_CHARACTERS, "characters in an id", "shorten it")
    check_limit(target.metadata.ByteSize(), limits.METADATA_BYTES, "bytes of metadata", "store less")
    unpack_metadata(target.metadata)
    return target


def checked_upload(header: gateway_pb2.UploadHeader) -> gateway_pb2.UploadHeader:
    checked_target(header.target)
    check_limit(header.size, limits.FILE_BYTES, "bytes in a file")
    if not re.fullmatch(r"[0-9a-fA-F]{64}", header.sha256):
        raise InvalidInput("the header's sha256 is not 64 hex digits; send the file's digest")
    header.sha256 = header.sha256.lower()
    return header
