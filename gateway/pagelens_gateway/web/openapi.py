"""The OpenAPI document, made from the service's descriptor and the protos' comments."""

import json
from collections import defaultdict
from functools import cache
from importlib import metadata, resources
from typing import Any

from google.protobuf.descriptor import Descriptor

from pagelens_gateway.web import api, morphik, parameters
from pagelens_gateway.web.messages import INTEGER_BITS, JSON_TYPES, METADATA, NEVER_EMPTY, enum_words, is_optional
from pagelens_gateway.web.replies import JSON, LINES, STATUSES
from pagelens_proto.v1 import common_pb2
from pagelens_proto.v1 import gateway_pb2 as pb

Schema = dict[str, Any]

_ABOUT = (
    "Each RPC of pagelens.v1.GatewayService, with JSON for its messages. The descriptions are those of the protos, "
    f'whose MODE_KEYWORD is "keyword" here. With `Accept: {LINES}`, a reply that streams is one object a line, and an '
    "error after the first line is the last line."
)
_FILE = {"type": "string", "format": "binary"}
_GROUPS = "A JSON list of names. The call is made as an end user in those groups."
_UPLOAD = (
    "The body is the file. Without `document`, it gets a fresh id that ends in `filename`. With `sha256`, a file that "
    "is stored already is not read."
)
_MORPHIK = "Morphik's protocol. The reply is an .npz with count, input_type, and float32 arrays emb_0, emb_1 and so on."


@cache
def document() -> bytes:
    return json.dumps(_Builder().build()).encode()


class _Builder:
    def __init__(self) -> None:
        self._comments = json.loads(resources.files("pagelens_proto.v1").joinpath("comments.json").read_text("utf-8"))
        self._schemas: dict[str, Schema] = {}

    def build(self) -> Schema:
        paths = {api.path_of(method): {"post": self._rpc(method)} for method in api.METHODS}
        paths[api.PICTURE_PATH] = {"get": self._picture()}
        for path in morphik.PATHS:
            paths[path.replace(":.+", "")] = {"post": self._morphik("{" in path)}
        reasons = defaultdict(list)
        for reason, status in STATUSES.items():
            reasons[str(status)].append(reason)
        error = {
            "type": "object",
            "required": ["error"],
            "properties": {"error": self._message(common_pb2.Error.DESCRIPTOR)},
        }
        for operation in (operation for path in paths.values() for operation in path.values()):
            operation["responses"] |= {status: {"$ref": f"#/components/responses/{status}"} for status in reasons}
            operation["parameters"].append(_parameter("X-Groups", "header", {"type": "string"}, _GROUPS))
        return {
            "openapi": "3.1.0",
            "info": {"title": "pagelens", "version": metadata.version("pagelens"), "description": _ABOUT},
            "paths": paths,
            "security": [{"key": []}, {}],
            "components": {
                "schemas": self._schemas,
                "responses": {status: _reply(", ".join(names), {JSON: error}) for status, names in reasons.items()},
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        }

    def _rpc(self, method: Any) -> Schema:
        reply = self._message(method.output_type)
        kinds = [LINES] if method.name == "Backup" else [JSON, LINES] if method.server_streaming else [JSON]
        operation = _operation(method.name, self._comments[method.full_name], dict.fromkeys(kinds, reply))
        if method is not api.UPLOAD:
            return operation | {"requestBody": {"content": {JSON: {"schema": self._message(method.input_type)}}}}
        password = _parameter(api.PASSWORD_HEADER, "header", {"type": "string"}, "A PDF's password, percent-encoded.")
        return operation | {
            "description": f"{_UPLOAD}\n\nAs the RPC: {operation['description']}",
            "parameters": [*self._parameters(pb.UploadHeader.DESCRIPTOR, parameters.UPLOAD), password],
            "requestBody": {"content": {"application/octet-stream": {"schema": _FILE}}},
        }

    def _picture(self) -> Schema:
        operation = _operation("GetPageJpeg", self._comments[api.PAGE_IMAGE.full_name], {"image/jpeg": _FILE})
        operation["responses"] |= {"204": {"description": "It has no picture."}, "304": {"description": "Unchanged."}}
        return operation | {"parameters": self._parameters(pb.GetPageImageRequest.DESCRIPTOR, parameters.PAGE_IMAGE)}

    def _morphik(self, named: bool) -> Schema:
        fields = {"input_type": {"enum": ["image", "text"]}, "inputs": {"type": "array", "items": {"type": "string"}}}
        body = {"type": "object", "required": list(fields), "properties": fields}
        model = _parameter("model", "path", {"type": "string"}, "A model's name or fingerprint.") | {"required": True}
        return _operation("Embeddings" + "OfModel" * named, _MORPHIK, {morphik.NPZ: _FILE}) | {
            "parameters": [model] * named,
            "requestBody": {"required": True, "content": {JSON: {"schema": body}}},
        }

    def _parameters(self, message: Any, paths: dict[str, str]) -> list[Schema]:
        found = []
        for name, path in paths.items():
            field = parameters.field_at(message, path)
            found.append(one := _parameter(name, "query", self._field(field), self._comments.get(field.full_name, "")))
            if field.message_type:
                one["content"] = {JSON: {"schema": one.pop("schema")}}
        return found

    def _message(self, message: Any) -> Schema:
        if message.name not in self._schemas:
            self._schemas[message.name] = self._described(message, {"type": "object"} | self._contents(message))
        return {"$ref": f"#/components/schemas/{message.name}"}

    def _contents(self, message: Descriptor) -> Schema:
        if message is METADATA:
            return {"additionalProperties": {"type": ["string", "number", "boolean"]}}
        properties = {field.name: self._field(field) for field in message.fields}
        schema: Schema = {"properties": properties, "additionalProperties": False}
        if message not in _in_requests():
            schema["required"] = [field.name for field in message.fields if not is_optional(field)]
        return schema

    def _field(self, field: Any) -> Schema:
        schema: Schema = self._message(field.message_type) if field.message_type else {"type": JSON_TYPES[field.type]}
        if bits := INTEGER_BITS.get(field.type):
            schema |= {"minimum": 0, "maximum": 2**bits - 1}
        elif field.enum_type:
            schema["enum"] = list(enum_words(field.enum_type).values())
        elif field.type == field.TYPE_BYTES:
            schema |= {"format": "byte", "contentEncoding": "base64"}
        if field.is_repeated:
            schema = {"type": "array", "items": schema} | ({"minItems": 1} if field.full_name in NEVER_EMPTY else {})
        return self._described(field, schema)

    def _described(self, definition: Any, schema: Schema) -> Schema:
        comment = self._comments.get(definition.full_name)
        return schema | {"description": comment} if comment else schema


@cache
def _in_requests() -> set[Any]:
    """Any field of these may be left out."""
    found: list[Any] = [method.input_type for method in api.METHODS]
    for message in found:
        found += [field.message_type for field in message.fields if field.message_type not in (None, *found)]
    return set(found)


def _operation(name: str, description: str, replies: dict[str, Schema]) -> Schema:
    responses = {"200": _reply("Success.", replies)}
    return {"operationId": name, "description": description, "parameters": [], "responses": responses}


def _reply(description: str, schemas: dict[str, Schema]) -> Schema:
    return {"description": description, "content": {kind: {"schema": schema} for kind, schema in schemas.items()}}


def _parameter(name: str, place: str, schema: Schema, description: str) -> Schema:
    return {"name": name, "in": place, "schema": schema, "description": description}
