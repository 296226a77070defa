"""Every other kernel path: in a process that compiles for that CPU, or for Arm under emulation."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding, ir
from numba.core.codegen import get_host_cpu_features

from pagelens_gateway.index.encoding import decode, encode
from pagelens_gateway.index.kernels.paths import PATHS
from pagelens_gateway.index.kernels.tiles import emit_block
from pagelens_gateway.index.queries import round_query
from tests.gateway.index.test_kernel import KINDS
from tests.support.processes import ROOT, environment

HOST = get_host_cpu_features().split(",")
TARGETS = {
    "avx-vnni": ("alderlake", "+avx2,+fma,+avxvnni"),
    "avx2": ("haswell", "+avx2,+fma"),
    "portable": ("generic", ""),
}


@pytest.mark.parametrize("name", TARGETS)
def test_path_matches_numpy(name):
    cpu, features = TARGETS[name]
    if not set(filter(None, features.split(","))) <= set(HOST):
        pytest.skip(f"this CPU cannot run {name}")
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("test_kernel.py")]
    variables = environment(NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features, PAGELENS_TEST_PATH=name)
    done = subprocess.run(command, env=variables, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_compiled_code_is_cached_on_disk():
    code = (
        "from tests.gateway.index.test_kernel import *; from pagelens_gateway.index.kernels.maxsim import scan;"
        "test_equal_scores_come_by_position(); print(scan.stats.cache_hits.total())"
    )
    hits = [subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() for _ in range(2)]
    assert hits[1] == "1"


# Calls `score`, writes `best` to standard output, and exits.
ARM_START = """
.global _start
_start: bl score
    mov x0, 1; ldr x1, =best; mov x2, 32; mov x8, 64; svc 0
    mov x0, 0; mov x8, 93; svc 0
"""


def arm_object(path, buffers, rows, groups):
    i64, module = ir.IntType(64), ir.Module()
    builder = ir.IRBuilder(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "score").append_basic_block())
    addresses = []
    for name, data in buffers.items():
        variable = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(data)), name)
        variable.initializer, variable.align = variable.value_type(bytearray(data)), 64
        addresses.append(builder.ptrtoint(variable, i64))
    page, query, start, best = addresses
    scales = builder.add(page, i64(rows * groups * 4))
    emit_block(builder, path, 2, "maxima", (page, scales, i64(rows), i64(groups), query, start, best, i64(0)))
    builder.ret_void()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("aarch64-linux-gnu")
    machine = target.create_target_machine(features="+dotprod", reloc="static", codemodel="small")
    return machine.emit_object(binding.parse_assembly(str(module)))


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-ld")),
    reason="needs qemu-user and binutils-aarch64-linux-gnu",
)
@pytest.mark.parametrize("kind", ["normal", "signs", "all low"])
def test_arm_inner_loop_matches_numpy_under_emulation(kind, tmp_path):
    path, rng = next(path for path in PATHS if path.name == "arm-dotprod"), np.random.default_rng(0)
    page, query = encode(KINDS[kind](rng, (21, 136)).astype("f4")), KINDS[kind](rng, (8, 136)).astype("f4")
    packed, start, steps, lost = round_query(query, page.code_norm, path)
    lowest = np.full(8, -np.inf, "f4").tobytes()
    buffers = {"page": page.data, "query": packed.tobytes(), "start": start.tobytes(), "best": lowest}
    (tmp_path / "score.o").write_bytes(arm_object(path, buffers, 21, 34))
    subprocess.run(["aarch64-linux-gnu-as", "-o", "start.o"], input=ARM_START.encode(), cwd=tmp_path, check=True)
    subprocess.run(["aarch64-linux-gnu-ld", "start.o", "score.o", "-o", "program"], cwd=tmp_path, check=True)
    best = np.frombuffer(subprocess.check_output(["qemu-aarch64", "-cpu", "max", tmp_path / "program"]), "f4")
    np.testing.assert_allclose(best * steps, (decode(page.data, 21, 136) @ (query - lost).T).max(axis=0), rtol=1e-4)
