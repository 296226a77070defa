"""Pods that fail, each in its own way, over real sockets."""

import asyncio
import signal
import threading

import pytest

from pagelens_proto.errors import Busy, PagelensError, Unavailable
from pagelens_proto.v1.common_pb2 import Input
from tests.support.fleets import check_embeds, embed, passages, states, until, work_until, wrong
from tests.support.pod import MALFORMED
from tests.support.processes import free_address, serving, wait_until
from tests.support.samples import encoded, noise


async def internal_error(request):
    raise PagelensError("scripted")


@pytest.mark.parametrize("fault", MALFORMED)
async def test_a_malformed_reply_is_the_pods_fault(fault, start_pods, start_fleet):
    bad, good = await start_pods(2, page_seconds=0.002)
    fleet = await start_fleet([bad, good], cooldown=60)
    bad.after = MALFORMED[fault]
    await work_until(fleet, lambda: states(fleet) == ["COOLING", "HEALTHY"])
    assert "malformed" in fleet.status()[0].last_error
    assert fleet.status()[0].inputs == 0


@pytest.mark.parametrize("count", [1, 4])
async def test_an_input_that_fails_any_pod_fails_alone(count, start_pods, start_fleet):
    pods = await start_pods(count, page_seconds=0.001)
    fleet = await start_fleet(pods, cooldown=60)
    texts = passages(100)

    async def fail_on_it(request):
        if any(one.text == texts[37] for one in request.inputs):
            await internal_error(request)

    for pod in pods:
        pod.before = fail_on_it
    results = await embed(fleet, texts)
    assert wrong(texts, results) == [37]
    assert results[37].reason == "POISON_INPUT"
    await until(lambda: states(fleet) == ["HEALTHY"] * count)


async def test_an_input_that_crashes_any_pod_fails_alone(servers, start_fleet):
    pods = [servers.pod() for _ in range(2)]
    fleet = await start_fleet([pod.ready() for pod in pods])
    texts = [*passages(20), "crash the pod", *passages(20, "later")]
    embedding, crashes = asyncio.create_task(embed(fleet, texts)), 0
    while not embedding.done():  # as the kubelet would
        crashes += len([pod.start() for pod in pods if pod.process.poll() is not None])
        await asyncio.sleep(0.02)
    assert wrong(texts, embedding.result()) == [20]
    assert embedding.result()[20].reason == "POISON_INPUT"
    assert 3 <= crashes <= 6  # more than 3 if a batch is duplicated or a restart is slow: see test_pool
    await until(lambda: states(fleet) == ["HEALTHY"] * 2)


async def test_no_query_fails_with_a_dead_pod(servers, start_pods, start_fleet):
    doomed = servers.pod().ready()
    fleet = await start_fleet([doomed, free_address(), *await start_pods(2)], healthy=3, cooldown=60)
    doomed.stop()
    for _ in range(20):
        await check_embeds(fleet, 1, query=True)
    assert states(fleet) == ["COOLING", "WAITING", "HEALTHY", "HEALTHY"]


async def test_a_slow_pod_holds_only_two_batches_and_is_not_penalised(start_pods, start_fleet):
    (slow,), (fast,) = await start_pods(1, batch_tokens=4 * 32), await start_pods(1)
    fleet, release = await start_fleet([slow, fast], attempt=3600), threading.Event()
    slow.model.before_batch = lambda batch: release.wait()
    await check_embeds(fleet, 300)
    release.set()
    await until(lambda: slow.model.seen)
    assert len(slow.queued) <= 2 * 4
    assert states(fleet) == ["HEALTHY"] * 2


@pytest.mark.parametrize("query", [False, True])
async def test_a_straggling_batch_is_duplicated(query, start_pods, start_fleet):
    stuck, good = await start_pods(2)
    fleet = await start_fleet([stuck, good], attempt=3600)
    held = []

    async def hang(request):
        held.extend(one.text for one in request.inputs)
        await asyncio.Event().wait()

    stuck.before = hang
    await check_embeds(fleet, 10, query)
    await until(lambda: held)
    assert set(held) <= set(good.model.seen)


async def test_a_pod_that_answers_pings_but_not_batches_misses_its_deadline(start_pods, start_fleet):
    stuck, good = await start_pods(2, page_seconds=0.01)
    fleet = await start_fleet([stuck, good], attempt=0.2, cooldown=60)
    stuck.before = lambda request: asyncio.Event().wait()
    await work_until(fleet, lambda: states(fleet)[0] == "COOLING")
    assert "deadline" in fleet.status()[0].last_error.lower()


