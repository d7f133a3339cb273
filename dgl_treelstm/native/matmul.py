"""Matrix products for a few rows at a time.

BLAS repacks the weights on every call, which costs more than the product itself on the upper levels of
a tree. These kernels read the weights where they lie and keep a tile of the result in registers.
Matrices are float32 and row-major, and the hidden size is at least `MIN_SIZE`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .jit import inner_kernel
from .simd import FLOAT, INT64, lanes_below, shuffle, splat

MIN_SIZE = _WIDTH = 8
_VECTOR = ir.VectorType(FLOAT, _WIDTH)


class _Tile:
    """Emits a grid of running sums. A tile's arguments are three (array, offset) pairs, then sizes."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, args: Any, rows: int, columns: int
    ) -> None:
        self.builder = builder
        self.left, self.right, self.out = (
            builder.gep(
                context.make_array(signature.args[at])(context, builder, args[at]).data, [args[at + 1]]
            )
            for at in (0, 2, 4)
        )
        self.sums = [
            [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(columns)] for _ in range(rows)
        ]

    def address(self, matrix: Any, row: Any, stride: Any, column: Any, kind: Any = _VECTOR) -> Any:
        offset = self.builder.add(self.builder.mul(row, stride), column)
        return self.builder.bitcast(self.builder.gep(matrix, [offset]), kind.as_pointer())

    def load(self, *place: Any) -> Any:
        return self.builder.load(self.address(*place), align=4)

    def add(self, row: int, column: int, left: Any, right: Any) -> None:
        builder, total = self.builder, self.sums[row][column]
        product = builder.fmul(left, right, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


def _tile_signature(array: Any, sizes: int) -> Any:
    return types.void(*(array, types.int64) * 3, *(types.int64,) * sizes)


def _dot_tile(rows: int) -> Any:
    """`rows` x 4 dot products of rows of `left` with rows of `right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tile, (size, out_stride) = _Tile(context, builder, signature, args, rows, 4), args[6:]

        def accumulate(at: Any, seen: Any = None) -> None:
            lefts = [tile.load(tile.left, INT64(row), size, at) for row in range(rows)]
            if seen is not None:
                lefts = [builder.select(seen, _VECTOR(None), left) for left in lefts]
            for column in range(4):
                right = tile.load(tile.right, INT64(column), size, at)
                for row in range(rows):
                    tile.add(row, column, lefts[row], right)

        def fold(left: Any, right: Any) -> Any:
            evens, odds = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
            return builder.fadd(shuffle(builder, left, right, evens), shuffle(builder, left, right, odds))

        # The last vector ends with the row, and skips the lanes that the one before it covered.
        last = builder.sub(size, INT64(_WIDTH))
        with cgutils.for_range_slice(builder, INT64(0), last, INT64(_WIDTH)) as (at, _):
            accumulate(at)
        accumulate(last, lanes_below(builder, builder.and_(builder.neg(size), INT64(_WIDTH - 1)), _WIDTH))
        for row in range(rows):
            sums = [builder.load(total) for total in tile.sums[row]]
            halves = fold(fold(*sums[:2]), fold(*sums[2:]))
            result = builder.fadd(*(shuffle(builder, halves, halves, range(at, at + 4)) for at in (0, 4)))
            builder.store(
                result, tile.address(tile.out, INT64(row), out_stride, INT64(0), result.type), align=4
            )

    @intrinsic
    def dot_tile(
        _: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, at: Any, size: Any, stride: Any
    ) -> Any:
        return _tile_signature(a, 2), emit

    return dot_tile


def _mix_tile(rows: int, vectors: int) -> Any:
    """`rows` x `vectors` vectors, from `column` on, of the rows of `right` weighted by `left`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tile, (size, depth, first) = _Tile(context, builder, signature, args, rows, vectors), args[6:]
        # A vector that would pass the end of the row moves back, and writes the same values again.
        last = builder.sub(size, INT64(_WIDTH))
        columns = [builder.add(first, INT64(_WIDTH * number)) for number in range(vectors)]
        columns = [builder.select(builder.icmp_signed("<", at, last), at, last) for at in columns]
        with cgutils.for_range(builder, depth) as loop:
            rights = [tile.load(tile.right, loop.index, size, column) for column in columns]
            for row in range(rows):
                left = splat(builder, tile.load(tile.left, INT64(row), depth, loop.index, FLOAT), _WIDTH)
                for number, right in enumerate(rights):
                    tile.add(row, number, left, right)
        for row in range(rows):
            for total, column in zip(tile.sums[row], columns, strict=True):
                builder.store(builder.load(total), tile.address(tile.out, INT64(row), size, column), align=4)

    @intrinsic
    def mix_tile(
        _: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, at: Any, size: Any, depth: Any, column: Any
    ) -> Any:
        return _tile_signature(a, 3), emit

    return mix_tile


# Each shape fills the 16 registers of AVX2 as far as its rows allow.
_dot_1, _dot_2, _dot_3 = _dot_tile(1), _dot_tile(2), _dot_tile(3)
_mix_1, _mix_2, _mix_6 = _mix_tile(1, 4), _mix_tile(2, 4), _mix_tile(6, 2)


@inner_kernel
def times_transposed(
    narrow: np.ndarray, narrow_row: int, weights: np.ndarray, weight_row: int, wide: np.ndarray,
    wide_row: int, rows: int, blocks: int,
) -> None:  # fmt: skip
    """`wide = narrow @ weights.T` for `rows` rows and `blocks` square blocks of weights.

    All three arrays are one block wide, so a row of the result takes `blocks` rows of `wide`.
    """
    size = narrow.shape[1]
    width = blocks * size
    for wanted in range(0, width, 4):
        column = min(wanted, width - 4)
        right = (weight_row + column) * size
        for row in range(0, rows, 3):
            left, out = (narrow_row + row) * size, wide_row * size + row * width + column
            if rows - row >= 3:
                _dot_3(narrow, left, weights, right, wide, out, size, width)
            elif rows - row == 2:
                _dot_2(narrow, left, weights, right, wide, out, size, width)
            else:
                _dot_1(narrow, left, weights, right, wide, out, size, width)


@inner_kernel
def times(
    narrow: np.ndarray, narrow_row: int, weights: np.ndarray, weight_row: int, wide: np.ndarray,
    wide_row: int, rows: int, blocks: int,
) -> None:  # fmt: skip
    """`narrow = wide @ weights`, with the arguments of `times_transposed`."""
    size = narrow.shape[1]
    width, right, bulk = blocks * size, weight_row * size, rows - rows % 6
    for column in range(0, size, 2 * _WIDTH):
        for row in range(0, bulk, 6):
            left, out = wide_row * size + row * width, (narrow_row + row) * size
            _mix_6(wide, left, weights, right, narrow, out, size, width, column)
    for column in range(0, size, 4 * _WIDTH):
        for row in range(bulk, rows, 2):
            left, out = wide_row * size + row * width, (narrow_row + row) * size
            if rows - row >= 2:
                _mix_2(wide, left, weights, right, narrow, out, size, width, column)
            else:
                _mix_1(wide, left, weights, right, narrow, out, size, width, column)
