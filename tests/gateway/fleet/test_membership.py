"""Pods that join, leave and change model, and callers that compete for them."""

import asyncio
import signal
import socket
import threading

import pytest

from pagelens_gateway.fleet import discovery
from pagelens_gateway.fleet import fleet as fleet_module
from pagelens_proto.errors import Busy, InvalidInput, Unavailable
from pagelens_proto.serving import calls
from pagelens_proto.v1.common_pb2 import Input
from tests.support.fleets import check_embeds, embed, passages, states, until
from tests.support.pod import image_embedding, text_embedding
from tests.support.processes import free_address
from tests.support.samples import encoded, noise


def backlog(fleet):
    (family,) = (one for one in fleet.collect() if one.name == "pagelens_backlog_inputs")
    return {sample.labels["model"]: sample.value for sample in family.samples}


async def test_images_and_texts_are_spread_over_all_pods_and_put_back_by_index(start_pods, start_fleet):
    pods = await start_pods(3, batch_tokens=1700)
    fleet, sent = await start_fleet(pods), {}

    async def note(request):
        sent.update({one.id: "t" if one.text else "i" for one in request.inputs})

    for pod in pods:
        pod.before = note
    images, texts = [noise(seed) for seed in range(30)], passages(30)
    inputs = [*(Input(image=encoded(image)) for image in images), Input(image=b"junk"), *(Input(text=t) for t in texts)]
    results = await fleet.embed(await fleet.choose(), inputs)
    assert results.pop(30).reason == "UNREADABLE"
    for result, expected in zip(results, [*map(image_embedding, images), *map(text_embedding, texts)], strict=True):
        assert (result.vectors == expected.vectors).all()
    await until(lambda: all(pod.model.seen for pod in pods))
    assert "".join(sent[number] for number in sorted(sent)) == "it" * 30 + "i"  # batches are cut from this order


@pytest.fixture
def records(monkeypatch):
    """What any name resolves to."""
    hosts = ["127.0.0.1", "127.0.0.2"]

    async def look_up(host):
        if not hosts:
            raise socket.gaierror("no answer")
        return list(hosts)

    monkeypatch.setattr(discovery, "look_up", look_up)
    monkeypatch.setattr(fleet_module, "RESOLVE_SECONDS", 0.05)
    return hosts


@pytest.mark.parametrize("model_on_return", ["simulated", "another"])
async def test_a_pod_that_left_dns_by_crashing_judges_the_input_on_its_return(
    model_on_return, start_pods, start_fleet, records
):
    port, crashes = free_address().split(":")[1], asyncio.Queue()

    async def start(host, name="simulated"):
        (pod,) = await start_pods(1, f"{host}:{port}", name=name)

        async def crash_on_it(request):
            if request.inputs[0].text == "poison" and not pod.embedder.server.stopping.is_set():
                pod.embedder.server.stopping.set()
                crashes.put_nowait((host, pod))
                await asyncio.Event().wait()

        pod.before = crash_on_it

    async def restart_next(name="simulated"):
        host, pod = await crashes.get()
        await pod.serving
        await until(lambda: states(fleet) != ["HEALTHY"])
        records[:] = ["127.0.0.2"]  # where nothing listens
        await until(lambda: pod.address not in [one.address for one in fleet.status()])
        await start(host, name)
        records[:] = [host]

    records[:] = ["127.0.0.1"]
    await start("127.0.0.1")
    fleet = await start_fleet([f"embedders.test:{port}"])
    pool, call = await fleet.choose(), asyncio.create_task(embed(fleet, ["poison"]))
    async with asyncio.timeout(30):
        for name in ("simulated", "simulated", model_on_return):
            await restart_next(name)
        if model_on_return == "simulated":
            assert (await call)[0].reason == "POISON_INPUT"
            return
    await until(lambda: states(fleet) == ["HEALTHY"])
    assert (pool.inputs, (await fleet.choose("another")).inputs) == (1, 0)
    call.cancel()


async def test_a_name_is_resolved_again_and_keeps_its_last_good_list(start_pods, start_fleet, records):
    port = free_address().split(":")[1]
    pods = [(await start_pods(1, f"127.0.0.{host}:{port}", page_seconds=0.002))[0] for host in (1, 2, 3, 4)]
    fleet = await start_fleet([f"embedders.test:{port}"], healthy=2)
    records += ["127.0.0.3", "127.0.0.4"]
    await until(lambda: states(fleet) == ["HEALTHY"] * 4)
    records.clear()
    await until(lambda: any("does not resolve" in one.last_error for one in fleet.status()))
    await check_embeds(fleet, 200)
    await until(lambda: all(any(pod.model.seen) for pod in pods))
    records.append("127.0.0.4")
    await until(lambda: [one.address for one in fleet.status()] == [pods[3].address])
    await check_embeds(fleet, 5)


async def test_a_name_with_both_kinds_of_address_is_one_pod():
    assert await discovery.look_up("localhost") == ["127.0.0.1"]


