"""The fleet's present state, for `status` and for Prometheus."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from pagelens_gateway.fleet.endpoint import Endpoint
from pagelens_gateway.fleet.health import State
from pagelens_gateway.fleet.pool import Pool
from pagelens_proto.inputs import lane_name
from pagelens_proto.v1 import gateway_pb2


def status(endpoints: Sequence[Endpoint], unresolved: Mapping[str, str], now: float) -> list[gateway_pb2.Endpoint]:
    rates: defaultdict[str, float] = defaultdict(float)
    for endpoint in endpoints:
        if endpoint.model:
            rates[endpoint.model.fingerprint] += endpoint.rate(now)
    return [
        gateway_pb2.Endpoint(
            address=endpoint.address,
            state=f"ENDPOINT_STATE_{endpoint.health.state.name}",
            model=endpoint.model,
            share=endpoint.rate(now) / (rates[endpoint.model.fingerprint] or 1) if endpoint.model else 0,
            inputs_per_second=endpoint.rate(now),
            inputs=endpoint.inputs,
            last_error=str(endpoint.last_error or ""),
        )
        for endpoint in endpoints
    ] + [
        gateway_pb2.Endpoint(address=target, state="ENDPOINT_STATE_WAITING", last_error=error)
        for target, error in unresolved.items()
    ]


def gauges(wanted: Mapping[str, int], pools: Sequence[Pool], endpoints: Sequence[Endpoint]) -> list[Metric]:
    """Summed by name, since two pools may share one."""
    backlog = Counter({(model,): count for model, count in wanted.items()})
    inputs, size, states = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for pool in pools:
        backlog[pool.model.name,] += pool.inputs + pool.upcoming
        for query, lane in pool.lanes.items():
            inputs[pool.model.name, lane_name(query)] += lane.inputs
            size[pool.model.name, lane_name(query)] += lane.bytes
    for (model,) in backlog:
        states.update({(model, state.value): 0 for state in State})
    healthy = {}
    for endpoint in endpoints:
        model = endpoint.model.name if endpoint.model else ""
        states[model, endpoint.health.state.value] += 1
        healthy[model, endpoint.address] = int(endpoint.health.state is State.HEALTHY)
    return [
        _gauge("pagelens_backlog_inputs", "Work to scale on: queued, in flight, to come or refused.", "model", backlog),
        _gauge("pagelens_queue_inputs", "Inputs queued or in flight.", "model lane", inputs),
        _gauge("pagelens_queue_bytes", "The size of the inputs queued or in flight.", "model lane", size),
        _gauge("pagelens_endpoints", "Embedders in each state.", "model state", states),
        _gauge("pagelens_endpoint_healthy", "1 if the embedder is given work.", "model endpoint", healthy),
    ]


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family
