"""The inner loop of every dot product, generated for this CPU.

It holds a tile of page vectors by query tokens in registers, sums their dot products, and folds each into a running
maximum, so no similarity matrix ever exists.

Page vectors are rows of unsigned bytes (value + 128), with a float32 scale each. The query is packed as
[block][stride / group][token][group], where a block is two registers of tokens and a group is 4 bytes.
"""

from typing import Any, Literal

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pagelens_gateway.index.kernels.llvm import F32, I8, I32, I64, at, call, load, prefetch, splat, store
from pagelens_gateway.index.kernels.paths import LANES, PATH, Path, float_step

_PREFETCH_BYTES = 8192
# Rows unpacked at a time: a whole number of tiles on every path, and small enough for the L1 cache.
SLAB = 48

Mode = Literal["maxima", "float maxima", "dots"]


def emit_block(builder: Any, path: Path, registers: int, mode: Mode, arguments: Any) -> None:
    """With dot = scale[row] * (start[token] + page[row] . query[token]), for one block of tokens and all rows:

    "maxima" raises out[token] to each dot; "float maxima" does so for float32 operands, which start at 0;
    "dots" sets out[row][token], whose rows are `pitch` bytes apart. All arguments are 64-bit.
    """
    page, scales, rows, groups, query, start, out, pitch = arguments
    floats = mode == "float maxima"
    element, step = (F32, float_step) if floats else (I32, path.step)
    sums, results, size = ir.VectorType(element, path.lanes), ir.VectorType(F32, path.lanes), 4 * path.lanes

    starts = [sums(None) if floats else load(builder, at(builder, start, r, size), sums) for r in range(registers)]
    outs = [at(builder, out, r, size) for r in range(registers)]
    tops = [cgutils.alloca_once_value(builder, load(builder, address, results)) for address in outs]
    totals = [[cgutils.alloca_once(builder, sums) for _ in starts] for _ in range(path.rows)]
    last, stride = builder.sub(rows, I64(1)), builder.mul(groups, I64(4))

    with cgutils.for_range_slice(builder, I64(0), rows, I64(path.rows)) as (first, _):
        # Past the end, the last row is scored again, which changes nothing.
        numbers = [call(builder, "llvm.smin.i64", I64, builder.add(first, I64(r)), last) for r in range(path.rows)]
        bases = [at(builder, page, number, stride) for number in numbers]
        for row in totals:
            for total, initial in zip(row, starts, strict=True):
                builder.store(initial, total)
        with cgutils.for_range(builder, groups) as loop:
            if mode == "maxima":
                prefetch(builder, at(builder, builder.add(bases[0], I64(_PREFETCH_BYTES)), loop.index, 4 * path.rows))
            group = at(builder, query, loop.index, 2 * size)
            tokens = [load(builder, at(builder, group, r, size), sums) for r in range(registers)]
            for base, row in zip(bases, totals, strict=True):
                values = splat(builder, load(builder, at(builder, base, loop.index, 4), element), path.lanes)
                for total, token in zip(row, tokens, strict=True):
                    builder.store(step(builder, builder.load(total), values, token), total)
        for number, row in zip(numbers, totals, strict=True):
            scale = splat(builder, load(builder, at(builder, scales, number, 4), F32), path.lanes)
            for total, top, address in zip(row, tops, outs, strict=True):
                dots = builder.load(total)
                dots = builder.fmul(dots if floats else builder.sitofp(path.finish(builder, dots), results), scale)
                if mode == "dots":
                    store(builder, dots, at(builder, address, number, pitch))
                else:
                    so_far = builder.load(top)
                    builder.store(builder.select(builder.fcmp_ordered(">", dots, so_far), dots, so_far), top)

    if mode != "dots":
        for top, address in zip(tops, outs, strict=True):
            store(builder, builder.load(top), address)


def _block(mode: Mode) -> Any:
    @intrinsic
    def block(_: Any, tokens: Any, arguments: Any) -> Any:
        """`tokens` is how many are left, so that a short last block uses one register."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            arguments = cgutils.unpack_tuple(builder, values[1])
            with builder.if_else(builder.icmp_signed(">", values[0], I64(LANES))) as branches:
                for registers, branch in zip((2, 1), branches, strict=True):
                    with branch:
                        emit_block(builder, PATH, registers, mode, arguments)

        return types.void(types.int64, types.UniTuple(types.int64, 8)), generate

    return block


block_maxima, block_float_maxima, block_dots = _block("maxima"), _block("float maxima"), _block("dots")


@intrinsic
def unpack_bits(_: Any, source: Any, count: Any, target: Any) -> Any:
    """`count` sign bits to bytes of 128 +- 1. It reads and writes on to the next multiple of 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, count, target = values
        row = ir.VectorType(I8, 64)
        with cgutils.for_range(builder, builder.lshr(builder.add(count, I64(63)), I64(6))) as loop:
            bits = builder.bitcast(
                load(builder, at(builder, source, loop.index, 8), I64), ir.VectorType(ir.IntType(1), 64)
            )
            store(builder, builder.select(bits, row([-127] * 64), row([127] * 64)), at(builder, target, loop.index, 64))

    return types.void(types.int64, types.int64, types.int64), generate
