"""Grouped matrix products in Triton: one launch covers runs that meet different blocks.

A *tile* is a few rows of one segment or span, and has the same five columns. The grid's first axis
goes over the tiles. The others cover the widest result, and a program past its tile's edge does nothing.
"""

import triton
import triton.language as tl

from .. import schedule
from ..schedule import Schedule
from .buffers import Buffers, Gradients

SEGMENT_ROWS = tl.constexpr(32)
SPAN_ROWS = tl.constexpr(512)  # Longer spans are cut, so that a few blocks still fill the GPU.
COLUMNS = tl.constexpr(64)
_DEPTH = tl.constexpr(32)
_OPERAND, _ROWS, _TERM, _BLOCK, _BLOCKS = map(
    tl.constexpr, (schedule.OPERAND, schedule.ROWS, schedule.TERM, schedule.BLOCK, schedule.BLOCKS)
)


@triton.jit
def _tile(tiles: tl.tensor, number: tl.tensor, size: tl.constexpr) -> tuple:
    """A tile's first operand, its rows, the offsets of its terms and weights, and the terms' width."""
    tile = tiles + number * 5
    term, block, blocks = tl.load(tile + _TERM), tl.load(tile + _BLOCK), tl.load(tile + _BLOCKS)
    return tl.load(tile + _OPERAND), tl.load(tile + _ROWS), term * size, block * size * size, blocks * size


@triton.jit
def _add_product(total: tl.tensor, left: tl.tensor, right: tl.tensor, precision: tl.constexpr) -> tl.tensor:
    if precision == "bfloat16":
        total = tl.dot(left.to(tl.bfloat16), right.to(tl.bfloat16), total)
    elif precision == "float16":
        total = tl.dot(left.to(tl.float16), right.to(tl.float16), total)
    else:
        total = tl.dot(left, right, total, input_precision=precision)
    return total


@triton.jit
def _larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit(do_not_specialize=["first"])
def multiply(
    first: tl.int64, plan: Schedule, buffers: Buffers, size: tl.constexpr, precision: tl.constexpr
) -> None:
    """Sum the operands of the tiles from `first` on, and multiply them by their blocks."""
    operand, count, term, weight, width = _tile(plan.segments, first + tl.program_id(0), size)
    if tl.program_id(1) * COLUMNS < width:
        rows = tl.arange(0, SEGMENT_ROWS)
        columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS).to(tl.int64)[None, :]
        starts = tl.load(plan.read_starts + operand + rows, rows < count, 0)
        reads = tl.load(plan.read_starts + operand + rows + 1, rows < count, 0) - starts
        # `tl.max` works in the interpreter only if that was switched on before anything imported Triton.
        most_reads = tl.reduce(reads, 0, _larger)
        present = rows[:, None] < count
        total = tl.full((SEGMENT_ROWS, COLUMNS), 0.0, tl.float32)
        for done in range(0, size, _DEPTH):
            inner = done + tl.arange(0, _DEPTH)
            inside = inner[None, :] < size
            summed = tl.full((SEGMENT_ROWS, _DEPTH), 0.0, tl.float32)
            for read in range(most_reads):
                sources = tl.load(plan.reads + starts + read, reads > read, 0)[:, None]
                summed += tl.load(
                    buffers.h + sources * size + inner[None, :], inside & (reads[:, None] > read), 0.0
                )
            if tl.program_id(1) == 0:  # The weights' gradient needs the operands.
                kept = buffers.operands + (operand + rows[:, None]) * size + inner[None, :]
                tl.store(kept, summed, present & inside)
            weights = buffers.weights + weight + columns * size + inner[:, None]
            right = tl.load(weights, (inner[:, None] < size) & (columns < width), 0.0)
            total = _add_product(total, summed, right, precision)
        tl.store(buffers.terms + term + rows[:, None] * width + columns, total, present & (columns < width))


@triton.jit(do_not_specialize=["first"])
def multiply_backward(
    first: tl.int64, plan: Schedule, buffers: Buffers, grads: Gradients, size: tl.constexpr,
    precision: tl.constexpr,
) -> None:  # fmt: skip
    """Fill the operands' gradients for the tiles from `first` on."""
    operand, count, term, weight, width = _tile(plan.segments, first + tl.program_id(0), size)
    rows = tl.arange(0, SEGMENT_ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.full((SEGMENT_ROWS, COLUMNS), 0.0, tl.float32)
    for done in range(0, width, _DEPTH):
        inner = done + tl.arange(0, _DEPTH).to(tl.int64)
        d_terms = grads.terms + term + rows * width + inner[None, :]
        weights = buffers.weights + weight + inner[:, None] * size + columns
        left = tl.load(d_terms, (rows < count) & (inner[None, :] < width), 0.0)
        right = tl.load(weights, (inner[:, None] < width) & (columns < size), 0.0)
        total = _add_product(total, left, right, precision)
    tl.store(grads.operands + (operand + rows) * size + columns, total, (rows < count) & (columns < size))


@triton.jit(do_not_specialize=["first"])
def add_block_gradients(
    first: tl.int64, tiles: tl.tensor, operands: tl.tensor, d_terms: tl.tensor, out: tl.tensor,
    size: tl.constexpr, precision: tl.constexpr,
) -> None:  # fmt: skip
    """Add the shares of the tiles from `first` on to `out`, where several may meet in one block."""
    operand, count, term, weight, width = _tile(tiles, first + tl.program_id(0), size)
    if tl.program_id(1) * COLUMNS < width:
        rows = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS).to(tl.int64)[:, None]
        columns = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
        total = tl.full((COLUMNS, COLUMNS), 0.0, tl.float32)
        for done in range(0, count, _DEPTH):
            inner = done + tl.arange(0, _DEPTH)
            transposed = d_terms + term + inner[None, :] * width + rows
            factors = operands + (operand + inner[:, None]) * size + columns
            left = tl.load(transposed, (rows < width) & (inner[None, :] < count), 0.0)
            right = tl.load(factors, (inner[:, None] < count) & (columns < size), 0.0)
            total = _add_product(total, left, right, precision)
        tl.atomic_add(
            out + weight + rows * size + columns, total, (rows < width) & (columns < size), sem="relaxed"
        )
