"""The pool's decisions on a fake clock, with pods that follow a script."""

import heapq
import itertools
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pagelens_gateway.fleet import blame
from pagelens_gateway.fleet.backlog import Backlog
from pagelens_gateway.fleet.endpoint import Endpoint
from pagelens_gateway.fleet.health import Health, Policy, State
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.fleet.work import Failed, Failure, Job
from pagelens_proto.errors import PagelensError
from pagelens_proto.v1.common_pb2 import Model

MODEL = Model(name="model", fingerprint="f", width=8, batch_tokens=800)


def job(number, caller="", query=False, since=0, deliver=None):
    return Job(number, None, 1, 100, query, caller, since, deliver)


class World:
    """`faults` is (pod, start, seconds, kind): a Failure, "hang" or "slow". `poison` maps a job to a Failure."""

    def __init__(self, pods, faults=(), poison=None, restart_seconds=10):
        self.pool = Pool(MODEL, Policy(outage=1e6, wake=1e6, queue_inputs=10_000))
        self.faults, self.poison, self.restart_seconds = list(faults), poison or {}, restart_seconds
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.results, self.sent, self.probing, self.free_at = [], [], set(), Counter()
        for pod in range(pods):
            endpoint = self.pool.endpoints[str(pod)] = Endpoint(str(pod), Health(5, random.Random(pod)), MODEL)
            endpoint.pace.add(0.05, 100)
            endpoint.health.passed_probe(0)

    def at(self, when, action):
        heapq.heappush(self.events, (when, next(self.order), action))

    def submit(self, number, query=False, caller=""):
        self.pool.submit([job(number, caller, query, self.now, lambda result: self.results.append((number, result)))])

    def fault(self, address):
        active = (f for f in self.faults if str(f[0]) == address and f[1] <= self.now < f[1] + f[2])
        return next((kind for *_, kind in active), None)

    def send(self, batch):
        self.sent.append(batch)
        endpoint, kind = self.pool.endpoints[batch.address], self.fault(batch.address)
        if kind in (None, "slow") and (bad := [self.poison[one.id] for one in batch.jobs if one.id in self.poison]):
            kind = bad[0]
            if kind is Failure.DIED:
                self.faults.append((batch.address, self.now, self.restart_seconds, Failure.UNREACHABLE))
        if kind in (None, "slow"):
            end = max(self.now, self.free_at[batch.address]) + len(batch.jobs) * (0.5 if kind else 0.05)
            self.free_at[batch.address], outcome = end, [("vectors", one.id) for one in batch.jobs]
        else:
            end = self.now + (batch.timeout if kind == "hang" else 0.001)
            outcome = Failed(Failure.FAULT if kind == "hang" else kind, PagelensError("scripted"))
        self.at(end, lambda: self.pool.settle(endpoint, batch, outcome, self.now))

    def probe(self, endpoint):
        accused, kind = list(endpoint.accused), self.fault(endpoint.address)
        failed = (
            None if kind in (None, "slow") else Failed(Failure.FAULT if kind == "hang" else kind, PagelensError(""))
        )
        if endpoint.health.state is State.HEALTHY and not accused:
            return endpoint.health.passed_probe(self.now)  # a heartbeat, which a broken pod passes too

        def end():
            self.probing.remove(endpoint)
            for condemned in blame.probe_ended(endpoint, accused, failed, self.now):
                self.pool.condemn(condemned, endpoint)

        self.probing.add(endpoint)
        endpoint.health.probed = self.now
        return self.at(self.now + (3 if kind == "hang" else 0.01), end)

    def run(self):
        while self.events or self.pool.inputs:
            assert self.now < 5000, "work is stuck"
            if self.events and self.events[0][0] <= self.now + 0.1:
                self.now, _, action = heapq.heappop(self.events)
                action()
            else:
                self.now += 0.1
            for endpoint in self.pool.endpoints.values():
                if self.now >= endpoint.health.probe_at and endpoint not in self.probing:
                    self.probe(endpoint)
            for batch in self.pool.plan(self.now):
                self.send(batch)
        return self


