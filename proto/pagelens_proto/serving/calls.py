"""What happens around every call: the key, the request id, errors as statuses, the log line and the metrics."""

import hashlib
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from pagelens_proto.channel import clean_key
from pagelens_proto.errors import InvalidInput, PagelensError, Unauthenticated, to_status
from pagelens_proto.serving import insight

log = logging.getLogger("pagelens.calls")

CALLS = Counter("pagelens_calls", "Calls, by outcome: OK, CANCELLED or an error reason.", ["method", "outcome"])
CALL_SECONDS = Histogram("pagelens_call_seconds", "Time in a call that succeeded.", ["method"], buckets=insight.SECONDS)

# Who made the current call: the name it gave, or its connection. Queues share their room and their turns by it.
caller: ContextVar[str] = ContextVar("caller", default="")
# The call's metadata, and what its key stands for: None where the server asks for no key.
headers: ContextVar[Mapping[str, str]] = ContextVar("headers")
identity: ContextVar[object] = ContextVar("identity", default=None)

Keys = Callable[[str], object]  # from a key to what it stands for, or to None


def key_digest(key: str) -> bytes:
    """Keys are looked up by digest, so the time that takes says nothing of them."""
    return hashlib.sha256(key.encode()).digest()


def listed_keys(text: str | None) -> Keys | None:
    """From a setting, which may hold several with commas. Each stands for True."""
    known = {key_digest(clean_key(key)): True for key in text.split(",")} if text else {}
    return (lambda key: known.get(key_digest(key))) if known else None


WhenDone = Callable[[Callable[[], None]], object]  # takes what is to run once the reply has been sent


@dataclass(frozen=True)
class Gate:
    """The way in to a server, for gRPC and HTTP alike."""

    keys: Keys | None
    admit: Callable[[WhenDone], None]

    @contextmanager
    def call(self, name: str, given: Mapping[str, str], peer: str, when_done: WhenDone) -> Iterator[None]:
        """`given` is the call's metadata. Whatever fails inside comes out as a PagelensError."""
        began, outcome, detail = time.perf_counter(), "CANCELLED", ""
        # The id is passed on to embedders, and gRPC receives characters that it refuses to send.
        request_id = re.sub("[^ -~]", "?", given.get("x-request-id", "")[:256]) or secrets.token_hex(8)
        insight.request_id.set(request_id)
        caller.set(given.get("x-caller", "")[:256] or peer)
        # After the reply is sent, so that the caller does not wait for the log.
        when_done(lambda: _record(name, request_id, outcome, detail, time.perf_counter() - began))
        try:
            with insight.span(name, given):
                self.identify(given)
                self.admit(when_done)
                yield
            outcome = "OK"
        except PagelensError as error:
            outcome, detail = error.reason, str(error)
            raise
        except Exception as error:
            log.exception("%s failed", name)
            outcome, detail = "UNSPECIFIED", f"the server failed; look for request {request_id} in its log"
            raise PagelensError(detail) from error

    def identify(self, given: Mapping[str, str]) -> None:
        found = None
        if self.keys:
            scheme, _, key = given.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                raise Unauthenticated("this server needs an API key, and the call had none; set one")
            if (found := self.keys(key)) is None:
                raise Unauthenticated("this server does not know that API key; check the key")
        identity.set(found)
        headers.set(given)


def call_name(method: MethodDescriptor) -> str:
    return f"{method.containing_service.name.removesuffix('Service')}.{method.name}"


def handlers(service: ServiceDescriptor, servicer: object, gate: Gate) -> Any:
    """Serve each RPC with the servicer's method of that name, which takes the request, or their stream, alone."""
    methods = {method.name: _handler(method, getattr(servicer, method.name), gate) for method in service.methods}
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _handler(method: MethodDescriptor, serve: Callable[[Any], Any], gate: Gate) -> Any:
    """Every method is registered as taking a stream, which is the same on the wire.

    Given a unary method, grpc.aio reads the request before its key is checked, and keeps its bytes beside the parsed
    message until the call ends. It also keeps what an abort raises in a reference cycle, so no frame that is live
    then, and no exception being handled then, may refer to the request.
    """
    name = call_name(method)

    def through_gate(context: Any) -> AbstractContextManager[None]:
        def when_done(callback: Callable[[], None]) -> None:
            context.add_done_callback(lambda _: callback())

        return gate.call(name, dict(context.invocation_metadata()), context.peer(), when_done)

    async def request(messages: Any, context: Any) -> Any:
        if method.client_streaming:
            return messages
        if (message := await context.read()) is grpc.aio.EOF:
            raise InvalidInput("the call ended before its request; send one")
        return message

    def parse(content: bytes) -> Message:
        try:
            return GetMessageClass(method.input_type).FromString(content)
        except DecodeError as error:
            raise InvalidInput(f"the request is not a {method.input_type.name}, or its text is not UTF-8") from error

    async def reply(messages: Any, context: Any) -> Any:
        try:
            with through_gate(context):
                return await serve(await request(messages, context))
        except PagelensError as error:
            status = to_status(error)
        return await context.abort_with_status(status)

    async def replies(messages: Any, context: Any) -> AsyncIterator[Any]:
        try:
            with through_gate(context):
                async with aclosing(serve(await request(messages, context))) as stream:
                    async for message in stream:
                        yield message
            return
        except PagelensError as error:
            status = to_status(error)
        await context.abort_with_status(status)

    serialize = GetMessageClass(method.output_type).SerializeToString
    if method.server_streaming:
        return grpc.stream_stream_rpc_method_handler(replies, parse, serialize)
    return grpc.stream_unary_rpc_method_handler(reply, parse, serialize)


def _record(method: str, request_id: str, outcome: str, detail: str, seconds: float) -> None:
    CALLS.labels(method, outcome).inc()
    if outcome == "OK":
        CALL_SECONDS.labels(method).observe(seconds)
    # Refusals come in floods, and Describe is a heartbeat: the metrics count both.
    level = logging.DEBUG if outcome == "BUSY" or method == "Embedder.Describe" else logging.INFO
    fields = {"request_id": request_id, "method": method, "outcome": outcome, "seconds": round(seconds, 4)}
    log.log(level, "%s %s", method, detail or outcome, extra=fields)
