import asyncio
import threading
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from pagelens_embedder.batches import Batches, Waiting
from pagelens_embedder.server import Embedder
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import from_call
from pagelens_proto.serving.server import Listener
from pagelens_proto.v1 import common_pb2, embedder_pb2, embedder_pb2_grpc
from pagelens_proto.vectors import Embedding
from tests.support.fleets import until
from tests.support.pod import Pod, SimulatedModel
from tests.support.processes import free_address, pagelens, serving, wait_until


@pytest.fixture
async def pod():
    pod = await Pod(SimulatedModel(batch_tokens=4 * 32), queue_inputs=12).start()
    async with Credentials().dial(grpc.aio, pod.address) as channel:
        stub = embedder_pb2_grpc.EmbedderServiceStub(channel)

        def embed(*inputs, **fields):
            inputs = [common_pb2.Input(text=one) if isinstance(one, str) else one for one in inputs]
            return stub.Embed(embedder_pb2.EmbedderServiceEmbedRequest(inputs=inputs, **fields))

        pod.embed = embed
        yield pod
    await pod.stop()


async def test_calls_share_batches_within_the_budget_and_a_full_queue_says_busy(pod):
    running, release = threading.Event(), threading.Event()
    pod.model.before_batch = lambda batch: (running.set(), release.wait())
    calls = [pod.embed("first")]
    await until(running.is_set)
    calls += [pod.embed(f"text{number}") for number in range(11)]
    await until(lambda: len(pod.queued) == 12)
    with pytest.raises(grpc.RpcError) as refusal:
        await pod.embed("one too many")
    assert (from_call(refusal.value).reason, from_call(refusal.value).retry_after) == ("BUSY", 0.1)
    assert await asyncio.to_thread(serving, pod.address, timeout=10)
    release.set()
    await asyncio.gather(*calls)
    assert [len(batch) for batch in pod.model.batches] == [1, 4, 4, 3]


async def test_bad_inputs_fail_alone(pod):
    def fail(batch):
        for one in batch:
            if one.text == "raises":
                raise RuntimeError("bad kernel")
            if one.text == "overflows":
                one.embedding = Embedding(one.embedding.vectors * np.inf, one.embedding.origins)

    pod.model.before_batch = fail
    short = common_pb2.Input(pixels=common_pb2.Pixels(width=2, height=2, rgb=b"x"))
    reply = await pod.embed("a", "raises", "b", "overflows", short, common_pb2.Input(image=b"junk"), "", "c")
    reasons = [common_pb2.Reason.Name(one.error.reason)[7:] if one.HasField("error") else "" for one in reply.results]
    assert reasons == ["", "POISON_INPUT", "", "POISON_INPUT", "BAD_REQUEST", "UNREADABLE", "BAD_REQUEST", ""]


async def test_a_call_for_another_model_is_refused(pod):
    with pytest.raises(grpc.RpcError) as refusal:
        await pod.embed("a", fingerprint="another")
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION


async def test_it_is_live_but_not_ready_while_the_model_loads():
    loaded, address = threading.Event(), free_address()
    embedder = Embedder(lambda: loaded.wait() and SimulatedModel(), 1, 8)
    starting = asyncio.create_task(embedder.start(Listener(address)))
    await asyncio.to_thread(wait_until, lambda: serving(address, "liveness", 10))
    assert not await asyncio.to_thread(serving, address, timeout=10)
    loaded.set()
    await starting
    assert await asyncio.to_thread(serving, address, timeout=10)
    embedder.server.stopping.set()
    await embedder.serve(0)


def test_pages_keep_a_fifth_of_the_device_under_a_flood_of_queries():
    batches, seconds = Batches(1), {True: 0, False: 0}
    for query in [True, False] * 5000:
        batches.add(Waiting(SimpleNamespace(tokens=1), query, 0))
    for _ in range(4000):
        (waiting,) = batches.take()
        batches.ran(waiting.query, took := 0.01 if waiting.query else 0.2)
        seconds[waiting.query] += took
    assert seconds[False] / sum(seconds.values()) == pytest.approx(0.2, abs=0.01)


def test_check_proves_the_real_text_model():
    done = pagelens("embedder", "--check", "--device=cpu")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("ranks first") >= 3


async def test_a_bulk_query_is_encoded_as_a_query_but_waits_with_the_pages(pod):
    running, release, formats = threading.Event(), threading.Event(), []
    pod.model.before_batch = lambda batch: (formats.extend(one.query for one in batch), running.set(), release.wait())
    calls = [pod.embed("page")]
    await until(running.is_set)
    for text, bulk in (("bulk", True), ("urgent", False)):
        calls.append(pod.embed(common_pb2.Input(text=text, query=True, bulk=bulk)))
        await until(lambda: len(pod.queued) == len(calls))
    release.set()
    await asyncio.gather(*calls)
    assert (pod.model.batches, formats) == ([["page"], ["urgent"], ["bulk"]], [False, True, True])
