"""The tiny ColQwen2.5, through the real servers."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pagelens import Client
from tests import tiny_checkpoints
from tests.support.processes import wait_until
from tests.support.samples import encoded, noise, pdf


def test_a_shuffled_mix_is_the_same_on_one_embedder_on_three_and_with_one_killed(servers, tmp_path):
    checkpoint = tiny_checkpoints.colqwen2_5(tmp_path)
    pods = [servers.embedder("--model", checkpoint, "--device=cpu", "--threads=1") for _ in range(3)]
    alone, together = servers.gateway(pods[:1]), servers.gateway(pods)
    for server in (*pods, alone, together):
        server.ready()
    rng = random.Random(0)
    inputs = [encoded(noise(seed, (rng.randint(30, 200), rng.randint(30, 200)))) for seed in range(120)]
    inputs += [f"passage {number} " + "word " * rng.randint(0, 60) for number in range(120)]
    rng.shuffle(inputs)

    with Client(alone.address) as lens:
        expected = lens.embed(inputs)
        lens.upload("report", pdf("one page", "and quite another"))
        lens.upload("scan", encoded(noise(1000, (300, 200))))
        assert lens.page("report", 2).embedding.grid.rows > lens.page("report", 2).embedding.grid.columns
        assert lens.search(image=noise(1000, (300, 200)), k=1)[0].document == "scan"
    assert len({one.tobytes() for one in expected}) == len(inputs)

    def check(found):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)

    with Client(together.address) as lens, ThreadPoolExecutor() as threads:

        def done():
            return [one.inputs for one in lens.status().endpoints]

        wait_until(lambda: [one.state for one in lens.status().endpoints] == ["healthy"] * 3)
        check(lens.embed(inputs))
        before = done()
        assert all(before)
        embedding = threads.submit(lens.embed, inputs)
        wait_until(lambda: done()[1] > before[1])
        pods[1].stop()
        assert not embedding.done()
        check(embedding.result())
        assert lens.status().endpoints[1].state == "cooling"
