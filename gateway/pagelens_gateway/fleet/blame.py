"""Whose fault a failure is.

It may be the pod's or an input's. Batches that fail are halved, and an input left alone, or in flight
when a pod died, becomes a suspect. It runs in a trial: alone on an otherwise idle pod. It is blamed only if that
fails and the pod then embeds a known good input, so broken pods cannot condemn a good input. Two blames end it.
"""

from collections.abc import Sequence

from pagelens_gateway.fleet.endpoint import Endpoint
from pagelens_gateway.fleet.health import State
from pagelens_gateway.fleet.work import Batch, Failed, Failure, Job

_BLAMES = 2
# A pod that is replaced at another address gives no verdict, and an input must not go on killing them for ever.
_DEATHS = 4
# After a failed trial, a suspect waits this long for the pod's verdict before it may take down another.
_HOLD_SECONDS = (15, 120)


def batch_failed(endpoint: Endpoint, batch: Batch, failed: Failed, now: float) -> list[Job]:
    """Returns the jobs now condemned."""
    _judge_endpoint(endpoint, failed, now)
    if failed.kind in (Failure.DIED, Failure.FAULT):
        _mark_jobs(endpoint, batch, failed.kind is Failure.DIED, now)
    return [job for job in batch.jobs if job.deaths >= _DEATHS and not job.done]


def probe_ended(
    endpoint: Endpoint, accused: Sequence[tuple[Job, bool]], failed: Failed | None, now: float
) -> list[Job]:
    """`accused` is what `endpoint.accused` held when the probe began. Returns the jobs now condemned."""
    health = endpoint.health
    if failed is None:
        health.passed_probe(now)
    elif failed.kind is Failure.BUSY:
        health.probe_at = now + (failed.error.retry_after or 0.1)
        return []
    else:
        endpoint.last_error = failed.error
        # A pod that has never answered may just not be up yet.
        health.wait(now) if failed.kind is Failure.NOT_READY or endpoint.model is None else health.cool(now)
    for job, died in accused:
        if failed and died and not job.done:
            continue  # the pod may yet restart
        endpoint.accused.remove((job, died))
        job.held_until = 0
        if not failed:
            job.blames += 1
            health.forgive()
    return [job for job, _ in accused if job.blames >= _BLAMES and not job.done]


def _judge_endpoint(endpoint: Endpoint, failed: Failed, now: float) -> None:
    health = endpoint.health
    if failed.kind is Failure.BUSY:
        health.pause(now + (failed.error.retry_after or 0.1))
        return
    endpoint.last_error = failed.error
    if health.state is not State.HEALTHY:
        return  # its other batch has already told us
    if failed.kind is Failure.NOT_READY:
        health.wait(now)
    elif failed.kind is Failure.FAULT:
        health.strike(now)
    else:
        health.cool(now)


def _mark_jobs(endpoint: Endpoint, batch: Batch, died: bool, now: float) -> None:
    for job in batch.jobs:
        job.failed_on.append(endpoint.address)
        job.batch_limit = max(1, len(batch.jobs) // 2)
        job.suspect |= died or len(batch.jobs) == 1
        if batch.trial and not job.done:
            job.held_until = now + _HOLD_SECONDS[min(job.trials, 1)]
            job.trials, job.deaths = job.trials + 1, job.deaths + died
            endpoint.accused.append((job, died))
            if not died:
                endpoint.health.probe_at = now
