"""Reach tables and other kernels by their addresses.

numba compiles a copy of a kernel into every kernel that calls it by name. A large kernel that is called by
address is compiled once. Nothing here is checked: callers keep the memory alive, and get the types right.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .simd import INT64

_INTEGERS = INT64.as_pointer()


@intrinsic
def integers_at(_: Any, address: Any) -> Any:
    """The int64s from `address` on, to index like an array."""
    return types.CPointer(types.int64)(types.int64), lambda _, builder, __, args: builder.inttoptr(
        args[0], _INTEGERS
    )


@intrinsic
def record_at(_: Any, named_tuple: Any, address: Any) -> Any:
    """The named tuple whose int64s lie at `address`."""
    fields = named_tuple.instance_class
    result = types.NamedUniTuple(types.int64, len(fields._fields), fields)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _read(builder, args[1], len(result)))

    return result(named_tuple, types.int64), emit


@intrinsic
def tables_at(_: Any, named_tuple: Any, address: Any) -> Any:
    """The named tuple of int64 tables that are packed at `address`, after the index at which each starts."""
    fields = named_tuple.instance_class
    result = types.NamedUniTuple(types.CPointer(types.int64), len(fields._fields), fields)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        packed, starts = builder.inttoptr(args[1], _INTEGERS), _read(builder, args[1], len(result))
        return cgutils.pack_array(builder, [builder.gep(packed, [start]) for start in starts])

    return result(named_tuple, types.int64), emit


@intrinsic
def call(_: Any, address: Any, *args: Any) -> Any:
    """Call the kernel that `jit.address_of` found."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        _call(context, builder, values[0], args, cgutils.unpack_tuple(builder, values[1]))

    return types.void(types.int64, types.StarArgTuple.from_types(args)), emit


@intrinsic
def call_in_parts(_: Any, pool: Any, threads: Any, parts: Any, address: Any, *args: Any) -> Any:
    """`call(address, *args, part, parts)` for each part, on `threads.pool_address()`. The args are int64s.

    This is what a `prange` loop comes to, but that takes seconds to compile.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        pool, threads, parts, address, given = values
        # The pool runs a numpy ufunc's inner loop. Our one "array" starts at 0 with step 1: the parts.
        arguments = [address, *cgutils.unpack_tuple(builder, given), parts]
        cells = [[INT64(0)], [parts], [INT64(1)], arguments]
        stack = [cgutils.alloca_once_value(builder, cgutils.pack_array(builder, cell)) for cell in cells]
        pointers = [builder.ptrtoint(part, INT64) for part in (_loop(context, builder, len(args)), *stack)]
        kind = ir.FunctionType(ir.VoidType(), [INT64] * 8)
        builder.call(builder.inttoptr(pool, kind.as_pointer()), [*pointers, INT64(0), INT64(1), threads])

    return types.void(*[types.int64] * 4, types.StarArgTuple.from_types(args)), emit


def _loop(context: Any, caller: Any, count: int) -> Any:
    """Emit the function that a thread of the pool runs on its range of parts."""
    kind = ir.FunctionType(ir.VoidType(), [INT64] * 4)
    function = ir.Function(caller.module, kind, caller.module.get_unique_name("parts"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    (first,), (length,) = (_read(builder, address, 1) for address in function.args[:2])
    address, *given, parts = _read(builder, function.args[3], count + 2)
    with cgutils.for_range(builder, length) as loop:
        part = builder.add(first, loop.index)
        _call(context, builder, address, [types.int64] * (count + 2), [*given, part, parts])
    builder.ret_void()
    return function


def _call(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> None:
    kind = context.call_conv.get_function_type(types.none, kinds)
    context.call_conv.call_function(
        builder, builder.inttoptr(address, kind.as_pointer()), types.none, kinds, values
    )


def _read(builder: Any, address: Any, count: int) -> list[Any]:
    first = builder.inttoptr(address, _INTEGERS)
    return [builder.load(builder.gep(first, [INT64(index)])) for index in range(count)]
