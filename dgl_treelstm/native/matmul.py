"""Matrix products in float32.

BLAS repacks the weights on every call, which costs more than the product itself on the upper levels of
a tree, and torch's leaves half of each vector unused on AMD processors.
"""

import numpy as np

from .jit import inlined, inner_kernel
from .tiles import (
    PANEL_DEPTH,
    PANEL_WIDTH,
    WIDTH,
    Matrix,
    copy_vector,
    dot_tile,
    new_panel,
    outer_tile,
    transpose,
)

ZERO = Matrix(0, 0, 1)
# Below this much work, waking the threads costs more than they save.
THREADED_MULTIPLY_ADDS = 1_500_000
_TILE_ROWS = 6
# From this many rows on, a copy of the right matrix in the order of reading earns back its cost.
_PACKED_ROWS = 16
# As many rows as stay in cache while the panels pass by.
_CACHED_ROWS = 384
# A transposed left matrix takes a cache line for each step of depth, so its panels are shallower.
_STRIDED_DEPTH = 128

_dots_1, _dots_2, _dots_3 = map(dot_tile, (1, 2, 3))
_outer_2, _outer_4, _outer_6 = map(outer_tile, (2, 4, 6))


@inlined
def matrix_at(array: np.ndarray, row: int, row_step: int) -> Matrix:
    """The floats of a contiguous array from `row` on, read as rows of `row_step`."""
    return Matrix(np.int64(array.ctypes.data) + 4 * row * array.shape[1], row_step, 1)


@inlined
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.address, matrix.column_step, matrix.row_step)


@inlined
def _from(matrix: Matrix, row: int, column: int) -> Matrix:
    offset = 4 * (row * matrix.row_step + column * matrix.column_step)
    return Matrix(matrix.address + offset if matrix.address else 0, matrix.row_step, matrix.column_step)


@inlined
def share(count: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of `parts` even shares of `count` starts and ends, in whole units."""
    units = (count + unit - 1) // unit
    return min(units * part // parts * unit, count), min(units * (part + 1) // parts * unit, count)


@inner_kernel
def multiply_part(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int, part: int,
    parts: int,
) -> None:  # fmt: skip
    """One thread's share of `out = start + left @ right`. `right` has contiguous rows or columns."""
    top, bottom, first, end = 0, rows, 0, columns
    # With few rows the time goes into reading `right`, so each thread keeps to its own part of that.
    if rows >= 8 * _TILE_ROWS * parts or columns < WIDTH * parts:
        top, bottom = share(rows, _TILE_ROWS, part, parts)
    else:
        first, end = share(columns, WIDTH, part, parts)
    right = _from(right, 0, first)
    for row in range(top, bottom, _CACHED_ROWS):
        piece = _from(out, row, first), _from(start, row, first), _from(left, row, 0), right
        height = min(bottom - row, _CACHED_ROWS)
        if height < _PACKED_ROWS and right.row_step == left.column_step == 1 and depth:
            _by_dots(*piece, height, end - first, depth)
        else:
            _by_panels(*piece, height, end - first, depth)


@inlined
def _by_dots(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int
) -> None:
    for column in range(0, columns, 4):
        others = transposed(_from(right, 0, column))
        for row in range(0, rows, 3):
            tile = _from(out, row, column), _from(start, row, column), _from(left, row, 0), others
            if rows - row >= 3:
                _dots_3(*tile, columns - column, depth)
            elif rows - row == 2:
                _dots_2(*tile, columns - column, depth)
            else:
                _dots_1(*tile, columns - column, depth)


@inlined
def _by_panels(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int
) -> None:
    panel = Matrix(new_panel(), PANEL_WIDTH, 1)
    layers = max(1, -(-depth // (PANEL_DEPTH if left.column_step == 1 else _STRIDED_DEPTH)))
    panels = -(-columns // PANEL_WIDTH)
    for layer in range(layers):
        near, far = share(depth, 1, layer, layers)
        for number in range(panels):
            first, end = share(columns, WIDTH, number, panels)
            source = _from(right, near, first)
            if rows >= _PACKED_ROWS or source.column_step != 1:
                _pack(panel, source, far - near, end - first)
                source = panel
            for row in range(0, rows, _TILE_ROWS):
                target = _from(out, row, first)
                so_far = target if layer else _from(start, row, first)
                tile = target, so_far, _from(left, row, near), source, rows - row, end - first, far - near
                if rows - row > 4:
                    _outer_6(*tile)
                elif rows - row > 2:
                    _outer_4(*tile)
                else:
                    _outer_2(*tile)


@inlined
def _pack(panel: Matrix, source: Matrix, rows: int, columns: int) -> None:
    if source.column_step == 1:
        for row in range(rows):
            for column in range(0, columns, WIDTH):
                copy_vector(_from(panel, row, column), _from(source, row, column), columns - column)
        return
    for column in range(0, columns, WIDTH):
        for row in range(0, rows, WIDTH):
            turned = transposed(_from(source, row, column))
            transpose(_from(panel, row, column), turned, columns - column, rows - row)
