"""A lock that background work cannot hog."""

import threading


class FairLock:
    """Reentrant. With a plain lock, a thread that lets go and asks again gets in before a waiting one has woken.

    Here the next in line holds a turnstile while it waits, which the other must pass first.
    """

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.Lock()
        self._owner: int | None = None
        self._depth = 0

    def __enter__(self) -> None:
        if self._owner != threading.get_ident():
            with self._turnstile:
                self._lock.acquire()
            self._owner = threading.get_ident()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = None
            self._lock.release()
