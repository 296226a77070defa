"""The fleet's vocabulary: a job is one input, a batch is one call to one pod, and an outcome is how that ended."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from pagelens_proto import limits
from pagelens_proto.errors import PagelensError
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding

Result = Embedding | PagelensError


@dataclass(eq=False)
class Job:
    id: int
    input: common_pb2.Input | None  # None once it is done
    size: int  # in bytes
    tokens: int  # an estimate
    query: bool
    caller: str
    since: float
    deliver: Callable[[Result], None]
    headers: dict[str, str] = field(default_factory=dict)

    done: bool = False  # delivered, or given up by its caller
    running: int = 0  # batches in flight that hold it
    failed_on: list[str] = field(default_factory=list)  # addresses
    batch_limit: int = limits.REQUEST_INPUTS
    suspect: bool = False  # it may be what fails the pods, so it runs only in a trial
    trials: int = 0
    deaths: int = 0  # trials that its pod did not survive
    blames: int = 0
    held_until: float = 0


@dataclass(eq=False)
class Batch:
    address: str
    jobs: list[Job]
    sent: float
    timeout: float
    trial: bool = False  # one suspect, and nothing else on its pod
    duplicated: bool = False

    def __post_init__(self) -> None:
        self.query = self.jobs[0].query
        self.tokens = sum(job.tokens for job in self.jobs)


class Failure(Enum):
    BUSY = auto()
    NOT_READY = auto()  # loading, draining, or now serving another model
    UNREACHABLE = auto()  # the batch was never sent
    DIED = auto()  # the connection broke with the batch in flight
    FAULT = auto()  # a missed deadline, an internal error or a malformed reply


@dataclass(frozen=True)
class Failed:
    kind: Failure
    error: PagelensError


Outcome = list[Result] | Failed
