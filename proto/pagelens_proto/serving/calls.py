"""What happens around every call: the key, the request id, errors as statuses, the log line and the metrics."""

import hmac
import inspect
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram

from pagelens_proto.errors import PagelensError, Unauthenticated, to_status
from pagelens_proto.serving import insight

log = logging.getLogger("pagelens.calls")

CALLS = Counter("pagelens_calls", "Calls, by outcome: OK, CANCELLED or an error reason.", ["method", "outcome"])
CALL_SECONDS = Histogram("pagelens_call_seconds", "Time in a call that succeeded.", ["method"], buckets=insight.SECONDS)

# Who made the current call: the name it gave, or its connection. Queues share their room and their turns by it.
caller: ContextVar[str] = ContextVar("caller", default="")


def handlers(service: ServiceDescriptor, servicer: object, keys: Sequence[str], admit: Callable[[Any], None]) -> Any:
    """Serve each RPC with the servicer's method of that name, which takes the request, or their stream, alone."""
    expected = [key.encode() for key in keys]

    def check(headers: dict[str, str], context: Any) -> None:
        if expected:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                raise Unauthenticated("this server needs an API key, and the call had none; set one")
            if not any(hmac.compare_digest(key.encode(), one) for one in expected):
                raise Unauthenticated("this server does not know that API key; check the key")
        admit(context)

    methods = {method.name: _handler(method, getattr(servicer, method.name), check) for method in service.methods}
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _handler(method: MethodDescriptor, serve: Callable[[Any], Any], check: Callable[..., None]) -> Any:
    name = f"{method.containing_service.name.removesuffix('Service')}.{method.name}"

    @asynccontextmanager
    async def around(context: Any) -> AsyncIterator[None]:
        began, outcome, detail = time.perf_counter(), "CANCELLED", ""
        headers = dict(context.invocation_metadata())
        insight.request_id.set(request_id := headers.get("x-request-id", "")[:256] or secrets.token_hex(8))
        caller.set(headers.get("x-caller", "")[:256] or context.peer())
        # After the reply is sent, so that the caller does not wait for the log.
        context.add_done_callback(lambda _: _record(name, request_id, outcome, detail, time.perf_counter() - began))
        try:
            with insight.span(name, headers):
                check(headers, context)
                yield
            outcome = "OK"
            return
        except PagelensError as known:
            error = known
        except Exception:
            log.exception("%s failed", name)
            error = PagelensError(f"the server failed; look for request {request_id} in its log")
        outcome, detail = error.reason, str(error)
        await context.abort_with_status(to_status(error))

    async def reply(request: Any, context: Any) -> Any:
        async with around(context):
            return await serve(request)

    async def replies(request: Any, context: Any) -> AsyncIterator[Any]:
        async with around(context), aclosing(serve(request)) as stream:
            async for message in stream:
                yield message

    streams = inspect.isasyncgenfunction(serve)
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