async def test_a_frozen_pod_loses_nothing_and_returns(servers, start_pods, start_fleet):
    frozen = servers.pod().ready()
    fleet = await start_fleet([frozen, *await start_pods(1)], attempt=0.3)
    frozen.send(signal.SIGSTOP)
    async with asyncio.timeout(30):
        while states(fleet)[0] == "HEALTHY":
            await check_embeds(fleet, 30)
            await check_embeds(fleet, 1, query=True)
    frozen.send(signal.SIGCONT)
    await until(lambda: states(fleet) == ["HEALTHY"] * 2)


async def test_a_busy_pod_is_not_penalised(start_pods, start_fleet):
    (pod,) = await start_pods(1)
    fleet, refusals = await start_fleet([pod], cooldown=60), iter(range(8))

    async def busy(request):
        if next(refusals, None) is not None:
            assert states(fleet) == ["HEALTHY"]
            raise Busy("full", retry_after=0.01)

    pod.before = busy
    await check_embeds(fleet, 30)
    assert (states(fleet), fleet.status()[0].last_error, list(refusals)) == (["HEALTHY"], "", [])


async def test_a_dead_gpu_is_ejected_and_fails_its_own_liveness(start_pods, start_fleet):
    dead, good = await start_pods(2, page_seconds=0.005)
    fleet = await start_fleet([dead, good], cooldown=60)

    def fail(batch):
        raise RuntimeError("CUDA error: unspecified launch failure")

    dead.model.before_batch = fail
    await work_until(fleet, lambda: states(fleet) == ["COOLING", "HEALTHY"])
    assert "CUDA error" in fleet.status()[0].last_error
    await asyncio.to_thread(wait_until, lambda: not serving(dead.address, "liveness", 30))
    assert await asyncio.to_thread(serving, dead.address, "", 30)
    assert await asyncio.to_thread(serving, good.address, "liveness", 30)


async def test_a_pod_that_embeds_queries_but_no_page_does_not_blame_the_pages(start_pods, start_fleet):
    short, good = await start_pods(2)
    fleet = await start_fleet([short, good], cooldown=60)

    def no_room_for_a_page(batch):
        if any(not one.text for one in batch):
            raise MemoryError

    short.model.before_batch = no_room_for_a_page
    results = await fleet.embed(await fleet.choose(), [Input(image=encoded(noise(seed))) for seed in range(12)])
    assert [result for result in results if isinstance(result, PagelensError)] == []
    await until(lambda: "MemoryError" in fleet.status()[0].last_error)


async def test_a_pod_that_recovers_gets_work_again(start_pods, start_fleet):
    flaky, steady = await start_pods(2, page_seconds=0.005)
    fleet = await start_fleet([flaky, steady])
    flaky.before = internal_error
    await work_until(fleet, lambda: states(fleet)[0] == "COOLING")
    flaky.before = None
    await until(lambda: states(fleet)[0] == "HEALTHY")
    await work_until(fleet, lambda: fleet.status()[0].inputs)


async def test_pods_that_all_cool_down_are_tried_anyway_and_then_named(start_pods, start_fleet):
    pods = await start_pods(2)
    fleet = await start_fleet(pods, cooldown=3600)
    for pod in pods:
        pod.before = internal_error
    results = await embed(fleet, passages(8), query=True)
    assert {result.reason for result in results} == {"NO_EMBEDDER"}
    assert states(fleet) == ["COOLING"] * 2
    with pytest.raises(Unavailable) as refusal:
        await embed(fleet, ["a query"], query=True)
    assert all(pod.address in str(refusal.value) for pod in pods)
    pods[1].before = None
    await check_embeds(fleet, 1, query=True)


async def test_batches_keep_to_their_budget_and_are_split_when_memory_runs_out(start_pods, start_fleet):
    (pod,) = await start_pods(1, batch_tokens=320)
    fleet, tried = await start_fleet([pod]), []

    def small_gpu(batch):
        tried.append(len(batch))
        if len(batch) > 3:
            raise MemoryError

    pod.model.before_batch = small_gpu
    await check_embeds(fleet, 500)
    assert 3 < max(tried) <= 10
    assert fleet.status()[0].last_error == ""


async def test_a_caller_that_gives_up_has_its_work_dropped_at_the_pod_too(start_pods, start_fleet):
    (pod,) = await start_pods(1, batch_tokens=32)
    fleet, release = await start_fleet([pod]), threading.Event()
    pod.model.before_batch = lambda batch: release.wait()
    abandoned = asyncio.create_task(embed(fleet, passages(100, "abandoned")))
    await until(lambda: [one.running() for one in pod.queued] == [True, False])
    abandoned.cancel()
    await until(pod.queued[1].cancelled)
    release.set()
    await check_embeds(fleet, 3)
    assert sum(text.startswith("abandoned") for text in pod.model.seen) == 1
    assert (await fleet.choose()).inputs == 0
    assert fleet.status()[0].last_error == ""
