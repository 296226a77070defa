"""What the kernels need from LLVM that Numba does not offer."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use, cached on disk, and run without the GIL.

    Numba's cache notices changes only to the function's own file, so its name carries a digest of the package.
    """
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:12]}"
    return njit(nogil=True, cache=True, error_model="numpy")(function)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def view(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(element, vector.type.count * 32 // element.width))


def splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, I32(0)), empty, ir.VectorType(I32, lanes)(None))


def load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def at(builder: Any, base: Any, index: Any, size: Any) -> Any:
    index, size = (I64(value) if isinstance(value, int) else value for value in (index, size))
    return builder.add(base, builder.mul(index, size))


def store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def prefetch(builder: Any, address: Any) -> None:
    """Into the L2 cache, which keeps more reads in flight than the L1 does."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.inttoptr(address, I8.as_pointer()), I32(0), I32(2), I32(1))


@intrinsic
def claim(_: Any, counter: Any, count: Any) -> Any:
    """Atomically add to counter[0], and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        return builder.atomic_rmw("add", array.data, values[1], "monotonic")

    return types.int64(counter, types.int64), generate


@intrinsic
def as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """An address does not keep its array alive: the array must be an argument, or be read afterwards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, I64)

    return types.int64(array), generate


@intrinsic
def fetch_ahead(_: Any, address: Any, size: Any) -> Any:
    """Start reading `size` bytes. They need not be mapped."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with cgutils.for_range_slice(builder, I64(0), values[1], I64(64)) as (offset, _):
            prefetch(builder, builder.add(values[0], offset))

    return types.void(types.int64, types.int64), generate
