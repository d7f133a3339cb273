"""The register-sized pieces of a float32 matrix product, emitted for this processor's vectors.

Each takes matrices as `Matrix`, and touches nothing outside the rows and columns that it is given.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .simd import FLOAT, INT64, lanes_below, masked_load, masked_store, prefetch_line, shuffle, splat

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_AVX2 = "+avx2" in _FEATURES
# Six rows of this many vectors, and their operands, fill the registers.
WIDTH, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
PANEL_DEPTH, PANEL_WIDTH = 320, WIDTH * _VECTORS
_VECTOR = ir.VectorType(FLOAT, WIDTH)


class Matrix(NamedTuple):
    """Where a matrix lies. The steps count floats."""

    address: int
    row_step: int
    column_step: int


class _Emitter:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, matrix: Any, row: Any, column: Any = 0, step: Any = 1) -> Any:
        """A pointer to an entry, where a row's entries lie `step` apart."""
        builder = self.builder
        row, column, step = (INT64(n) if isinstance(n, int) else n for n in (row, column, step))
        offset = builder.add(builder.mul(row, builder.extract_value(matrix, 1)), builder.mul(column, step))
        return builder.gep(builder.inttoptr(builder.extract_value(matrix, 0), FLOAT.as_pointer()), [offset])

    def is_given(self, matrix: Any) -> Any:
        return self.builder.icmp_signed("!=", self.builder.extract_value(matrix, 0), INT64(0))

    def load(self, pointer: Any, mask: Any = None) -> Any:
        kind = _VECTOR if mask is None else ir.VectorType(FLOAT, mask.type.count)
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        return (
            self.builder.load(pointer, align=4) if mask is None else masked_load(self.builder, pointer, mask)
        )

    def store(self, value: Any, pointer: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, value.type.as_pointer())
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            masked_store(self.builder, value, pointer, mask)

    def mask(self, count: Any, skipped: Any) -> Any:
        return lanes_below(self.builder, self.builder.sub(count, skipped), WIDTH)

    def clamped(self, size: int, count: Any) -> list[Any]:
        """The numbers below `size`. Those from `count` on repeat the last one, which does no harm."""
        builder, last = self.builder, self.builder.sub(count, INT64(1))
        return [builder.select(builder.icmp_signed("<", INT64(n), last), INT64(n), last) for n in range(size)]

    def sums(self, rows: int, columns: int) -> list[list[Any]]:
        zero = _VECTOR(None)
        return [[cgutils.alloca_once_value(self.builder, zero) for _ in range(columns)] for _ in range(rows)]

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        builder = self.builder
        product = builder.fmul(left, right, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


def _outer(emit: _Emitter, height: int, *args: Any) -> None:
    builder, columns = emit.builder, args[5]
    needed = builder.sdiv(builder.add(columns, INT64(WIDTH - 1)), INT64(WIDTH))
    for vectors in range(1, _VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", needed, INT64(vectors))):
            _outer_vectors(emit, height, vectors, *args)


def _outer_vectors(emit: _Emitter, height: int, vectors: int, *args: Any) -> None:
    builder, (out, start, left, right, rows, columns, depth) = emit.builder, args
    sums, row_numbers = emit.sums(height, vectors), emit.clamped(height, rows)
    masks = [None] * (vectors - 1) + [emit.mask(columns, INT64(WIDTH * (vectors - 1)))]
    places = [
        (total, row, WIDTH * vector, masks[vector])
        for row, totals in zip(row_numbers, sums, strict=True)
        for vector, total in enumerate(totals)
    ]
    for _, row, column, _ in places:
        prefetch_line(builder, emit.at(out, row, column))
    # Fetch what the tiles below will read of `left`: the next rows, or the next line of each column.
    step = builder.extract_value(left, 2)
    by_rows = builder.icmp_signed("==", step, INT64(1))
    ahead = emit.at(left, builder.select(by_rows, INT64(height), INT64(16)))
    pace = builder.select(by_rows, INT64(height), step)
    with cgutils.for_range(builder, depth) as loop:
        prefetch_line(builder, builder.gep(ahead, [builder.mul(loop.index, pace)]))
        rights = [emit.load(emit.at(right, loop.index, WIDTH * n), mask) for n, mask in enumerate(masks)]
        for row, totals in zip(row_numbers, sums, strict=True):
            entry = builder.load(emit.at(left, row, loop.index, step))
            for total, vector in zip(totals, rights, strict=True):
                emit.add_product(total, splat(builder, entry, WIDTH), vector)
    with builder.if_then(emit.is_given(start)):
        for total, row, column, mask in places:
            builder.store(
                builder.fadd(builder.load(total), emit.load(emit.at(start, row, column), mask)), total
            )
    for total, row, column, mask in places:
        emit.store(builder.load(total), emit.at(out, row, column), mask)


def _dots(emit: _Emitter, height: int, *args: Any) -> None:
    builder, (out, start, left, right, columns, depth) = emit.builder, args
    sums, column_numbers = emit.sums(height, 4), emit.clamped(4, columns)

    def accumulate(at: Any, mask: Any = None) -> None:
        lefts = [emit.load(emit.at(left, row, at), mask) for row in range(height)]
        for number, column in enumerate(column_numbers):
            vector = emit.load(emit.at(right, column, at), mask)
            for totals, other in zip(sums, lefts, strict=True):
                emit.add_product(totals[number], other, vector)

    def fold(first: Any, second: Any) -> Any:
        evens = [group + lane for group in range(0, WIDTH, 4) for lane in (0, 2, WIDTH, WIDTH + 2)]
        return builder.fadd(*(shuffle(builder, first, second, [n + odd for n in evens]) for odd in (0, 1)))

    whole = builder.and_(builder.sub(depth, INT64(1)), INT64(-WIDTH))
    with cgutils.for_range_slice(builder, INT64(0), whole, INT64(WIDTH)) as (at, _):
        accumulate(at)
    accumulate(whole, emit.mask(depth, whole))
    wanted = lanes_below(builder, columns, 4)
    for row, totals in enumerate(sums):
        values = [builder.load(total) for total in totals]
        result = fold(fold(*values[:2]), fold(*values[2:]))
        while (half := result.type.count // 2) >= 4:
            result = builder.fadd(*(shuffle(builder, result, result, range(n, n + half)) for n in (0, half)))
        with builder.if_else(emit.is_given(start)) as (given, zero):
            with given:
                emit.store(
                    builder.fadd(result, emit.load(emit.at(start, row), wanted)), emit.at(out, row), wanted
                )
            with zero:
                emit.store(result, emit.at(out, row), wanted)


def _transpose(emit: _Emitter, out: Any, source: Any, rows: Any, columns: Any) -> None:
    builder, half = emit.builder, WIDTH // 2
    vectors = [
        emit.load(emit.at(source, row), emit.mask(columns, INT64(0))) for row in emit.clamped(WIDTH, rows)
    ]
    zips = [[lane + side for lane in range(at, at + half) for side in (0, WIDTH)] for at in (0, half)]
    for _ in range(WIDTH.bit_length() - 1):
        vectors = [
            shuffle(builder, vectors[n], vectors[n + half], lanes) for n in range(half) for lanes in zips
        ]
    for row, vector in enumerate(vectors):
        emit.store(vector, emit.at(out, row))


def _piece(body: Callable[..., None], *shape: int) -> Any:
    """`body` as a function for kernels, whose arguments are matrices and whole numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        body(_Emitter(builder), *shape, *cgutils.unpack_tuple(builder, args[0]))

    return intrinsic(lambda _, *args: (types.void(types.StarArgTuple.from_types(args)), emit))


def outer_tile(height: int) -> Any:
    """`tile(out, start, left, right, rows, columns, depth)` sets `out = start + left @ right`.

    It takes up to `height` rows, and up to `PANEL_WIDTH` columns. Only `left` may have a column step.
    A `start` at address 0 is zero.
    """
    return _piece(_outer, height)


def dot_tile(height: int) -> Any:
    """`tile(out, start, left, right, columns, depth)` sets `out = start + left @ right.T`.

    It takes `height` rows, and up to four columns.
    """
    return _piece(_dots, height)


# `transpose(out, source, rows, columns)` fills a square of `WIDTH`, from at most that much of `source`.
transpose = _piece(_transpose)
copy_vector = _piece(
    lambda emit, out, source, count: emit.store(
        emit.load(emit.at(source, 0), emit.mask(count, INT64(0))), emit.at(out, 0)
    )
)


@intrinsic
def new_panel(_: Any) -> Any:
    """The address of `PANEL_DEPTH` x `PANEL_WIDTH` floats on the calling kernel's stack."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        panel = cgutils.alloca_once(builder, FLOAT, PANEL_DEPTH * PANEL_WIDTH)
        panel.align = 64
        return builder.ptrtoint(panel, INT64)

    return types.int64(), emit
