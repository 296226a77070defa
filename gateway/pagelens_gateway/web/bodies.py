"""Request bodies, within a bound on the memory that all of them hold together."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from pagelens_gateway.web.messages import parse
from pagelens_proto import limits
from pagelens_proto.errors import Busy, InvalidInput, check_limit

T = TypeVar("T")

ROOM_BYTES, SILENCE_SECONDS = 2 * limits.MESSAGE_BYTES, 60
_SMALL_BYTES = 2**16  # no more than a connection's buffer holds anyway
_CHUNK_BYTES = 2**20


async def chunks(request: web.Request) -> AsyncIterator[bytes]:
    try:
        while not request.content.at_eof():
            async with asyncio.timeout(SILENCE_SECONDS):
                chunk = await request.content.read(_CHUNK_BYTES)
            yield chunk
    except TimeoutError as error:
        raise InvalidInput(f"the body stopped arriving for {SILENCE_SECONDS} s; send it again") from error
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError) as error:
        raise InvalidInput("the body was cut short or is malformed; send it again") from error


def _full() -> Busy:
    return Busy("large requests fill the gateway's memory; try again shortly", retry_after=1)


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def json(self, request: web.Request, convert: Callable[[Any], T], wait: bool = False) -> AsyncIterator[T]:
        """What `convert` makes of the body, which takes up room until the block ends. No body is an empty object."""
        check_limit(size := request.content_length or 0, limits.MESSAGE_BYTES, "bytes in a request")
        held = size if size > _SMALL_BYTES else 0
        while self._held + held > ROOM_BYTES:
            if not wait:
                raise _full()
            await asyncio.sleep(0.05)
        self._held += held
        try:
            body = bytearray()
            async for chunk in chunks(request):
                body += chunk
                check_limit(len(body), limits.MESSAGE_BYTES, "bytes in a request")
                if len(body) > max(held, _SMALL_BYTES):  # its length was not announced, so it could not wait its turn
                    self._held, held = self._held - held + len(body), len(body)
                    if self._held > ROOM_BYTES:
                        raise _full()

            def read() -> T:
                given = parse(body or b"{}")
                body.clear()
                return convert(given)

            yield await asyncio.to_thread(read) if len(body) > _SMALL_BYTES else read()
        finally:
            self._held -= held