async def test_no_request_fails_in_a_rolling_restart(servers, start_fleet):
    pods = [servers.pod("--page-ms=5") for _ in range(2)]
    fleet, rolling = await start_fleet([pod.ready() for pod in pods]), True

    async def load(count, query):
        while rolling:
            await check_embeds(fleet, count, query)
            await asyncio.sleep(0.01)

    loads = [asyncio.create_task(load(40, False)), asyncio.create_task(load(1, True))]
    for index, pod in enumerate(pods):
        await asyncio.sleep(0.2)
        assert await asyncio.to_thread(pod.stop, signal.SIGTERM) == 0
        await asyncio.to_thread(pod.start().ready)
        await until(lambda index=index: states(fleet)[index] == "HEALTHY")
    rolling = False
    await asyncio.gather(*loads)


async def test_models_never_mix_even_at_one_address(start_pods, start_fleet):
    (old,), (new,) = await start_pods(1, name="old"), await start_pods(1, name="new")
    fleet = await start_fleet([old, new])
    with pytest.raises(InvalidInput, match=r"several models: (old|new).*--model"):
        await fleet.choose()
    await embed(fleet, passages(20), model="old")
    assert (len(old.model.seen), len(new.model.seen)) == (20, 0)

    pool = await fleet.choose("old")
    await old.stop()
    (replacement,) = await start_pods(1, old.address, name="new")
    (result,) = await fleet.embed(pool, [Input(text="for the old model", query=True)])
    assert result.reason == "NO_EMBEDDER"
    assert "for the old model" not in replacement.model.seen
    await until(lambda: [one.model.name for one in fleet.status()] == ["new"] * 2 and "WAITING" not in states(fleet))
    with pytest.raises(Unavailable, match="no embedder of old"):
        await fleet.choose("old", old.model.info.fingerprint)
    pool = await fleet.choose()
    await until(lambda: len(pool.healthy) == 2)


async def test_queries_and_small_callers_go_ahead_of_a_backfill(start_pods, start_fleet):
    (pod,) = await start_pods(1, batch_tokens=64)
    fleet, release = await start_fleet([pod]), threading.Event()
    pod.model.before_batch = lambda batch: release.wait()

    async def call(caller, texts, query=False):
        calls.caller.set(caller)
        await embed(fleet, texts, query)

    pool, tasks = await fleet.choose(), [asyncio.create_task(call("big", passages(300)))]
    await until(lambda: len(pod.queued) == sum(len(b.jobs) for b in pool.endpoints[pod.address].batches) > 0)
    pages = len(pod.queued)
    tasks += [asyncio.create_task(call("small", ["small"])), asyncio.create_task(call("big", ["query"], True))]
    await until(lambda: pool.inputs == 302 and len(pod.queued) > pages)
    release.set()
    await asyncio.gather(*tasks)
    assert pod.model.seen.index("query") <= 2
    assert pod.model.seen.index("small") <= 8


async def test_a_full_queue_refuses_with_a_delay_and_keeps_room_for_queries(start_pods, start_fleet):
    (pod,) = await start_pods(1)
    fleet, release = await start_fleet([pod], queue_inputs=50), threading.Event()
    pod.model.before_batch = lambda batch: release.wait()
    flood = [asyncio.create_task(embed(fleet, passages(5))) for _ in range(100)]
    query = asyncio.create_task(check_embeds(fleet, 1, query=True))
    await until(lambda: sum(task.done() for task in flood) >= 90)
    assert backlog(fleet)["simulated"] <= 51
    release.set()
    refusals = [one for one in await asyncio.gather(*flood, return_exceptions=True) if isinstance(one, Exception)]
    assert 90 <= len(refusals) < 100
    assert all(isinstance(one, Busy) and one.retry_after > 0 for one in refusals)
    await query


@pytest.mark.parametrize("wake", [0, 60])
async def test_refused_and_waiting_work_wakes_a_pool_of_no_pods(wake, start_pods, start_fleet):
    address = free_address()
    fleet = await start_fleet([address], healthy=0, wake=wake)
    assert backlog(fleet) == {}
    call = asyncio.create_task(embed(fleet, ["wake up"], model="simulated"))
    await until(lambda: backlog(fleet) == {"simulated": 1})
    if not wake:
        with pytest.raises(Unavailable, match="nothing listens there"):
            await call
        assert backlog(fleet) == {"simulated": 1}
        return
    await start_pods(1, address)
    assert (await call)[0].vectors.shape == (2, 128)


async def test_names_asked_for_in_vain_do_not_keep_a_real_pool_asleep(start_fleet):
    fleet = await start_fleet([])
    for name in [*passages(100, "misspelt"), "simulated"]:
        with pytest.raises(Unavailable):
            await fleet.choose(name)
    assert backlog(fleet)["simulated"] == 1
    assert len(backlog(fleet)) < 100
