"""All that differs between CPUs: the dot-product step, and the size of a tile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import binding
from numba.core import config
from numba.core.codegen import get_host_cpu_features

from pagelens_gateway.index.kernels.llvm import I8, I16, call, view

# A step adds, in each 32-bit lane, the dot product of a group of a page vector with a group of one query token.


def _vnni_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return call(builder, name, total.type, total, view(builder, page, I8), view(builder, query, I8))


def _avx2_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    # Widening each product would halve the speed, so each lane is two 16-bit sums that wrap.
    halves = view(builder, total, I16)
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves.type, *(view(builder, v, I8) for v in (page, query)))
    return builder.bitcast(builder.add(halves, pairs), total.type)


def _avx2_finish(builder: Any, total: Any) -> Any:
    halves = view(builder, total, I16)
    return call(builder, "llvm.x86.avx2.pmadd.wd", total.type, halves, halves.type([1] * halves.type.count))


def _arm_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    page = view(builder, page, I8)
    signed = builder.xor(page, page.type([-128] * 16))
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, signed, view(builder, query, I8))


def _portable_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    def each(value: int) -> Any:
        return total.type([value] * total.type.count)

    for byte in range(4):
        unsigned = builder.and_(builder.lshr(page, each(8 * byte)), each(255))
        signed = builder.ashr(builder.shl(query, each(24 - 8 * byte)), each(24))
        total = builder.add(total, builder.mul(unsigned, signed))
    return total


def float_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{total.type.count}f32", total.type, page, query, total)


@dataclass(frozen=True)
class Path:
    name: str
    needs: tuple[str, ...]  # LLVM's names for CPU features
    lanes: int  # query tokens in a register
    rows: int  # page vectors in a tile
    step: Callable[..., Any]
    finish: Callable[..., Any] = lambda _, total: total
    offset: int = 128  # what the step leaves added to each page byte
    sum_bits: int = 32


PATHS = (
    Path("avx512-vnni", ("avx512vnni", "avx512bw"), 16, 8, _vnni_step),
    Path("avx-vnni", ("avxvnni",), 8, 6, _vnni_step),
    Path("avx2", ("avx2",), 8, 4, _avx2_step, _avx2_finish, sum_bits=16),
    Path("arm-dotprod", ("dotprod",), 4, 8, _arm_step, offset=0),
    Path("portable", (), 4, 4, _portable_step),
)


def _choose_path() -> Path:
    """By the features that Numba compiles for, which also key its cache."""
    features = set((get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))
    if config.CPU_FEATURES is None and binding.get_process_triple().startswith("arm64-apple"):
        features.add("+dotprod")  # every Apple chip has it, but LLVM lists no features there
    return next(path for path in PATHS if all(f"+{feature}" in features for feature in path.needs))


PATH = _choose_path()
LANES = PATH.lanes
