import asyncio

import pytest

from pagelens_gateway.fleet import health
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.fleet.health import Policy
from pagelens_proto.channel import Credentials
from tests.support.fleets import states, until
from tests.support.pod import Pod, SimulatedModel


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(health, "_POLL_SECONDS", 0.05)


@pytest.fixture
async def start_pods():
    """Pods on real sockets, in this process, where a test can reach into them."""
    started = []

    async def start(count, address="127.0.0.1:0", queue_inputs=1024, **model):
        pods = [await Pod(SimulatedModel(**model), queue_inputs).start(address, 0.5) for _ in range(count)]
        started.extend(pods)
        return pods

    yield start
    await asyncio.gather(*(pod.stop() for pod in started))


@pytest.fixture
async def start_fleet(quick_polls):
    started = []

    async def start(pods, healthy=None, **policy):
        fleet = Fleet(
            [getattr(pod, "address", pod) for pod in pods], Policy(**{"cooldown": 0.2} | policy), Credentials()
        )
        started.append(fleet)
        await fleet.start()
        await until(lambda: states(fleet).count("HEALTHY") == (len(pods) if healthy is None else healthy))
        for pod in pods:
            if isinstance(pod, Pod):
                pod.model.batches.clear()  # of the probe
                pod.queued.clear()
        return fleet

    yield start
    for fleet in started:
        await fleet.close()
