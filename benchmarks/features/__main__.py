"""Every feature through every interface that has it, on a small input and on one a hundred times as large.

python -m benchmarks.features [--only search delete] [--through client http] [--pages 5000] [--seed 1]

The pod is a simulated text model that takes no time. Tune on any seed but 0, which the published figures use.
"""

import argparse
import inspect
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.features.inputs import FILTER, Inputs, generate
from benchmarks.features.interfaces import Addresses, Cli, Grpc, Json, Library
from benchmarks.features.page import CHROMIUM, WebPage
from benchmarks.features.peers import Peers
from benchmarks.measuring import keep_bytecode, machine, row
from pagelens import Client
from tests.support.processes import Servers, free_address, pagelens_json
from tests.support.samples import unit_vectors

INTERFACES = {"cli": Cli, "client": Library, "grpc": Grpc, "http": Json, "page": WebPage}
PARTS = ("start", "index", "search", "look", "care", "reindex", "delete")
# A feature that can be repeated is, until its calls run out or it has had this long. The median is reported.
_REPEAT_SECONDS = 0.4

Figures = dict[str, float | None]  # milliseconds, or None where the interface lacks the feature


class Trial:
    """One interface taken through the features, in an order in which each leaves what the next one needs."""

    def __init__(self, way: Any, lens: Client | None, inputs: Inputs, scratch: Path) -> None:
        """`lens` is for what is not timed. The peers have none."""
        self._way, self._lens, self._inputs, self._scratch = way, lens, inputs, scratch
        self._folder = shutil.copytree(inputs.files, scratch / "files")
        self._ids = {name: name for name in inputs.texts}
        self.milliseconds: Figures = {}

    def _time(self, feature: str, method: str, calls: Sequence[tuple[Any, ...]] = ((),), **options: Any) -> None:
        function: Callable[..., object] | None = getattr(self._way, method, None)
        if function is None or options.keys() - inspect.signature(function).parameters.keys():
            self.milliseconds[feature] = None
            return
        seconds: list[float] = []
        for arguments in calls:
            began = time.perf_counter()
            function(*arguments, **options)
            seconds.append(time.perf_counter() - began)
            if sum(seconds) > _REPEAT_SECONDS:
                break
        self.milliseconds[feature] = 1000 * median(seconds)

    def _settle(self, feature: str = "") -> None:
        if feature:
            self._time(f"{feature}: background work left", "optimize")
        if self._lens:
            self._lens.optimize()

    def index(self) -> None:
        paths = sorted(self._folder.iterdir())
        self._time("index", "index", [(paths,)])
        self._settle("index")
        self._time("index again, unchanged", "index_again", [(paths,)] * 5)
        if self._lens:
            self._ids = {one.document.rpartition("/")[2]: one.document for one in self._lens.documents()}
            assert len(self._ids) == len(paths)
            for name in self._inputs.filtered:
                self._lens.update(self._ids[name], metadata={"team": "legal"})

    def search(self) -> None:
        questions, common = self._inputs.questions, self._inputs.common
        self._time("hybrid search", "search", [(text, "hybrid") for text in questions])
        self._time("MaxSim search", "search", [(text, "maxsim") for text in questions])
        self._time("exact search", "search", [(text, "maxsim") for text in questions], exact=True)
        self._time("keyword search", "search", [(text, "keyword") for text in questions])
        self._time("keyword search, common words", "search", [(text, "keyword") for text in common])
        self._time("hybrid search, filtered", "search", [(text, "hybrid") for text in questions], where=FILTER)
        self._time("eval, 50 questions", "evaluate", [(self._inputs.labels,)])

    def look(self) -> None:
        firsts = [(self._ids[name], " ".join(texts[0].split()[:6])) for name, texts in self._inputs.texts.items()]
        self._time("heat map", "heat_map", firsts[:50])
        self._time("list", "documents", [()] * 50)

    def care(self) -> None:
        self._time("check", "check", [()] * 5)
        self._time("backup", "backup", [(self._scratch / f"backup-{number}",) for number in range(5)])

    def start(self, data: Path) -> None:
        self._time("`--help`", "help", [()] * 5)
        self._time("status", "ping", [()] * 50)
        with ExitStack() as started:
            self._time("start, and list", "start", [(data, started)])

    def reindex(self) -> None:
        self._time("reindex", "reindex")
        if self._lens:
            self._lens.delete_collection("default~standby")

    def delete(self) -> None:
        if hasattr(self._way, "index_again"):  # the page gives each upload a new id
            shutil.copy(self._inputs.revised, self._folder / "long.pdf")
            self._time("replace the long file", "index", [([self._folder / "long.pdf"],)])
            self._settle("replace")
        if hasattr(self._way, "prune"):
            for name in self._inputs.pruned:
                (self._folder / name).unlink()
            self._time("prune a fifth of the short files", "prune", [(self._folder,)])
            self._settle("prune")
        self._time("delete a short file", "delete", [(self._ids[name],) for name in self._inputs.short[:4]])
        self._settle()
        self._time("delete the long file", "delete", [(self._ids["long.pdf"],)])
        self._settle("delete")

    def run(self, parts: Sequence[str], data: Path) -> Figures:
        """`data` becomes a data folder that holds the inputs, unless it is one already."""
        self.index()
        if self._lens and not data.exists():
            self._lens.backup(data)
            with Client(data=data) as copy:
                copy.optimize()
        for part in PARTS:
            if part in parts and part != "index":
                getattr(self, part)(*[data] * (part == "start"))
        return self.milliseconds


