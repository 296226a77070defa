"""Everything that needs a GPU, in one command and with no network: the CUDA tests, then stock against tuned.

    python -m benchmarks.gpu                   ColQwen2.5 at full size, with random weights (8 GB of scratch space)
    python -m benchmarks.gpu --model FOLDER    with real ones

It exits with 1 if a test fails or the tuned vectors are wrong. A missed speed target is only printed.
"""

import argparse
import gc
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks import gpu_grpc, gpu_model, random_checkpoint
from benchmarks.gpu_counts import LETTER
from benchmarks.gpu_model import Timing
from pagelens_embedder import canary, devices
from pagelens_embedder.visual import trials
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_proto.cores import usable_cores
from pagelens_proto.errors import SetupError

_ROOT = Path(__file__).parent.parent
_TESTS = "tests/embedder/visual"
_LIBRARY, _TUNED = "colpali-engine, at the model", "tuned, at the model"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a ColQwen2.5 checkpoint, in place of random weights")
    parser.add_argument("--size", choices=random_checkpoint.SIZES, default="full", help="of the random model")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--pages", type=int, default=32, help="distinct pages, and the largest batch tried")
    parser.add_argument("--seconds", type=float, default=4, help="the length of a typical timing")
    options = parser.parse_args(arguments)
    began, device = time.monotonic(), options.device
    where, dtype = devices.open_device(device)
    hardware = torch.cuda.get_device_name() if device == "cuda" else f"{platform.machine()} CPU"
    weights = options.model or f"random weights, {options.size} size"
    print(f"{hardware}, {usable_cores()} cores, torch {torch.__version__}, {dtype}, {weights}", flush=True)

    tests = [sys.executable, "-m", "pytest", "-q", f"--confcutdir={_TESTS}", f"{_TESTS}/test_cuda.py"]
    passed = device != "cuda" or subprocess.run(tests, cwd=_ROOT, check=False).returncode == 0

    with tempfile.TemporaryDirectory() as scratch:
        size = random_checkpoint.SIZES[options.size]
        name = options.model or str(random_checkpoint.colqwen2_5(Path(scratch), size, device))
        checkpoint = Checkpoint(name)
        pages = [canary.render(f"Page {number}", gpu_model.QUERY, LETTER) for number in range(options.pages)]
        peak = gpu_model.matmul_rate(device, 8192 if device == "cuda" else 512, options.seconds)
        steps: dict[str, Callable[..., Timing]] = {
            _LIBRARY: partial(gpu_model.time_library, checkpoint, device),
            _TUNED: partial(gpu_model.time_tuned, name, device, usable_cores()),
            "stock path, through gRPC": partial(gpu_grpc.time_server, name, device, "stock"),
            "tuned, through gRPC": partial(gpu_grpc.time_server, name, device, "tuned"),
        }
        timings, cosines = {}, {}
        for label, step in steps.items():
            gc.collect()
            devices.release_cache(where)
            timing = timings[label] = step(pages, options.seconds)
            cosines[label] = canary.mean_cosine(timing.page_vectors, timings[_LIBRARY].page_vectors)
            print(
                f"{label}: {timing.pages_per_second:.1f} pages/s, a query in {timing.query_seconds * 1000:.2f} ms, "
                f"mean cosine to colpali-engine {cosines[label]:.4f} ({timing.setting})",
                flush=True,
            )

    cells = len(checkpoint.layout.cells(pages[0]))
    _report_targets(timings, gpu_model.page_flops(checkpoint.config, cells, len(timing.page_vectors)), peak)
    print(f"took {time.monotonic() - began:.0f} s")
    return 0 if passed and min(cosines.values()) >= trials.LEAST_COSINE else 1


def _report_targets(timings: dict[str, Timing], flops: float, peak: float) -> None:
    library, tuned = timings[_LIBRARY], timings[_TUNED]
    print(f"a page is {flops / 1e12:.3g} TFLOP, and a square matrix product runs at {peak / 1e12:.3g} TFLOP/s")
    for what, found, target in (
        ("pages/s over colpali-engine's", tuned.pages_per_second / library.pages_per_second, 2),
        ("share of the matrix rate", tuned.pages_per_second * flops / peak, 0.6),
        ("query speed over colpali-engine's", library.query_seconds / tuned.query_seconds, 3),
    ):
        print(f"tuned {what}: {found:.2f} (target on a GPU: {target}, {'met' if found >= target else 'missed'})")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(str(error))
