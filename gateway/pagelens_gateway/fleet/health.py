"""Whether a pod is given work, and when it is next probed.

Health checks alone are not enough: a pod with a dead GPU passes them, fails every batch in a millisecond, and so
would pull the most work. A pod is judged by its batches, and returns only by embedding a known good input.
"""

import random
from dataclasses import dataclass
from enum import Enum

STRIKES = 3
_LONGEST_COOLDOWN = 12  # times the first
_POLL_SECONDS = 0.5
_HEARTBEAT_SECONDS = 5


class State(Enum):
    WAITING = "waiting"  # new, loading or draining: out, with no penalty
    HEALTHY = "healthy"
    COOLING = "cooling"


@dataclass(frozen=True)
class Policy:
    """Times are in seconds."""

    cooldown: float = 5  # the first; it doubles while the pod keeps failing
    attempt: float = 20  # the least time that a pod gets for a batch
    outage: float = 60  # how long accepted pages wait while their pool has no healthy pod
    wake: float = 0  # how long any work waits for a pool to be scaled up from nothing
    queue_inputs: int = 4096  # for each lane of each pool
    queue_bytes: int = 2**30


class Health:
    def __init__(self, cooldown: float, rng: random.Random) -> None:
        self.state = State.WAITING
        self.probe_at = 0.0
        self.probed = -float("inf")  # when the last probe began
        self._first = self._cooldown = cooldown
        self._rng = rng
        self._strikes = 0
        self._healthy_since = self._paused_until = 0.0

    def usable(self, now: float) -> bool:
        return self.state is State.HEALTHY and now >= self._paused_until

    def succeeded(self, now: float) -> None:
        self._strikes = 0
        if self.state is State.HEALTHY:
            self.probe_at = now + _HEARTBEAT_SECONDS
            if now - self._healthy_since > _LONGEST_COOLDOWN * self._first:  # sooner, and flapping would go unpunished
                self._cooldown = self._first

    def passed_probe(self, now: float) -> None:
        if self.state is not State.HEALTHY:
            self.state, self._healthy_since, self._strikes = State.HEALTHY, now, 0
        self.probe_at = now + _HEARTBEAT_SECONDS

    def pause(self, until: float) -> None:
        self._paused_until = until

    def wait(self, now: float) -> None:
        self.state, self.probe_at = State.WAITING, now + _POLL_SECONDS

    def strike(self, now: float) -> None:
        self._strikes += 1
        if self._strikes >= STRIKES and self.state is State.HEALTHY:
            self.cool(now)

    def cool(self, now: float) -> None:
        """Jitter keeps pods that failed together from returning together."""
        self.state, self.probe_at = State.COOLING, now + self._cooldown * self._rng.uniform(0.8, 1)
        self._cooldown = min(2 * self._cooldown, _LONGEST_COOLDOWN * self._first)

    def hurry(self) -> None:
        """Work is waiting and no other pod can take it, so the cooldown protects nothing."""
        if self.state is not State.HEALTHY:
            self.probe_at = min(self.probe_at, self.probed + _POLL_SECONDS)

    def forgive(self) -> None:
        """Its failures were an input's doing."""
        self._strikes, self._cooldown = 0, self._first
        self.hurry()
