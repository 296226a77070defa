"""Uploads, replacements, deletes and searches, while simulated pods come and go. Nothing may fail or keep growing.

python -m benchmarks.soak [--minutes 20]

The collections are filled first, and stay about that size. The load is paced, at about a third of a core. Linux only.
"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event

import numpy as np
import psutil

from benchmarks.features.inputs import Language
from benchmarks.measuring import machine, private_megabytes, row
from pagelens import Client
from tests.support.processes import Server, Servers
from tests.support.samples import pdf

# Each model's ids, the page counts that its files are drawn from, and its writes and searches a second.
# The text collection is large enough for a shortlist, which is trained again every few minutes.
LOADS = {"text": (400, [1] * 20 + [5] * 15 + [20] * 4 + [150], 3.0, 10.0), "visual": (60, [1, 2, 6], 0.7, 3.0)}
DELETED_SHARE, POD_SECONDS = 0.15, 15
# The last quarter's mean may be this much above the highest mean before it.
_LEVEL = 1.05


class Collection:
    """What one collection should hold. Every version of a file has a word of its own, to be found by."""

    def __init__(self, lens: Client, ids: int, sizes: list[int], done: Counter[str]) -> None:
        self._lens, self._sizes, self._done = lens, sizes, done
        self.names = [f"{number}.pdf" for number in range(ids)]
        self._random, self._language, self._versions = random.Random(0), Language(0), count()
        self._stored: dict[str, tuple[str, int]] = {}

    def write(self, name: str | None = None) -> None:
        name = name or self._random.choice(self.names)
        old = self._stored.pop(name, None)
        if self._random.random() < DELETED_SHARE:
            assert self._lens.delete(name) == bool(old)
            self._done["deletes"] += bool(old)
        else:
            word, pages = f"version{next(self._versions)}", self._random.choice(self._sizes)
            content = pdf(f"{word} {self._language.page()}", *(self._language.page() for _ in range(pages - 1)))
            self._lens.upload(name, content, metadata={"team": self._random.randrange(4)})
            assert [(hit.document, hit.page) for hit in self._lens.search(word, mode="keyword")] == [(name, 1)]
            self._stored[name] = word, pages
            self._done.update({"replacements" if old else "new documents": 1, "pages": pages})
        assert not (old and self._lens.search(old[0], mode="keyword"))

    def search(self, rng: random.Random, language: Language) -> None:
        text, team = language.question(language.page()), rng.choice([None, None, rng.randrange(4)])
        mode = rng.choice(["hybrid", "hybrid", "maxsim", "keyword"])
        hits = self._lens.search(text, mode=mode, where=None if team is None else f"team = {team}")
        assert (hits or mode == "keyword") and all(team in (None, hit.metadata["team"]) for hit in hits)
        self._done["searches"] += 1

    def verify(self) -> None:
        expected = {name: pages for name, (_, pages) in self._stored.items()}
        assert {one.document: one.pages for one in self._lens.documents()} == expected
        assert not self._lens.check().damage


def replace_a_pod(pods: list[Server], rng: random.Random, done: Counter[str]) -> None:
    pod, how = rng.choice(pods), rng.choice([signal.SIGKILL, signal.SIGTERM])
    pod.stop(how)
    time.sleep(rng.uniform(0, POD_SECONDS / 2))
    pod.start().ready()
    done["pods killed" if how == signal.SIGKILL else "pods drained"] += 1


def sample(gateway: Server) -> dict[str, float]:
    process, disk = psutil.Process(gateway.process.pid), 0
    for path in gateway.data.rglob("*"):
        with suppress(FileNotFoundError):
            disk += path.stat().st_size
    return {
        "memory, with readers, MB": private_megabytes(process),
        "threads": process.num_threads(),
        "open files": process.num_fds(),
        "mappings": Path(f"/proc/{process.pid}/maps").read_text().count("\n"),
        "disk, MB": disk / 1e6,
    }


def repeat(work: Callable[[], object], per_second: float, stop: Event) -> None:
    """A caller that has fallen behind does not hurry. A failure stops all the others."""
    try:
        while not stop.is_set():
            due = time.monotonic() + 1 / per_second
            work()
            stop.wait(due - time.monotonic())
    finally:
        stop.set()


def cpu_seconds() -> float:
    us = psutil.Process()
    return sum(sum(one.cpu_times()[:4]) for one in (us, *us.children(recursive=True)))


def report(samples: list[dict[str, float]]) -> bool:
    """Whether everything has levelled off."""
    row("mean (highest)", *(f"quarter {number}" for number in range(1, 5)), "")
    verdicts = []
    for name in samples[0]:
        quarters = np.array_split(np.array([one[name] for one in samples]), 4)
        verdicts.append(quarters[-1].mean() <= _LEVEL * max(one.mean() for one in quarters[:-1]))
        cells = (f"{one.mean():,.0f} ({one.max():,.0f})" for one in quarters)
        row(name, *cells, "level" if verdicts[-1] else "GROWING")
    return all(verdicts)


def soak(seconds: float) -> bool:
    done, stop, samples = Counter[str](), Event(), []
    with Servers() as servers:
        pods = [servers.pod(f"--name={name}", *["--text-only"] * (name == "text")) for name in (*LOADS, *LOADS)]
        gateway, collections = servers.gateway([pod.ready() for pod in pods]).ready(), []
        loops = [(partial(replace_a_pod, pods, random.Random(0), done), 1 / POD_SECONDS)]
        for name, (ids, sizes, writes, searches) in LOADS.items():
            lens = servers.enter_context(Client(gateway.address, collection=name, model=name, retry=False))
            collections.append(collection := Collection(lens, ids, sizes, done))
            for document in collection.names:
                collection.write(document)
            lens.optimize()
            loops += [(collection.write, writes), (partial(collection.search, random.Random(1), Language(1)), searches)]
        loops.append((lambda: samples.append(sample(gateway)), 0.5))
        done.clear()
        before = cpu_seconds()
        with ThreadPoolExecutor(len(loops)) as threads:
            running = [threads.submit(repeat, *loop, stop) for loop in loops]
            try:
                stop.wait(seconds)
            finally:
                stop.set()
        for loop in running:
            loop.result()
        cores = (cpu_seconds() - before) / seconds
        for collection in collections:
            collection.verify()
        assert "Traceback" not in gateway.log, gateway.log[gateway.log.index("Traceback") :][:4000]
        done["trainings"] = gateway.log.count("trained the shortlist") - 1
    print(f"{machine()}; simulated pods; {seconds / 60:g} minutes at {cores:.2f} of a core")
    print(", ".join(f"{number:,} {what}" for what, number in sorted(done.items())) + "; none failed, and check passed")
    return report(samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    sys.exit(not soak(60 * parser.parse_args().minutes))
