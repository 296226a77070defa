"""What a write must satisfy before any work is done for it."""

import re

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2


def check_target(target: gateway_pb2.Target) -> None:
    if not target.document or "\0" in target.document:
        raise InvalidInput("a document's id cannot be empty or hold a NUL; give it another")
    check_limit(len(target.document), limits.DOCUMENT_ID_CHARACTERS, "characters in an id", "shorten it")
    check_limit(target.metadata.ByteSize(), limits.METADATA_BYTES, "bytes of metadata", "store less")
    unpack_metadata(target.metadata)
    check_layout(target.layout)
    readers = target.readers
    if target.HasField("readers") and bool(readers.groups) == readers.everyone:
        raise InvalidInput("readers must be either some groups or everyone; an empty list is neither")
    check_limit(len(readers.groups), limits.READERS, "readers", "use larger groups")
    for group in readers.groups:
        check_limit(len(group), limits.GROUP_CHARACTERS, "characters in a group's name", "shorten it")
        if not group or group != group.strip():
            raise InvalidInput(f"the group {group!r} is empty or has spaces around it; correct it")


def check_layout(layout: gateway_pb2.Layout) -> None:
    check_limit(layout.pool, limits.POOL, "as a pooling factor", "pool less")
    if layout.storage not in gateway_pb2.Storage.values():
        raise InvalidInput(f"unknown storage {layout.storage}; choose int8 or bits")


def check_upload(header: gateway_pb2.UploadHeader) -> None:
    check_limit(header.size, limits.FILE_BYTES, "bytes in a file")
    if not re.fullmatch(r"[0-9a-fA-F]{64}", header.sha256):
        raise InvalidInput("the header's sha256 is not 64 hex digits; send the file's digest")
