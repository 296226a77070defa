"""A document's metadata, to and from its wire form."""

import math
from collections.abc import Mapping
from numbers import Integral, Real

from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import gateway_pb2

Value = str | int | float | bool


def pack_metadata(metadata: Mapping[str, Value]) -> gateway_pb2.Metadata:
    return gateway_pb2.Metadata(fields={key: _pack(key, value) for key, value in metadata.items()})


def _pack(key: str, value: object) -> gateway_pb2.Value:
    match value:
        case str():
            return gateway_pb2.Value(text=value)
        case bool():
            return gateway_pb2.Value(flag=value)
        case Integral() if -(2**63) <= int(value) < 2**63:
            return gateway_pb2.Value(integer=int(value))
        case Real() if not isinstance(value, Integral):
            return gateway_pb2.Value(number=float(value))
    raise InvalidInput(f"metadata {key!r} is {value!r}; give text, a 64-bit number or a boolean")


def unpack_metadata(message: gateway_pb2.Metadata) -> dict[str, Value]:
    metadata = {}
    for key, value in sorted(message.fields.items()):
        kind = value.WhichOneof("kind")
        if not key or kind is None or not math.isfinite(value.number):
            raise InvalidInput(f"metadata {key!r} has no name, no value, or a value that is not finite; correct it")
        metadata[key] = getattr(value, kind)
    return metadata