@settings(max_examples=150)
@given(
    pods=st.integers(1, 4),
    arrivals=st.lists(st.tuples(st.floats(0, 3), st.booleans(), st.sampled_from("ab")), min_size=1, max_size=60),
    faults=st.lists(
        st.tuples(st.integers(0, 3), st.floats(0, 4), st.floats(0, 30), st.sampled_from([*Failure, "hang", "slow"])),
        max_size=8,
    ),
    poison=st.dictionaries(st.integers(0, 30), st.sampled_from([Failure.FAULT, Failure.DIED]), max_size=2),
)
def test_under_any_failures_each_input_gets_its_own_result_exactly_once(pods, arrivals, faults, poison):
    world = World(pods, faults, poison)
    for number, (when, query, caller) in enumerate(arrivals):
        world.at(when, lambda number=number, query=query, caller=caller: world.submit(number, query, caller))
    world.run()

    assert sorted(number for number, _ in world.results) == list(range(len(arrivals)))
    for number, result in world.results:
        if number in poison:
            assert result.reason == "POISON_INPUT"
        elif result != ("vectors", number):
            # A pod that fails an input alone, and then at once works, cannot be told from a bad input.
            alone = [batch for batch in world.sent if batch.trial and batch.jobs[0].id == number]
            assert result.reason == "POISON_INPUT"
            assert len(alone) >= 2
            assert len(faults) >= 2
    assert [(lane.inputs, lane.bytes, lane.tokens) for lane in world.pool.lanes.values()] == [(0, 0, 0)] * 2
    assert all(batch.tokens <= MODEL.batch_tokens for batch in world.sent)


def test_two_broken_pods_cannot_condemn_a_good_input():
    world = World(2, [(pod, 0, 100, Failure.FAULT) for pod in (0, 1)])
    world.submit(0)
    assert world.run().results == [(0, ("vectors", 0))]
    assert world.now > 100


def test_an_input_that_crashes_pods_takes_down_at_most_three_of_eight():
    world = World(8, poison={5: Failure.DIED})
    for number in range(200):
        world.submit(number)
    world.run()
    assert len(world.faults) == 3
    assert [number for number, result in world.results if result != ("vectors", number)] == [5]


def test_an_input_is_given_up_even_if_the_pods_that_it_kills_never_return():
    world = World(8, poison={5: Failure.DIED}, restart_seconds=1e6)
    for number in range(200):
        world.submit(number)
    world.run()
    assert len(world.faults) == 5
    assert [number for number, result in world.results if result != ("vectors", number)] == [5]


def test_a_pod_that_recovers_regains_its_share():
    world = World(2, [(0, 0, 1, Failure.FAULT)])
    for number in range(1000):
        world.submit(number)
    world.run()
    late = Counter(batch.address for batch in world.sent if batch.sent > 6 for _ in batch.jobs)
    assert late["0"] > 0.95 * late["1"] > 300


def test_equal_pods_get_equal_shares_and_a_slow_one_only_takes_less():
    world = World(4, [(3, 0, 1e6, "slow")])
    for number in range(3100):
        world.submit(number)
    world.run()
    shares = [endpoint.inputs for endpoint in world.pool.endpoints.values()]
    assert max(shares[:3]) - min(shares[:3]) <= 8
    assert 90 <= shares[3] <= 115
    assert world.now < 1.03 * 3100 / 62  # 20 + 20 + 20 + 2 a second


def test_the_cooldown_doubles_to_a_minute_with_jitter():
    health, waits = Health(5, random.Random(0)), []
    for _ in range(6):
        health.cool(0)
        waits.append(health.probe_at)
    assert all(0.8 * full <= wait < full for wait, full in zip(waits, (5, 10, 20, 40, 60, 60), strict=True))


def test_callers_take_turns():
    lane = Backlog(100, 100)
    lane.admit([job(number, "flood") for number in range(40)])
    lane.admit([job(99, "small")])
    assert [one.id for one in lane.take(400, lambda _: True)] == [0, 99, 1, 2]


def test_floods_leave_room_for_a_newcomer():
    lane = Backlog(1000, 10**9)
    for number, caller in zip(range(5000), itertools.cycle("abcd")):
        if lane.has_room(caller, 1, 1):
            lane.admit([job(number, caller)])
    assert lane.inputs <= 801
    assert lane.has_room("newcomer", 190, 190)
