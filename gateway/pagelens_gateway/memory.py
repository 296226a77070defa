"""Keeping glibc's allocator from holding on to memory. Elsewhere these do nothing."""

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Call before any thread starts.

    By default threads get heaps of their own, each of which keeps what was freed in it. Pages pass through many
    threads, so every heap would grow to the peak of all. Threads mostly allocate under the GIL, so one costs no speed.
    """
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """Return what has been freed to the system. It is not done at once, since page faults would slow ingest."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
