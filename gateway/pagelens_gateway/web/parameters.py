"""Requests that come as a URL's parameters: an upload, whose body is the file, and a page's picture."""

import re
from collections.abc import Mapping
from typing import Any

from aiohttp import web
from google.protobuf.descriptor import Descriptor

from pagelens_gateway.web.messages import JSON_TYPES, fill, parse
from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import gateway_pb2 as pb

# Each parameter, and the field that it sets.
UPLOAD = {
    **{name: f"target.{name}" for name in ("collection", "document", "metadata", "if_version")},
    **{name: name for name in ("filename", "sha256", "model", "ocr", "force")},
    "readers": "target.readers.groups",
    "everyone": "target.readers.everyone",
    "storage": "target.layout.storage",
    "pool": "target.layout.pool",
}
PAGE_IMAGE = {name: name for name in pb.GetPageImageRequest.DESCRIPTOR.fields_by_name}


def field_at(message: Descriptor, path: str) -> Any:
    name, _, rest = path.partition(".")
    field: Any = message.fields_by_name[name]
    return field_at(field.message_type, rest) if rest else field


def fill_from_url(message: Any, request: web.Request, parameters: Mapping[str, str]) -> None:
    given: dict[str, Any] = {}
    for name in dict.fromkeys(request.query):
        if name not in parameters:
            raise InvalidInput(f"there is no parameter {name[:100]!r}; choose from: {', '.join(parameters)}")
        field, texts = field_at(message.DESCRIPTOR, parameters[name]), request.query.getall(name)
        if len(texts) > 1 and not field.is_repeated:
            raise InvalidInput(f"the parameter {name} is given twice; give it once")
        values = [text if JSON_TYPES[field.type] == "string" else _literal(text, name) for text in texts]
        place = given
        for parent in parameters[name].split(".")[:-1]:
            place = place.setdefault(parent, {})
        place[field.name] = values if field.is_repeated else values[0]
    fill(message, given)


def _literal(text: str, name: str) -> object:
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else parse(text, f"the parameter {name}")