def compile_kernels(lens: Client) -> None:
    """They are compiled on their first use after an install, and kept. These are enough vectors for a shortlist."""
    pages = np.split(unit_vectors(0, 600_000, 8), 1000)
    lens.put_vectors("first", pages)
    lens.optimize()
    lens.search(vectors=pages[0][:8])
    lens.delete_collection("default")


def measure(pages: int, seed: int, through: list[str], parts: list[str]) -> Iterator[tuple[str, Figures]]:
    with Servers() as servers:
        folder, http = Path(servers.enter_context(tempfile.TemporaryDirectory())), free_address()
        pod, inputs = servers.pod("--text-only"), generate(folder, pages, seed)
        addresses = Addresses(servers.gateway([pod.ready()], f"--http={http}").ready().address, http)
        lens = servers.enter_context(Client(addresses.grpc))
        # So that the first interface does not pay for compiling, or for starting a reader.
        compile_kernels(lens)
        pagelens_json("index", inputs.files / inputs.short[0], "--gateway", addresses.grpc)
        for name in (*through, "peer"):
            lens.delete_collection("default")
            with ExitStack() as stack:
                scratch, began = Path(stack.enter_context(tempfile.TemporaryDirectory())), time.monotonic()
                if name == "peer":
                    trial = Trial(Peers(addresses, stack, inputs, folder / "data", scratch), None, inputs, scratch)
                else:
                    trial = Trial(INTERFACES[name](addresses, stack), lens, inputs, scratch)
                yield name, trial.run(parts, folder / "data")
            print(f"{pages:,} pages, {name}: {time.monotonic() - began:.0f} s", file=sys.stderr)


def _figure(milliseconds: float) -> str:
    return format(milliseconds, ".2g" if milliseconds < 9.95 else ",.0f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    usable = [name for name in INTERFACES if CHROMIUM or name != "page"]
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="Indexing is always timed.")
    parser.add_argument("--through", nargs="+", choices=usable, default=usable)
    parser.add_argument("--pages", nargs="+", type=int, default=[50, 5000], help="At least 50.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keep_bytecode()
    table: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pages in arguments.pages:
        for name, figures in measure(pages, arguments.seed, arguments.through, arguments.only):
            for feature, milliseconds in figures.items():
                table[feature][name] += [] if milliseconds is None else [_figure(milliseconds)]
    print(f"{machine()}; a simulated pod; milliseconds for {' / '.join(f'{n:,}' for n in arguments.pages)} pages")
    row("feature", *(columns := [*arguments.through, "peer"]))
    for feature, cells in table.items():
        row(feature, *(" / ".join(cells[name]) for name in columns))


if __name__ == "__main__":
    main()
