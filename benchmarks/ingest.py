"""Time and memory of `pagelens index` as its input grows, with a simulated pod that takes no time.

python -m benchmarks.ingest [pages] [files]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import Peak, keep_bytecode, machine, row
from tests.support.processes import Servers, pagelens_json
from tests.support.samples import pdf


def text(number: int) -> str:
    return "\n".join(" ".join(f"word{(number * 31 + line * 7 + at) % 9973}" for at in range(8)) for line in range(30))


def measure(name: str, folder: Path) -> None:
    with Servers() as servers:
        gateway, seconds = servers.gateway([servers.pod().ready()]).ready(), []
        with Peak(gateway.process.pid) as memory:
            for _ in range(2):
                began = time.perf_counter()
                pages = sum(
                    one["pages"] for one in pagelens_json("index", folder, "--gateway", gateway.address)["documents"]
                )
                seconds.append(time.perf_counter() - began)
    row(name, seconds[0], pages / seconds[0], memory.megabytes, seconds[1], f"{seconds[1] / seconds[0]:.1%}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["pages", "files"]
    print(machine())
    keep_bytecode()
    row("input", "s", "pages/s", "gateway and readers, MB", "unchanged, s", "")
    for count in (500, 5000, 10_000) * ("pages" in parts):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "long.pdf").write_bytes(pdf(*map(text, range(count))))
            measure(f"a PDF of {count:,} pages", Path(folder))
    for count in (1000, 10_000, 20_000) * ("files" in parts):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                Path(folder, f"{number}.txt").write_text(text(number))
            measure(f"{count:,} text files", Path(folder))
