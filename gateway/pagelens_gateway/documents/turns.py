"""Whose turn it is. In one line, a memo would wait behind every queued page of a long scan."""

import heapq
import itertools
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Job = TypeVar("Job")


@dataclass
class _Share(Generic[Job]):
    seconds: float
    served: bool = False
    running: int = 0
    waiting: list[tuple[int, int, Job]] = field(default_factory=list)


class Turns(Generic[Job]):
    """The next job is of the file that holds the fewest workers, and then of the one that has had the least time."""

    def __init__(self) -> None:
        self._shares: dict[Hashable, _Share[Job]] = {}
        self._changed = threading.Condition()
        self._arrivals = itertools.count()
        self._closed = False

    def put(self, file: Hashable, page: int, job: Job) -> bool:
        """A file's earliest pages go first. False once closed."""
        with self._changed:
            if self._closed:
                return False
            if file not in self._shares:
                # Level with the files being served and not at zero, or a stream of new ones would starve those.
                others = [share for share in self._shares.values() if share.served] or self._shares.values()
                self._shares[file] = _Share(min((share.seconds for share in others), default=0))
            heapq.heappush(self._shares[file].waiting, (page, next(self._arrivals), job))
            self._changed.notify()
            return True

    def take(self) -> tuple[Hashable, Job] | None:
        """Waits for a job. None once closed."""
        with self._changed:
            while not (ready := [item for item in self._shares.items() if item[1].waiting]):
                if self._closed:
                    return None
                self._changed.wait()
            file, share = min(ready, key=lambda item: (item[1].running, item[1].seconds))
            share.running, share.served = share.running + 1, True
            return file, heapq.heappop(share.waiting)[2]

    def done(self, file: Hashable, seconds: float) -> None:
        with self._changed:
            share = self._shares[file]
            share.running, share.seconds = share.running - 1, share.seconds + seconds
            if not share.running and not share.waiting:
                del self._shares[file]

    def close(self) -> list[Job]:
        """Returns the jobs that will not run."""
        with self._changed:
            self._closed = True
            left = [job for share in self._shares.values() for _, _, job in share.waiting]
            for share in self._shares.values():
                share.waiting.clear()
            self._changed.notify_all()
            return left
