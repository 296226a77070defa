"""Messages and errors as HTTP responses."""

import asyncio
import json
import math
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from pagelens_gateway.web.messages import dump
from pagelens_proto.errors import REASONS, PagelensError

JSON, LINES = "application/json", "application/x-ndjson"
_BY_CODE = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "DATA_LOSS": 507,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
STATUSES = {reason: _BY_CODE[code.name] for reason, (_, code) in REASONS.items()} | {"TOO_LARGE": 413}


def error_body(error: PagelensError) -> bytes:
    return json.dumps({"error": {"reason": error.reason, "message": str(error)}}).encode()


def failure(error: PagelensError, status: int | None = None) -> web.Response:
    response = web.Response(body=error_body(error), status=status or STATUSES[error.reason], content_type=JSON)
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(error.retry_after))
    if response.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def whole(message: Any, large: bool = False) -> web.Response:
    return web.Response(body=await asyncio.to_thread(dump, message) if large else dump(message), content_type=JSON)


async def lines(request: web.Request, messages: AsyncIterator[Any], skip_repeats: bool) -> web.StreamResponse:
    """The status is sent with the first line, so an error before that gets its own. A later one is the last line."""
    response, last = web.StreamResponse(headers={"Content-Type": LINES, "X-Accel-Buffering": "no"}), b""
    try:
        async for message in messages:
            # A browser reads nothing until it has sent its file, and progress stands at nothing until then.
            if skip_repeats and last == (last := message.SerializeToString()):
                continue
            await response.prepare(request)
            await response.write(dump(message) + b"\n")
    except ConnectionError:
        raise asyncio.CancelledError from None
    except Exception as error:
        if response.prepared:
            known = error if isinstance(error, PagelensError) else PagelensError("the server failed; look in its log")
            await response.write_eof(error_body(known) + b"\n")
        raise
    await response.prepare(request)
    await response.write_eof()
    return response
