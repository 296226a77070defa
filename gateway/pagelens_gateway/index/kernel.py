"""MaxSim over stored pages, as Numba functions around one generated inner loop.

The loop holds a tile of page vectors by query tokens in registers, sums their dot products, and folds each into
a running maximum, so no similarity matrix ever exists. Only the dot-product step and the tile's size differ by CPU.

A page is `rows x stride` unsigned bytes (value + 128), then `rows` float32 scales. The stride is the width rounded
up to 4. The query is packed as [block][stride / group][token][group], a block being two registers of tokens.

This is one file because Numba's disk cache notices changes only to the file of the cached function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_I8, _I16, _I32, _I64, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_PREFETCH_BYTES = 4096


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _view(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(element, vector.type.count * 32 // element.width))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, _I32(0)), empty, ir.VectorType(_I32, lanes)(None)
    )


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


# A step adds, in each 32-bit lane, the dot product of a group of a page vector with a group of one query token.


def _vnni_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return _call(builder, name, total.type, total, _view(builder, page, _I8), _view(builder, query, _I8))


def _avx2_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    # Widening each product would halve the speed, so each lane is two 16-bit sums that wrap.
    halves = _view(builder, total, _I16)
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves.type, *(_view(builder, v, _I8) for v in (page, query)))
    return builder.bitcast(builder.add(halves, pairs), total.type)


def _avx2_finish(builder: Any, total: Any) -> Any:
    halves = _view(builder, total, _I16)
    return _call(builder, "llvm.x86.avx2.pmadd.wd", total.type, halves, halves.type([1] * halves.type.count))


def _arm_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    page = _view(builder, page, _I8)
    signed = builder.xor(page, page.type([-128] * 16))
    return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, signed, _view(builder, query, _I8))


def _portable_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    def each(value: int) -> Any:
        return total.type([value] * total.type.count)

    for byte in range(4):
        unsigned = builder.and_(builder.lshr(page, each(8 * byte)), each(255))
        signed = builder.ashr(builder.shl(query, each(24 - 8 * byte)), each(24))
        total = builder.add(total, builder.mul(unsigned, signed))
    return total


def _float_step(builder: Any, total: Any, page: Any, query: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{total.type.count}f32", total.type, page, query, total)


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


def emit_block(builder: Any, path: Path, registers: int, floats: bool, arguments: Any) -> None:
    """best[token] = max(best[token], scale[row] * (start[token] + page[row] . query[token])) over all rows.

    All arguments are 64-bit: addresses, the number of rows, and the 4-byte groups in a row. Floats start at 0.
    """
    page, scales, rows, groups, query, start, best = arguments
    element = _F32 if floats else _I32
    sums, maxima, size = ir.VectorType(element, path.lanes), ir.VectorType(_F32, path.lanes), 4 * path.lanes
    step = _float_step if floats else path.step

    def at(base: Any, index: Any, scale: Any) -> Any:
        return builder.add(base, builder.mul(index, _I64(scale) if isinstance(scale, int) else scale))

    starts = [sums(None) if floats else _load(builder, at(start, _I64(r), size), sums) for r in range(registers)]
    tops = [
        cgutils.alloca_once_value(builder, _load(builder, at(best, _I64(r), size), maxima)) for r in range(registers)
    ]
    totals = [[cgutils.alloca_once(builder, sums) for _ in starts] for _ in range(path.rows)]
    last, stride = builder.sub(rows, _I64(1)), builder.mul(groups, _I64(4))

    with cgutils.for_range_slice(builder, _I64(0), rows, _I64(path.rows)) as (first, _):
        # Past the end, the last row is scored again, which a maximum does not notice.
        numbers = [_call(builder, "llvm.smin.i64", _I64, builder.add(first, _I64(r)), last) for r in range(path.rows)]
        bases = [at(page, number, stride) for number in numbers]
        for row in totals:
            for total, initial in zip(row, starts, strict=True):
                builder.store(initial, total)
        with cgutils.for_range(builder, groups) as loop:
            if not floats:
                ahead = at(builder.add(bases[0], _I64(_PREFETCH_BYTES)), loop.index, 4 * path.rows)
                pointer = builder.inttoptr(ahead, _I8.as_pointer())
                _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))
            group = at(query, loop.index, 2 * size)
            tokens = [_load(builder, at(group, _I64(r), size), sums) for r in range(registers)]
            for base, row in zip(bases, totals, strict=True):
                values = _splat(builder, _load(builder, at(base, loop.index, 4), element), path.lanes)
                for total, token in zip(row, tokens, strict=True):
                    builder.store(step(builder, builder.load(total), values, token), total)
        for number, row in zip(numbers, totals, strict=True):
            scale = _splat(builder, _load(builder, at(scales, number, 4), _F32), path.lanes)
            for total, top in zip(row, tops, strict=True):
                dots = builder.load(total)
                dots = builder.fmul(dots if floats else builder.sitofp(path.finish(builder, dots), maxima), scale)
                so_far = builder.load(top)
                builder.store(builder.select(builder.fcmp_ordered(">", dots, so_far), dots, so_far), top)

    for r, top in enumerate(tops):
        builder.store(builder.load(top), builder.inttoptr(at(best, _I64(r), size), maxima.as_pointer()), align=1)


def _block(floats: bool) -> Any:
    @intrinsic
    def block(_: Any, tokens: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            arguments = cgutils.unpack_tuple(builder, values[1])
            with builder.if_else(builder.icmp_signed(">", values[0], _I64(LANES))) as branches:
                for registers, branch in zip((2, 1), branches, strict=True):
                    with branch:
                        emit_block(builder, PATH, registers, floats, arguments)

        return types.void(types.int64, types.UniTuple(types.int64, 7)), generate

    return block


_byte_block, _float_block = _block(floats=False), _block(floats=True)


@intrinsic
def _claim(_: Any, counter: Any, count: Any) -> Any:
    """Atomically add to counter[0], and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        return builder.atomic_rmw("add", array.data, values[1], "monotonic")

    return types.int64(counter, types.int64), generate


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@intrinsic
def _address(_: Any, array: Any) -> Any:
    """An address does not keep its array alive: each array below is an argument, or is read afterwards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, _I64)

    return types.int64(array), generate


@njit("void(i8[::1], i8[::1], i1[:, :, :, ::1], i4[:, ::1], f4[::1], i8[::1], i8, f4[::1])", nogil=True, cache=True)
def scan(addresses: Any, rows: Any, query: Any, start: Any, weights: Any, cursor: Any, run: int, scores: Any) -> None:
    """Score pages against a query of bytes. Threads share `cursor`, and each claims `run` pages at a time."""
    groups, tokens = query.shape[1], len(weights)
    best = np.empty(2 * LANES, np.float32)
    first = _claim(cursor, run)
    while first < len(rows):
        for page in range(first, min(first + run, len(rows))):
            scales = addresses[page] + rows[page] * groups * 4
            score = np.float32(0)
            for block in range(len(query)):
                done = block * 2 * LANES
                best[:] = -np.inf
                packed, begin = _address(query) + block * query.strides[0], _address(start) + block * start.strides[0]
                _byte_block(tokens - done, (addresses[page], scales, rows[page], groups, packed, begin, _address(best)))
                for token in range(min(2 * LANES, tokens - done)):
                    score += best[token] * weights[done + token]
            scores[page] = score
        first = _claim(cursor, run)


@njit("void(i8[::1], i8[::1], f4[:, :, :, ::1], i8, i8[::1], i8, f4[::1])", nogil=True, cache=True)
def rescore(addresses: Any, rows: Any, query: Any, tokens: int, cursor: Any, run: int, scores: Any) -> None:
    """As `scan`, against a query of floats."""
    stride = query.shape[1]
    slab = 48  # rows widened at a time: a whole number of tiles on every path, and small enough for the L1 cache
    widened = np.empty(slab * stride, np.float32)
    best = np.empty(len(query) * 2 * LANES, np.float32)
    first = _claim(cursor, run)
    while first < len(rows):
        for page in range(first, min(first + run, len(rows))):
            best[:] = -np.inf
            for row in range(0, rows[page], slab):
                count = min(slab, rows[page] - row)
                codes = carray(_pointer(addresses[page] + row * stride), count * stride, np.uint8)
                for index in range(count * stride):
                    widened[index] = np.float32(codes[index]) - np.float32(128)
                scales = addresses[page] + rows[page] * stride + 4 * row
                for block in range(len(query)):
                    done = block * 2 * LANES
                    packed, top = _address(query) + block * query.strides[0], _address(best) + 4 * done
                    _float_block(tokens - done, (_address(widened), scales, count, stride, packed, 0, top))
            score = 0.0
            for token in range(tokens):
                score += best[token]
            scores[page] = score
        first = _claim(cursor, run)
