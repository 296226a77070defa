import asyncio
import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aiohttp import StreamReader

from pagelens_gateway.web import bodies
from pagelens_proto.errors import Busy


def request(size, announced=True):
    content = StreamReader(Mock(), 2**20)
    content.feed_data(body := json.dumps("x" * size).encode())
    content.feed_eof()
    return SimpleNamespace(content=content, content_length=len(body) if announced else None)


async def test_when_memory_is_full_large_bodies_are_refused_or_wait_and_small_ones_pass(monkeypatch):
    monkeypatch.setattr(bodies, "ROOM_BYTES", 150_000)
    room = bodies.Bodies()

    async def read(one, wait=False):
        async with room.json(one, len, wait) as length:
            return length

    async with room.json(request(100_000), len):
        patient = asyncio.create_task(read(request(100_000), wait=True))
        for announced in (True, False):
            with pytest.raises(Busy):
                await read(request(100_000, announced))
        assert await read(request(1000)) == 1000 and not patient.done()
    assert await patient == 100_000 and await read(request(140_000)) == 140_000
