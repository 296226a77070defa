"""The connection to one pod. Nothing that a pod says is believed until it is checked here."""

from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError

from pagelens_gateway.fleet.work import Failed, Failure, Job, Outcome, Result
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import InvalidInput, PagelensError, from_message, from_reason
from pagelens_proto.v1 import common_pb2, embedder_pb2
from pagelens_proto.vectors import unpack_embedding

_Request = embedder_pb2.EmbedderServiceEmbedRequest
_Response = embedder_pb2.EmbedderServiceEmbedResponse
_SERVICE = f"/{embedder_pb2.DESCRIPTOR.services_by_name['EmbedderService'].full_name}"
_DESCRIBE_SECONDS = 3.5
_FAILURES = {
    "BUSY": Failure.BUSY,
    "NOT_READY": Failure.NOT_READY,
    "MODEL_MISMATCH": Failure.NOT_READY,
    "UNREACHABLE": Failure.DIED,
    "BAD_KEY": Failure.UNREACHABLE,
    "SETUP": Failure.UNREACHABLE,
}


class Link:
    def __init__(self, address: str, authority: str | None, credentials: Credentials) -> None:
        self._address, self._credentials = address, credentials
        self._metadata = credentials.metadata()
        self._channel = credentials.dial(grpc.aio, address, authority)
        self._embed = self._channel.unary_unary(f"{_SERVICE}/Embed")
        self._describe = self._channel.unary_unary(f"{_SERVICE}/Describe")

    async def close(self) -> None:
        await self._channel.close()

    async def describe(self) -> common_pb2.Model | Failed:
        try:
            reply = await self._describe(b"", timeout=_DESCRIBE_SECONDS, metadata=self._metadata)
            model = embedder_pb2.DescribeResponse.FromString(reply).model
        except grpc.aio.AioRpcError as error:
            return self._failed(error)
        except DecodeError:
            return self._malformed("it is not a message")
        return model if model.fingerprint and model.width else self._malformed("it names no model")

    async def embed(self, jobs: Sequence[Job], request: bytes, model: common_pb2.Model, timeout: float) -> Outcome:
        """`request` is the jobs' inputs, serialised while they still had them."""
        ids = dict.fromkeys(job.headers.get("x-request-id", "") for job in jobs)
        headers = jobs[0].headers | {"x-request-id": ",".join(ids)[:256]}
        try:
            reply = await self._embed(request, timeout=timeout, metadata=(*self._metadata, *headers.items()))
            return _results(_Response.FromString(reply), jobs, model)
        except grpc.aio.AioRpcError as error:
            return self._failed(error)
        except (DecodeError, InvalidInput) as error:
            return self._malformed(str(error).partition(";")[0])

    def _malformed(self, why: str) -> Failed:
        return Failed(Failure.FAULT, PagelensError(f"{self._address} sent a malformed reply: {why}"))

    def _failed(self, call: Any) -> Failed:
        error = self._credentials.explain(call, self._address)
        if self._address not in str(error):
            error = from_reason(error.reason, f"{self._address}: {error}", error.retry_after)
        # gRPC marks a call that never had a connection only in its text.
        unsent = "failed to connect" in (call.details() or "")
        return Failed(Failure.UNREACHABLE if unsent else _FAILURES.get(error.reason, Failure.FAULT), error)


def serialize(jobs: Sequence[Job], model: common_pb2.Model) -> bytes:
    request = _Request(fingerprint=model.fingerprint)
    for job in jobs:
        assert job.input
        request.inputs.append(job.input)
        request.inputs[-1].id = job.id
    return request.SerializeToString()


def _results(reply: _Response, jobs: Sequence[Job], model: common_pb2.Model) -> list[Result]:
    if reply.fingerprint != model.fingerprint:
        raise InvalidInput("it is from another model")
    if [result.id for result in reply.results] != [job.id for job in jobs]:
        raise InvalidInput(f"its {len(reply.results)} results are not for the {len(jobs)} inputs sent, in order")
    results: list[Result] = []
    for result in reply.results:
        if result.HasField("error"):
            if not isinstance(error := from_message(result.error), InvalidInput):
                raise InvalidInput(f"an input failed through no fault of its own ({error})")
            results.append(error)
            continue
        embedding = unpack_embedding(result.embedding)
        vectors = embedding.vectors
        if vectors.shape[1] != model.width:
            raise InvalidInput(f"its vectors have width {vectors.shape[1]}, not {model.width}")
        if not np.einsum("ij,ij->i", vectors, vectors).all():
            raise InvalidInput("a vector is all zeros")
        results.append(embedding)
    return results
