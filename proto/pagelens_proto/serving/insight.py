"""Logs, traces and the metrics port."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import prometheus_client
from pythonjsonlogger.json import JsonFormatter

from pagelens_proto.channel import split_address
from pagelens_proto.errors import SetupError

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

request_id: ContextVar[str] = ContextVar("request_id", default="")
_tracing: Any = None  # the TracerProvider, once traces are on


def _add_request_id(record: logging.LogRecord) -> bool:
    if current := request_id.get():
        record.__dict__.setdefault("request_id", current)
    return True


@contextmanager
def observed(service: str, level: str, http: str | None, otlp: str | None) -> Iterator[None]:
    """Log to standard error (JSON lines, unless it is a terminal), and serve metrics and send traces if asked."""
    handler = logging.StreamHandler()
    handler.addFilter(_add_request_id)
    if not sys.stderr.isatty():
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time"))
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("pagelens").setLevel(level.upper())
    if http:
        host, port = split_address(http)
        try:
            prometheus_client.start_http_server(port, host)
        except OSError as error:
            raise SetupError(f"cannot listen on {http}: {error.strerror}; choose another address") from error
    if otlp:
        _start_tracing(service, otlp)
    try:
        yield
    finally:
        if _tracing:
            _tracing.shutdown()


def _start_tracing(service: str, endpoint: str) -> None:
    global _tracing
    try:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise SetupError('--otlp needs the tracing extra: in the checkout, run pip install ".[tracing]"') from error
    _tracing = TracerProvider(resource=Resource.create({"service.name": f"pagelens-{service}"}))
    _tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=3)))


def span(name: str, headers: Mapping[str, str] | None = None) -> AbstractContextManager[object]:
    """A stage of the current call or, given a call's headers, the call itself."""
    if _tracing is None:
        return nullcontext()
    from opentelemetry import propagate, trace

    tracer: trace.Tracer = _tracing.get_tracer("pagelens")
    if headers is None:
        return tracer.start_as_current_span(name)
    return tracer.start_as_current_span(name, propagate.extract(headers), trace.SpanKind.SERVER)


def onward_headers() -> dict[str, str]:
    """What ties a further call to the current one."""
    headers = {"x-request-id": request_id.get()}
    if _tracing:
        from opentelemetry import propagate

        propagate.inject(headers)
    return headers
