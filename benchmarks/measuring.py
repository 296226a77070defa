"""What the search benchmarks share: a loaded gateway, timings, recall and tables."""

import os
import platform
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from pagelens import Client, Hit
from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats

DOCUMENT_PAGES = 100


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"(model name|cpu family)\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else ""))
    return (
        f"{fields.get('model name', platform.processor())} (family {fields.get('cpu family')}), {usable_cores()} cores"
    )


def keep_bytecode() -> None:
    """Let the programs that this one starts cache their bytecode, as any installed by pip have it."""
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path("~/.cache/pagelens-bench/bytecode").expanduser())


def private_megabytes(process: psutil.Process) -> float:
    """Of a process and its children, which leaves out the page cache. Linux only."""
    used = [one.memory_info() for one in (process, *process.children(recursive=True))]
    return float(sum(one.rss - one.shared for one in used) / 1e6)


class Peak:
    """Samples `private_megabytes`."""

    def __init__(self, pid: int) -> None:
        self._process, self._done = psutil.Process(pid), threading.Event()
        self.samples: list[float] = []

    def __enter__(self) -> "Peak":
        threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    @property
    def megabytes(self) -> float:
        return max(self.samples)

    def _sample(self) -> None:
        while not self._done.is_set():
            with suppress(psutil.Error):
                self.samples.append(private_megabytes(self._process))
            self._done.wait(0.2)


@contextmanager
def memory_limit(megabytes: int) -> Iterator[list[str]]:
    """What to put before a command to hold it to that, page cache included. Needs the right to make a cgroup."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in own:
        parent, setting = Path(f"/sys/fs/cgroup/memory{own['memory']}"), "memory.limit_in_bytes"
    else:  # in version 2, a group that has processes cannot limit its children
        parent, setting = Path(f"/sys/fs/cgroup{own['']}").parent, "memory.max"
    (group := parent / f"pagelens-{os.getpid()}").mkdir()
    try:
        (group / setting).write_text(str(megabytes * 10**6))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def load(lens: Client, pages: Iterable[Floats], collection: str = "", first: int = 0) -> None:
    """As documents of 100 pages, each named by the number of its first."""
    pages = iter(pages)
    while some := list(islice(pages, DOCUMENT_PAGES)):
        lens.put_vectors(str(first), some, collection=collection)
        first += len(some)


def numbers(hits: Sequence[Hit]) -> list[int]:
    return [int(hit.document) + hit.page - 1 for hit in hits]


def timed(
    search: Callable[[Floats], Any], queries: Sequence[Floats], warm: bool = True
) -> tuple[list[float], list[Any]]:
    """Each query's milliseconds and result, after one to warm up."""
    if warm:
        search(queries[-1])
    milliseconds, results = [], []
    for query in queries:
        began = time.perf_counter()
        results.append(search(query))
        milliseconds.append(1000 * (time.perf_counter() - began))
    return milliseconds, results


def recall(found: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> float:
    return float(np.mean([len({*ours} & {*theirs}) / len(theirs) for ours, theirs in zip(found, true, strict=False)]))


def row(*cells: object) -> None:
    """Of a Markdown table."""
    texts = (format(cell, ".3g" if cell < 100 else ",.0f") if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
