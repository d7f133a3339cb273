"""SciPy's BLAS, for processors that our own products are not tuned for."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

from .simd import FLOAT, INT32, INT64

_CHARACTER = ir.IntType(8)


@cache
def sgemm_address() -> int:
    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm")


@intrinsic
def sgemm(_: Any, *args: Any) -> Any:
    """`sgemm(address, out, start, left, right, rows, columns, depth)`, where `start` is zero or in `out`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        address, out, start, left, right, rows, columns, depth = cgutils.unpack_tuple(builder, values[0])

        def by_reference(value: Any) -> Any:
            value = builder.trunc(value, INT32) if value.type == INT64 else value
            return builder.ptrtoint(cgutils.alloca_once_value(builder, value), INT64)

        def described(matrix: Any, width: Any) -> tuple[Any, Any, Any]:
            """Whether BLAS must transpose it, where it lies, and its leading dimension."""
            at, row_step, column_step = cgutils.unpack_tuple(builder, matrix)
            by_rows = builder.icmp_signed("==", column_step, INT64(1))
            row_step = builder.select(builder.icmp_signed("<", row_step, width), width, row_step)
            letter = builder.select(by_rows, _CHARACTER(ord("N")), _CHARACTER(ord("T")))
            return by_reference(letter), at, by_reference(builder.select(by_rows, row_step, column_step))

        # BLAS stores by columns, so it computes out.T = right.T @ left.T.
        a, b, c = described(right, columns), described(left, depth), described(out, columns)
        beta = builder.uitofp(builder.icmp_signed("!=", builder.extract_value(start, 0), INT64(0)), FLOAT)
        sizes = map(by_reference, (columns, rows, depth, FLOAT(1)))
        arguments = [a[0], b[0], *sizes, *a[1:], *b[1:], by_reference(beta), *c[1:]]
        kind = ir.FunctionType(ir.VoidType(), [INT64] * len(arguments))
        builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)

    return types.void(types.StarArgTuple.from_types(args)), emit
