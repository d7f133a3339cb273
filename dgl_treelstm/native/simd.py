"""A vector of 16 floats for numba kernels, which LLVM maps onto the processor's registers.

Left to the auto-vectoriser, a row of 150 ends in a scalar loop that costs as much as the rest, and
every intermediate goes through memory. With explicit vectors a gate never leaves its register.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(FLOAT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="dgl_treelstm.vector")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def shuffle(builder: Any, left: Any, right: Any, lanes: Iterable[int]) -> Any:
    """Emit a vector of the chosen lanes of `left` followed by `right`."""
    chosen = list(lanes)
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(chosen))(chosen))


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    single = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def lanes_below(builder: Any, count: Any, lanes: int) -> Any:
    """Emit a mask of the first `count` lanes."""
    numbers = ir.VectorType(INT32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, splat(builder, builder.trunc(count, INT32), lanes))


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        value if kind == vector else splat(builder, context.cast(builder, value, kind, types.float32), LANES)
        for value, kind in zip(args, signature.args, strict=True)
    ]


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of `matrix[row, column]`, and how many columns are left from there."""
    if isinstance(signature.args[0], types.Array):
        array = context.make_array(signature.args[0])(context, builder, args[0])
        first, width = array.data, builder.extract_value(array.shape, 1)
    else:
        first, width = cgutils.unpack_tuple(builder, args[0])
        first = builder.inttoptr(first, FLOAT.as_pointer())
    address = builder.gep(first, [builder.add(builder.mul(args[1], width), args[2])])
    return builder.bitcast(address, _VECTOR.as_pointer()), builder.sub(width, args[2])


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def masked_load(builder: Any, address: Any, mask: Any) -> Any:
    """Emit a load of the lanes in `mask`, with zeros in the others."""
    kind = ir.VectorType(FLOAT, mask.type.count)
    return _call(
        builder, f"llvm.masked.load.v{kind.count}f32.p0", kind, [address, INT32(4), mask, kind(None)]
    )


def masked_store(builder: Any, value: Any, address: Any, mask: Any) -> None:
    _call(
        builder,
        f"llvm.masked.store.v{value.type.count}f32.p0",
        ir.VoidType(),
        [value, address, INT32(4), mask],
    )


def prefetch_line(builder: Any, address: Any) -> None:
    """Emit a hint to bring a cache line near. Any address will do."""
    address = builder.bitcast(address, ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, INT32(0), INT32(3), INT32(1)])


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Say that `matrix[row, column : column + LANES]` will be loaded soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        prefetch_line(builder, _locate(context, builder, signature, args)[0])

    return types.void(matrix, types.int64, types.int64), emit


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`, with zeros past the end of the row.

    The matrix is a contiguous array, or the pair of its address and its width.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, left = _locate(context, builder, signature, args)
        result = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed(">=", left, INT64(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                builder.store(masked_load(builder, address, lanes_below(builder, left, LANES)), result)
        return builder.load(result)

    return vector(matrix, types.int64, types.int64), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `matrix[row, column : column + LANES]`, as far as the row goes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, left = _locate(context, builder, signature, args)
        with builder.if_else(builder.icmp_signed(">=", left, INT64(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(args[3], address, align=4)
            with part:
                masked_store(builder, args[3], address, lanes_below(builder, left, LANES))

    return types.void(matrix, types.int64, types.int64, vector), emit


@intrinsic
def zeros(_: Any) -> Any:
    """A vector of zeros."""
    return vector(), lambda *_: _VECTOR(None)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """Each lane's square root."""
    return vector(vector), lambda _, builder, __, args: _call(
        builder, "llvm.sqrt.v16f32", _VECTOR, list(args)
    )


@intrinsic
def where_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left > right`. NaN is not greater, so it takes `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _as_vectors(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return vector(left, right, then, otherwise), emit


def _define(operation: Any, instruction: str) -> None:
    """Give vectors an operator, with a vector or a number on either side."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: vector if vector in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_vectors(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for pair in (vector, vector), (vector, types.Number), (types.Number, vector):
        lower_builtin(operation, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def flush(_: Any, value: Any) -> Any:
    """Zero the lanes below 1e-30. Fading gradients would turn subnormal, which is slow on many processors."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        magnitude = _call(builder, "llvm.fabs.v16f32", _VECTOR, list(args))
        tiny = builder.fcmp_ordered("<", magnitude, splat(builder, FLOAT(1e-30), LANES))
        return builder.select(tiny, _VECTOR(None), args[0])

    return vector(vector), emit
