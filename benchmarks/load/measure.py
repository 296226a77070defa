"""Seed a gateway on this machine and run the k6 script against it.

    python -m benchmarks.load.measure search:1 search:8 embed-pages:16

Each run is CONFIG:CONCURRENCY, or CONFIG:CONCURRENCY:RATE. The pods are simulated unless a model is named.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import keep_bytecode
from tests.support.processes import ROOT, Servers, environment


def k6(summary: Path, **settings: object) -> subprocess.CompletedProcess[str]:
    flags = ["--quiet", "--no-usage-report", "--address=127.0.0.1:0", f"--summary-export={summary}"]
    flags += [f"--env={name.upper()}={value}" for name, value in settings.items()]
    command = ["k6", "run", *flags, "--include-system-env-vars=false", str(Path(__file__).with_name("k6.js"))]
    return subprocess.run(command, capture_output=True, text=True)


def _row(run: str, summary: Path) -> str:
    metrics = json.loads(summary.read_text())["metrics"]
    times = " | ".join(f"{metrics['grpc_req_duration'][share]:.0f}" for share in ("med", "p(95)", "p(99)"))
    lost = f"{metrics['failed']['passes']} | {metrics['dropped_iterations']['count']}"
    return f"| `{run}` | {metrics['answered']['rate']:.1f} | {times} | {lost} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--model", help="one real embedder of this model")
    parser.add_argument("--pods", type=int, default=4, help="simulated: 50 ms a page, 5 ms a batch of queries")
    parser.add_argument("--pages", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=10)
    options = parser.parse_args()
    keep_bytecode()
    with Servers() as servers, tempfile.TemporaryDirectory() as folder:
        if options.model:
            pods = [servers.embedder("--model", options.model)]
        else:
            pods = [servers.pod("--page-ms=50", "--query-ms=5") for _ in range(options.pods)]
        host = servers.gateway([pod.ready() for pod in pods]).ready().address
        seed = ["-m", "benchmarks.load.seed", f"--gateway={host}", f"--pages={options.pages}", f"--payloads={folder}"]
        subprocess.run([sys.executable, *seed], check=True, cwd=ROOT, env=environment(), stdout=sys.stderr)
        print("| run | answered/s | p50 ms | p95 ms | p99 ms | failed | not sent |\n|---|--:|--:|--:|--:|--:|--:|")
        for number, run in enumerate(options.runs):
            summary = Path(folder, f"summary-{number}.json")
            settings = dict(zip(("config", "concurrency", "rate"), run.split(":"), strict=False))
            done = k6(summary, host=host, payloads=folder, duration=f"{options.seconds}s", **settings)
            sys.stderr.write(done.stderr)
            if not summary.exists():
                sys.exit(done.returncode)
            print(_row(run, summary), flush=True)


if __name__ == "__main__":
    main()
