"""The HTTP server: its routes, and the gate that its calls share with gRPC's."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from pagelens_gateway.service import GatewayService
from pagelens_gateway.web import api, exposition, guard, morphik, openapi, replies
from pagelens_gateway.web.bodies import Bodies
from pagelens_proto import limits
from pagelens_proto.channel import join_address, split_address
from pagelens_proto.errors import InvalidInput, NotFound, PagelensError, SetupError
from pagelens_proto.serving.calls import Gate, call_name
from pagelens_proto.serving.server import Listener

log = logging.getLogger("pagelens.server")

_STATIC = Path(__file__).with_name("static")
_METADATA = ("authorization", "x-groups", "x-request-id", "x-caller", "traceparent", "tracestate")
# An upload's URL holds its id, metadata and readers, percent-encoded.
_LINE_BYTES = 2**19
_STREAMING = web.RequestKey("streaming", web.StreamResponse)


class Site:
    def __init__(self, service: GatewayService, listener: Listener, gate: Gate, names: Collection[str]) -> None:
        self._service, self._listener, self._gate = service, listener, gate
        self._names = {name.lower() for name in names}
        bodies = Bodies()
        operations, embeddings = api.Api(service, bodies), morphik.Morphik(service, bodies)
        app = web.Application(middlewares=[self._guarded])
        app.on_response_prepare.append(_add_headers)
        for method in api.METHODS:
            app.router.add_post(api.path_of(method), self._call(call_name(method), partial(operations.call, method)))
        app.router.add_get(api.PICTURE_PATH, self._call(call_name(api.PAGE_IMAGE), operations.picture))
        for path in morphik.PATHS:
            app.router.add_post(path, self._call("Gateway.Embeddings", embeddings.embed))
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/openapi.json", _openapi)
        for file in _STATIC.iterdir():
            app.router.add_get("/" if file.name == "index.html" else f"/static/{file.name}", partial(_file, file))
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        self._runner = web.AppRunner(
            app,
            access_log=None,  # the gate logs each call, and a URL may hold a query
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=0.25,  # by then the calls have been drained
            max_line_size=_LINE_BYTES,
            max_field_size=limits.HEADER_BYTES,
        )

    async def start(self, any_port: bool = False) -> str:
        """Returns the page's URL. With `any_port`, a port that is taken is no error."""
        (host, port), tls = split_address(self._listener.address), self._listener.ssl_context()
        await self._runner.setup()
        for tried in (port, 0) if any_port else (port,):
            try:
                await web.TCPSite(self._runner, host, tried, ssl_context=tls, backlog=1024).start()
                break
            except OSError as error:
                cause = error.strerror
        else:
            raise SetupError(f"cannot listen on {self._listener.address}: {cause}; choose another --http")
        url = f"http{'s' * bool(tls)}://{join_address(host, self._runner.addresses[0][1])}/"
        log.info("serving HTTP at %s", url, extra={"url": url})
        return url

    async def close(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.check_site(request, self._gate.keys is not None, self._names)
            return await handler(request)
        except PagelensError as error:
            # A reply that has begun has had the error as its last line.
            return request[_STREAMING] if _STREAMING in request else replies.failure(error)
        except web.HTTPMethodNotAllowed as error:
            allowed = error.headers["Allow"]
            response = replies.failure(InvalidInput(f"this path takes no {request.method}; use {allowed}"), 405)
            response.headers["Allow"] = allowed
            return response
        except web.HTTPNotFound:
            return replies.failure(NotFound("there is no such path; /openapi.json lists them"))

    def _call(self, name: str, serve: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            # By address and not by connection: browsers open several, and Morphik one for each request.
            with ExitStack() as done, self._gate.call(name, _metadata(request), request.remote or "", done.callback):
                response = await serve(request)
                try:  # here, so that a drain waits for it
                    await response.prepare(request)
                    await response.write_eof()
                except ConnectionError:
                    raise asyncio.CancelledError from None
                return response

        return handle

    async def _metrics(self, request: web.Request) -> web.Response:
        """Outside the gate's count, since a gateway that is starting or draining is still scraped."""
        if self._gate.keys and "Authorization" not in request.headers:
            return await exposition.metrics(request, operator=False)
        self._gate.identify(_metadata(request))
        return await exposition.metrics(request, self._service.access.operator)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a request that is not HTTP with a traceback and the line at fault, which may hold a key."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _metadata(request: web.Request) -> dict[str, str]:
    given = {}
    for name in _METADATA:
        if values := request.headers.getall(name, []):
            if len(values) > 1 or not (values[0].isascii() and values[0].isprintable()):
                raise InvalidInput(f"the header {name} must come once, in printable ASCII; correct it")
            given[name] = values[0]
    return given


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    request[_STREAMING] = response
    response.headers.update(guard.HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["Server"] = "pagelens"


async def _openapi(_: web.Request) -> web.Response:
    return web.Response(body=openapi.document(), content_type=replies.JSON)


async def _file(path: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(path, headers={"Cache-Control": "no-cache"})
