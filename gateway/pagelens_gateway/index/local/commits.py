"""Writes that arrive while one commit is on its way to the disk share the next, and its syncs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Transaction = TypeVar("Transaction")
_LULL_SECONDS = 0.1


class Commits(Generic[Transaction]):
    """`begin` opens a transaction that is durable on a clean exit, and undone on any other. `lock` is the write lock.

    One of the waiting threads does the work of all. If a write raises, the transaction is undone and the others are
    done again without it, so a write must be repeatable. Savepoints would spare that, but FTS5 flushes at each.
    """

    def __init__(
        self, lock: AbstractContextManager[object], begin: Callable[[], AbstractContextManager[Transaction]]
    ) -> None:
        self._lock, self._begin = lock, begin
        self._waiting: dict[Future[Any], Callable[[Transaction], object]] = {}
        self._leading, self._ended = False, -float("inf")
        self._changed = threading.Condition()

    @property
    def busy(self) -> bool:
        """Whether a write is under way, or one ended so lately that its caller may have more."""
        return self._leading or time.monotonic() - self._ended < _LULL_SECONDS

    def run(self, write: Callable[[Transaction], T]) -> T:
        """Returns once the write is durable."""
        with self._changed:
            self._waiting[outcome := Future[T]()] = write
            self._changed.wait_for(lambda: outcome.done() or not self._leading)
            if outcome.done():
                return outcome.result()
            self._leading = True
        try:
            with self._lock:
                with self._changed:
                    group, self._waiting = self._waiting, {}
                while group:
                    self._attempt(group)
        finally:
            with self._changed:
                self._leading, self._ended = False, time.monotonic()
                self._changed.notify_all()
        return outcome.result()

    def _attempt(self, group: dict[Future[Any], Callable[[Transaction], object]]) -> None:
        """Settles at least one write, and takes what it settles out of the group."""
        results, at_fault = {}, list(group)
        try:
            with self._begin() as transaction:
                for outcome, write in group.items():
                    at_fault = [outcome]
                    results[outcome] = write(transaction)
                at_fault = list(group)
        except BaseException as error:  # noqa: BLE001 - raised again in the thread of each write that it fails
            for outcome in at_fault:
                del group[outcome]
                outcome.set_exception(error)
        else:
            group.clear()
            for outcome, result in results.items():
                outcome.set_result(result)
