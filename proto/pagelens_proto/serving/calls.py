"""What happens around every call: the key, the request id, errors as statuses, the log line and the metrics."""

import hashlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from pagelens_proto.channel import clean_key
from pagelens_proto.errors import PagelensError, Unauthenticated, to_status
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
        insight.request_id.set(request_id := given.get("x-request-id", "")[:256] or secrets.token_hex(8))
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
    name = call_name(method)

    @asynccontextmanager
    async def around(context: Any) -> AsyncIterator[None]:
        def when_done(callback: Callable[[], None]) -> None:
            context.add_done_callback(lambda _: callback())

        try:
            with gate.call(name, dict(context.invocation_metadata()), context.peer(), when_done):
                yield
            return
        except PagelensError as error:
            status = to_status(error)
        await context.abort_with_status(status)

    async def reply(request: Any, context: Any) -> Any:
        async with around(context):
            return await serve(request)

    async def replies(request: Any, context: Any) -> AsyncIterator[Any]:
        async with around(context), aclosing(serve(request)) as stream:
            async for message in stream:
                yield message

    streams = method.server_streaming
    shape = f"{'stream' if method.client_streaming else 'unary'}_{'stream' if streams else 'unary'}"
    return getattr(grpc, f"{shape}_rpc_method_handler")(
        replies if streams else reply,
        request_deserializer=GetMessageClass(method.input_type).FromString,
        response_serializer=GetMessageClass(method.output_type).SerializeToString,
    )


def _record(method: str, request_id: str, outcome: str, detail: str, seconds: float) -> None:
    CALLS.labels(method, outcome).inc()
    if outcome == "OK":
        CALL_SECONDS.labels(method).observe(seconds)
    # Refusals come in floods, and Describe is a heartbeat: the metrics count both.
    level = logging.DEBUG if outcome == "BUSY" or method == "Embedder.Describe" else logging.INFO
    fields = {"request_id": request_id, "method": method, "outcome": outcome, "seconds": round(seconds, 4)}
    log.log(level, "%s %s", method, detail or outcome, extra=fields)
