"""Driving a fleet, and checking what comes back."""

import asyncio

import numpy as np
import psutil

from pagelens_proto.v1 import common_pb2, gateway_pb2
from tests.support.pod import text_embedding


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


def frozen(pod):
    return psutil.Process(pod.process.pid).status() == psutil.STATUS_STOPPED


def states(fleet):
    return [gateway_pb2.EndpointState.Name(one.state).removeprefix("ENDPOINT_STATE_") for one in fleet.status()]


def passages(count, prefix="passage"):
    return [f"{prefix} {number} word{number * 7}" for number in range(count)]


async def embed(fleet, texts, query=False, model=""):
    inputs = [common_pb2.Input(text=text, query=query) for text in texts]
    async with asyncio.timeout(60):
        return await fleet.embed(await fleet.choose(model), inputs)


def wrong(texts, results):
    """The indices that did not get their own vectors."""
    return [
        index
        for index, (text, result) in enumerate(zip(texts, results, strict=True))
        if not np.array_equal(getattr(result, "vectors", result), text_embedding(text).vectors)
    ]


async def check_embeds(fleet, count, query=False, prefix="passage"):
    texts = passages(count, prefix)
    assert wrong(texts, await embed(fleet, texts, query)) == []


async def work_until(fleet, condition, count=12):
    """For what takes several batches, whose number depends on timing."""
    async with asyncio.timeout(60):
        while not condition():
            await check_embeds(fleet, count)
