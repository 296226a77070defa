"""Messages to and from JSON.

Protobuf's own mapping would write `{"fields": {"year": {"integer": "2024"}}}` and `"MODE_KEYWORD"`. This one writes
`{"year": 2024}` and `"keyword"`, as the command line does, and takes only what `openapi` describes.
"""

import base64
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from pagelens_proto.errors import InvalidInput
from pagelens_proto.metadata import pack_metadata, unpack_metadata
from pagelens_proto.v1 import common_pb2, gateway_pb2

METADATA = gateway_pb2.Metadata.DESCRIPTOR
INTEGER_BITS = {FieldDescriptor.TYPE_UINT32: 32, FieldDescriptor.TYPE_UINT64: 64}
JSON_TYPES = {
    FieldDescriptor.TYPE_STRING: "string",
    FieldDescriptor.TYPE_BYTES: "string",
    FieldDescriptor.TYPE_ENUM: "string",
    FieldDescriptor.TYPE_BOOL: "boolean",
    FieldDescriptor.TYPE_FLOAT: "number",
    FieldDescriptor.TYPE_MESSAGE: "object",
    **dict.fromkeys(INTEGER_BITS, "integer"),
}
# A message cannot tell an empty list from none, which here means every document. JSON can, so a caller whose own
# list of permitted documents came out empty is not given them all.
NEVER_EMPTY = {"pagelens.v1.SearchRequest.documents", "pagelens.v1.AskRequest.documents"}
_PYTHON_TYPES = {"string": (str,), "boolean": (bool,), "number": (int, float), "integer": (int,), "object": (dict,)}


@cache
def enum_words(enum: EnumDescriptor) -> dict[int, str]:
    prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", enum.name).upper() + "_"
    words = {value.number: value.name.removeprefix(prefix) for value in enum.values}
    # Reasons keep the capitals that they have in gRPC and in the client.
    return words if enum is common_pb2.Reason.DESCRIPTOR else {number: word.lower() for number, word in words.items()}


def parse(text: bytes | bytearray | str, what: str = "the body") -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not JSON ({str(error)[:200]}); correct it") from error


def from_base64(text: str, what: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise InvalidInput(f"{what} is not base64; send it with padding, and no line breaks or `data:`") from error


def fill(message: Any, given: object, path: str = "") -> None:
    """Set the message's fields from a JSON object. `path` is where that stands in the request."""
    if not isinstance(given, dict):
        raise InvalidInput(f"{path or 'the body'} must be a JSON object; correct it")
    try:
        if message.DESCRIPTOR is METADATA:
            message.CopyFrom(pack_metadata(given))
            return
        for name, value in given.items():
            _set(message, name, value, f"{path}.{name}" if path else name)
    except UnicodeError as error:
        raise InvalidInput(f"{path or 'the body'} holds half of a surrogate pair; send valid Unicode") from error


def _set(message: Any, name: str, value: object, path: str) -> None:
    fields = _fields(message.DESCRIPTOR)
    if (field := fields.get(name)) is None:
        raise InvalidInput(f"there is no field {path[:100]!r}; choose from: {', '.join(fields) or 'none'}")
    if field.containing_oneof and (other := message.WhichOneof(field.containing_oneof.name)):
        raise InvalidInput(f"{path} and {other} exclude each other; give one")
    if field.is_repeated:
        if not isinstance(value, list):
            raise InvalidInput(f"{path} must be a JSON array; correct it")
        if not value and field.full_name in NEVER_EMPTY:
            raise InvalidInput(f"{path} is empty; name some, or leave it out to search them all")
        for index, one in enumerate(value):
            if field.message_type:
                fill(getattr(message, name).add(), one, f"{path}[{index}]")
            else:
                getattr(message, name).append(_scalar(field, one, f"{path}[{index}]"))
    elif field.message_type:
        getattr(message, name).SetInParent()
        fill(getattr(message, name), value, path)
    else:
        setattr(message, name, _scalar(field, value, path))


@cache
def _fields(descriptor: Descriptor) -> dict[str, Any]:
    return dict(descriptor.fields_by_name)


def _scalar(field: Any, value: Any, path: str) -> object:
    kind = JSON_TYPES[field.type]
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in _PYTHON_TYPES[kind]:
        raise InvalidInput(f"{path} must be a JSON {kind}; correct it")
    if (bits := INTEGER_BITS.get(field.type)) and not 0 <= value < 2**bits:
        raise InvalidInput(f"{path} must be from 0 to {2**bits - 1}; correct it")
    if field.enum_type:
        numbers = {word: number for number, word in enum_words(field.enum_type).items()}
        if value not in numbers:
            raise InvalidInput(f"{path} cannot be {value[:100]!r}; choose from: {', '.join(numbers)}")
        return numbers[value]
    return from_base64(value, path) if field.type == field.TYPE_BYTES else value


def to_json(message: Any) -> dict[str, Any]:
    """A field is left out only if it is one that can be unset, and is."""
    found = {}
    for name, optional, repeated, convert in _writers(message.DESCRIPTOR):
        if not optional or message.HasField(name):
            value = getattr(message, name)
            found[name] = [convert(one) for one in value] if repeated else convert(value)
    return found


def dump(message: Any) -> bytes:
    return json.dumps(to_json(message), separators=(",", ":")).encode()


def is_optional(field: Any) -> bool:
    return bool(field.has_presence) and field.message_type is not METADATA


@cache
def _writers(descriptor: Descriptor) -> list[tuple[str, bool, bool, Callable[[Any], object]]]:
    return [(name, is_optional(one), one.is_repeated, _writer(one)) for name, one in _fields(descriptor).items()]


def _writer(field: Any) -> Callable[[Any], object]:
    if field.message_type:
        return unpack_metadata if field.message_type is METADATA else to_json
    if field.enum_type:
        return enum_words(field.enum_type).__getitem__
    if field.type == field.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode()
    if field.type == field.TYPE_FLOAT:
        return lambda number: float(str(np.float32(number)))  # 0.1, and not 0.10000000149011612
    return lambda value: value
