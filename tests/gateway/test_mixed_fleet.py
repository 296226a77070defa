"""The tiny ColQwen2.5, through the real servers."""

import asyncio
import random
import signal

import numpy as np
import pytest

from pagelens import AsyncClient
from pagelens_embedder import loading
from tests import tiny_checkpoints
from tests.support.pod import Pod
from tests.support.samples import encoded, noise, pdf


@pytest.fixture
async def embedders(servers, tmp_path):
    """One in a process of its own, and two in this one, which has paid for importing torch already."""
    checkpoint = tiny_checkpoints.colqwen2_5(tmp_path)
    process = servers.embedder("--model", checkpoint, "--device=cpu", "--threads=1")
    pods = [await Pod(loading.load(str(checkpoint), "cpu", 1, "auto")).start() for _ in range(2)]
    yield process, pods
    await asyncio.gather(*(pod.stop() for pod in pods))


async def test_a_shuffled_mix_is_the_same_on_one_embedder_on_three_and_with_one_killed(servers, embedders):
    process, pods = embedders
    alone, together = servers.gateway([process]), servers.gateway([process, *pods])
    for server in (process, alone, together):
        await asyncio.to_thread(server.ready)
    rng = random.Random(0)
    inputs = [encoded(noise(seed, (rng.randint(30, 200), rng.randint(30, 200)))) for seed in range(60)]
    inputs += [f"passage {number} " + "word " * rng.randint(0, 60) for number in range(60)]
    rng.shuffle(inputs)

    async with AsyncClient(alone.address) as lens:
        expected = await lens.embed(inputs)
        await lens.upload("report", pdf("one page", "and quite another"))
        await lens.upload("scan", encoded(noise(1000, (300, 200))))
        grid = (await lens.page("report", 2)).embedding.grid
        assert grid.rows > grid.columns
        assert (await lens.search(image=noise(1000, (300, 200)), k=1))[0].document == "scan"
    assert len({one.tobytes() for one in expected}) == len(inputs)

    def check(found):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)

    async def endpoints_until(condition):
        async with asyncio.timeout(60):
            while not condition((await lens.status()).endpoints):
                await asyncio.sleep(0.02)

    async def kill_it_with_batches_in_flight(request):
        process.stop()

    async with AsyncClient(together.address) as lens:
        await endpoints_until(lambda found: [one.state for one in found] == ["healthy"] * 3)
        check(await lens.embed(inputs))
        await endpoints_until(lambda found: all(one.inputs for one in found))
        process.send(signal.SIGSTOP)
        pods[0].before = kill_it_with_batches_in_flight
        check(await lens.embed(inputs))
        await endpoints_until(lambda found: found[0].state == "cooling")
