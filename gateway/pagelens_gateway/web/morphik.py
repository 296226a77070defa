"""Morphik's protocol for remote embedding, so that its users can name this gateway as their endpoint.

Its client pairs results with inputs by position, halves a batch that gets 413, and takes any other error as a dead
endpoint. So a reply is whole or is an error, and a request waits for room where others would be refused.
"""

import asyncio
from io import BytesIO
from typing import Any

import numpy as np
from aiohttp import web

from pagelens_gateway.service import GatewayService
from pagelens_gateway.web.bodies import Bodies
from pagelens_gateway.web.messages import fill
from pagelens_proto import limits
from pagelens_proto.errors import Busy, InvalidInput, Unavailable, check_limit, from_message, from_reason
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import unpack

PATHS = ("/embeddings", "/models/{model:.+}/embeddings")
NPZ = "application/octet-stream"
WAIT_SECONDS = 570  # the client gives up at 600
# The protocol does not tell a query from a chunk of a document. A longer text would hold up the query lane.
QUERY_CHARACTERS = 1000
_PASSING = ("NO_EMBEDDER", "BUSY")


class Morphik:
    def __init__(self, service: GatewayService, bodies: Bodies) -> None:
        self._service, self._bodies = service, bodies

    async def embed(self, request: web.Request) -> web.StreamResponse:
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._bodies.json(request, _read, wait=True) as (kind, message):
                fill(message, {"model": request.match_info.get("model", "")})
                reply = await self._patiently(message) if message.inputs else pb.EmbedResponse()
                return web.Response(body=await asyncio.to_thread(_write, kind, reply), content_type=NPZ)
        except TimeoutError as error:
            cause = f"the fleet had no room or no embedder for {WAIT_SECONDS} s; check `pagelens status`"
            raise Unavailable(cause, "NO_EMBEDDER") from error

    async def _patiently(self, message: pb.EmbedRequest) -> pb.EmbedResponse:
        while True:
            try:
                reply = await self._service.Embed(message)
                failed = [(one.id, from_message(one.error)) for one in reply.results if one.HasField("error")]
                if not failed:
                    return reply
                index, error = min(failed, key=lambda one: one[1].reason in _PASSING)
                raise from_reason(error.reason, f"input {index}: {error}")
            except (Busy, Unavailable) as refusal:
                await asyncio.sleep(refusal.retry_after or 1)


def _read(given: Any) -> tuple[str, pb.EmbedRequest]:
    kind, inputs = (given.get("input_type"), given.get("inputs")) if isinstance(given, dict) else (None, None)
    if kind not in ("image", "text") or not isinstance(inputs, list):
        raise InvalidInput('the body must be {"input_type": "image" or "text", "inputs": [...]}; correct it')
    check_limit(len(inputs), limits.REQUEST_INPUTS, "inputs in a call")
    fill(message := pb.EmbedRequest(), {"inputs": [{"id": index, kind: one} for index, one in enumerate(inputs)]})
    for one in message.inputs:
        one.query, one.bulk = kind == "text", len(one.text) > QUERY_CHARACTERS
    return kind, message


def _write(kind: str, reply: pb.EmbedResponse) -> bytes:
    arrays: Any = {f"emb_{index}": unpack(one.embedding.vectors) for index, one in enumerate(reply.results)}
    np.savez(file := BytesIO(), count=len(arrays), input_type=kind, **arrays)
    return file.getvalue()
