"""Any number of inputs as several calls in flight, with each result put back at its index."""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from pagelens.connection import Connection
from pagelens.files import unreadable
from pagelens.runtime import Runtime
from pagelens_proto.errors import Conflict, InvalidInput, PagelensError, from_message
from pagelens_proto.v1 import common_pb2, gateway_pb2
from pagelens_proto.vectors import Embedding, unpack_embedding

_CALL_INPUTS, _CALL_BYTES, _CALLS = 32, 8 * 2**20, 8
_TEXT_WEIGHT = 32  # a character comes back as far more bytes of vectors


@runtime_checkable
class PillowImage(Protocol):
    def save(self, fp: Any, format: str, **options: Any) -> None: ...


ImageLike = bytes | os.PathLike[str] | PillowImage


def image_bytes(image: ImageLike) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, PillowImage):
        image.save(buffer := BytesIO(), "TIFF")  # not compressed, and it holds every mode
        return buffer.getvalue()
    if not isinstance(image, os.PathLike):
        raise InvalidInput(f"an image must be bytes, a Path or a Pillow image, not {type(image).__name__}")
    try:
        return Path(image).read_bytes()
    except OSError as error:
        raise InvalidInput(f"{image}: {unreadable(error)}", "UNREADABLE") from error


async def embed_all(
    runtime: Runtime,
    connection: Connection,
    inputs: Iterable[str | ImageLike],
    query: bool,
    template: gateway_pb2.EmbedRequest,
    timeout: float | None,
) -> list[Embedding | PagelensError]:
    results: dict[int, Embedding | PagelensError] = {}
    fingerprints: set[str] = set()
    deadline = None if timeout is None else time.monotonic() + timeout

    def calls() -> Iterator[list[common_pb2.Input]]:
        call: list[common_pb2.Input] = []
        size = 0
        for index, content in enumerate(inputs):
            try:
                fields: Any = {"text": content} if isinstance(content, str) else {"image": image_bytes(content)}
                one = common_pb2.Input(id=index, query=query, **fields)
            except InvalidInput as error:
                results[index] = error
                continue
            except ValueError:
                results[index] = InvalidInput("the text is not valid Unicode; check how it was decoded")
                continue
            weight = len(fields.get("image", b"")) + _TEXT_WEIGHT * len(fields.get("text", ""))
            if call and (len(call) == _CALL_INPUTS or size + weight > _CALL_BYTES):
                yield call
                call, size = [], 0
            call.append(one)
            size += weight
        if call:
            yield call

    async def send(call: list[common_pb2.Input]) -> None:
        request = gateway_pb2.EmbedRequest(inputs=call, collection=template.collection, model=template.model)
        try:
            reply = await connection.call("Embed", request, deadline and round(deadline - time.monotonic(), 2))
        except InvalidInput as error:
            if error.reason != "TOO_LARGE":  # only an input that has a call to itself can be
                raise
            results.update((one.id, error) for one in call)
            return
        fingerprints.add(reply.fingerprint)
        if len(fingerprints) > 1:
            raise Conflict("the fleet's model changed during the call; name a model, and call again")
        for result in reply.results:
            if result.HasField("error"):
                results[result.id] = from_message(result.error)
            else:
                embedding = unpack_embedding(result.embedding)
                results[result.id] = replace(embedding, vectors=embedding.vectors.copy())  # writable

    pending = calls()
    first = list(islice(pending, 2))
    if len(first) == 1:
        await send(first[0])
    elif first:
        await runtime.each(send, chain(first, pending), _CALLS)
    return [results[index] for index in range(len(results))]
