"""Matrix products in float32.

BLAS repacks the weights on every call, which costs more than the product itself on the upper levels of
a tree, and torch's leaves half of each vector unused on AMD processors.
"""

from functools import cache

import numpy as np

from .addresses import call_in_parts
from .blas import sgemm
from .jit import address_of, inlined, inner_kernel, merged
from .simd import LANES, load, store
from .threads import pool_address, thread_count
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
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.address, matrix.column_step, matrix.row_step)


@inlined
def corner(matrix: Matrix, row: int, column: int) -> Matrix:
    """What lies below and to the right of an entry. `ZERO` stays itself."""
    offset = 4 * (row * matrix.row_step + column * matrix.column_step)
    return Matrix(matrix.address + offset if matrix.address else 0, matrix.row_step, matrix.column_step)


@inlined
def share(count: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of `parts` even shares of `count` starts and ends, in whole units."""
    if parts == 1:
        return 0, count
    units = (count + unit - 1) // unit
    return min(units * part // parts * unit, count), min(units * (part + 1) // parts * unit, count)


@inner_kernel
def multiply_part(
    blas: int, out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int,
    part: int, parts: int,
) -> None:  # fmt: skip
    """One thread's share of `out = start + left @ right`.

    `right` has contiguous rows or columns, or `pack` made it: then its row step is `PANEL_WIDTH`, and its
    column step is minus the floats in a panel. Unless `blas` is 0, the sgemm there takes large products.
    """
    top, bottom, first, end = 0, rows, 0, columns
    # With few rows the time goes into reading `right`, so each thread keeps to its own part of that.
    if rows >= 8 * _TILE_ROWS * parts or columns < WIDTH * parts or right.column_step < 0:
        top, bottom = share(rows, _TILE_ROWS, part, parts)
    else:
        first, end = share(columns, WIDTH, part, parts)
    out, start, left = corner(out, top, first), corner(start, top, first), corner(left, top, 0)
    right, rows, columns = corner(right, 0, first), bottom - top, end - first
    if rows < _PACKED_ROWS and right.row_step == 1 and left.column_step == 1 and depth:
        _by_dots(out, start, left, right, rows, columns, depth)
    elif blas and rows >= _PACKED_ROWS and columns and depth:
        if start.address and start.address != out.address:
            for row in range(rows):
                for column in range(0, columns, LANES):
                    value = load((corner(start, row, 0).address, columns), 0, column)
                    store((corner(out, row, 0).address, columns), 0, column, value)
        sgemm(blas, out, start, left, right, rows, columns, depth)
    else:
        _by_panels(out, start, left, right, rows, columns, depth)


@merged
def _by_dots(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int
) -> None:
    for column in range(0, columns, 4):
        others = transposed(corner(right, 0, column))
        for row in range(0, rows, 3):
            target, so_far, own = corner(out, row, column), corner(start, row, column), corner(left, row, 0)
            if rows - row >= 3:
                _dots_3(target, so_far, own, others, columns - column, depth)
            elif rows - row == 2:
                _dots_2(target, so_far, own, others, columns - column, depth)
            else:
                _dots_1(target, so_far, own, others, columns - column, depth)


@merged
def _by_panels(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int
) -> None:
    room = Matrix(new_panel(), PANEL_WIDTH, 1)
    layers = max(1, -(-depth // (PANEL_DEPTH if left.column_step == 1 else _STRIDED_DEPTH)))
    panels, slabs = -(-columns // PANEL_WIDTH), -(-rows // _CACHED_ROWS)
    for piece in range(slabs * layers):
        top, bottom = share(rows, _TILE_ROWS, piece // layers, slabs)
        near, far = share(depth, 1, piece % layers, layers)
        for number in range(panels):
            first, end = share(columns, WIDTH, number, panels)
            panel = corner(right, near, first)
            if right.column_step < 0:
                panel = corner(Matrix(right.address, PANEL_WIDTH, 1), near, -number * right.column_step)
            elif rows >= _PACKED_ROWS or right.column_step != 1:
                _copy(room, panel, far - near, end - first)
                panel = room
            for row in range(top, bottom, _TILE_ROWS):
                target, own, height = corner(out, row, first), corner(left, row, near), bottom - row
                so_far = target if near else corner(start, row, first)
                if height > 4:
                    _outer_6(target, so_far, own, panel, height, end - first, far - near)
                elif height > 2:
                    _outer_4(target, so_far, own, panel, height, end - first, far - near)
                else:
                    _outer_2(target, so_far, own, panel, height, end - first, far - near)


@inner_kernel
def _copy(out: Matrix, source: Matrix, rows: int, columns: int) -> None:
    """Fill whole vectors of `out`, and whole squares of them where `source` has contiguous columns."""
    if source.column_step == 1:
        for row in range(rows):
            for column in range(0, columns, WIDTH):
                copy_vector(corner(out, row, column), corner(source, row, column), columns - column)
        return
    for column in range(0, columns, WIDTH):
        for row in range(0, rows, WIDTH):
            turned = transposed(corner(source, row, column))
            transpose(corner(out, row, column), turned, columns - column, rows - row)


@inner_kernel
def pack(address: int, panel_floats: int, right: Matrix, rows: int, columns: int) -> None:
    """Lay `right` out in panels, for `multiply_part`. Each needs room for a multiple of `WIDTH` rows."""
    panels = -(-columns // PANEL_WIDTH)
    for number in range(panels):
        first, end = share(columns, WIDTH, number, panels)
        panel = Matrix(address + 4 * number * panel_floats, PANEL_WIDTH, 1)
        _copy(panel, corner(right, 0, first), rows, end - first)


@cache
def multiply_address() -> int:
    return address_of(multiply_part, 0, ZERO, ZERO, ZERO, ZERO, 0, 0, 0, 0, 0)


@cache
def pack_address() -> int:
    return address_of(pack, 0, 0, ZERO, 0, 0)


def product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out = left @ right` on torch's threads, for contiguous float32 arrays."""
    (rows, depth), columns = left.shape, right.shape[1]
    arrays = out, left, right
    if (len(right), *out.shape) != (depth, rows, columns) or not all(
        array.dtype == np.float32 and array.flags.c_contiguous for array in arrays
    ):
        raise ValueError("a product needs contiguous float32 matrices whose shapes fit")
    if (threads := thread_count()) == 1:
        matrices = [Matrix(array.ctypes.data, array.shape[1], 1) for array in arrays]
        multiply_part(0, matrices[0], ZERO, *matrices[1:], rows, columns, depth, 0, 1)
    else:
        addresses = (array.ctypes.data for array in arrays)
        _product(pool_address(), threads, multiply_address(), *addresses, rows, columns, depth)


@inner_kernel
def _product(
    pool: int,
    threads: int,
    multiply: int,
    out: int,
    left: int,
    right: int,
    rows: int,
    columns: int,
    depth: int,
) -> None:
    # A matrix is passed as its three numbers.
    call_in_parts(
        pool, threads, threads, multiply, 0, out, columns, 1, 0, 0, 1, left, depth, 1, right, columns, 1,
        rows, columns, depth,
    )  # fmt: skip
