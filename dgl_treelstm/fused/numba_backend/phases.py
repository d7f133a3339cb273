"""One thread's part of each phase of the two passes, on one group of trees."""

from typing import Any

from ...native.addresses import call, integers_at, record_at, tables_at
from ...native.jit import inlined, inner_kernel, merged
from ...native.matmul import ZERO, share, transposed
from ...native.simd import LANES, load, store, zeros
from ...native.tiles import PANEL_WIDTH, Matrix
from ..layout import SIZES_AT, Sizes, Tables
from ..schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM
from . import gates
from .gates import deposit
from .work import (
    CLEAR,
    GATES,
    GATES_BACKWARD,
    MULTIPLY,
    MULTIPLY_BACKWARD,
    PROJECT,
    SUM,
    WEIGHTS_BACKWARD,
    Work,
    matrix_at,
    panel_floats_in_kernel,
)

# Packed blocks can be shared out only by rows, so each part needs this many.
_PACKED_ROWS_PER_PART = 12


@inner_kernel
def forward(address: int, phase: int, level: int, part: int, parts: int) -> None:
    """`address` is that of a `Work`."""
    work = record_at(Work, address)
    tables, sizes = tables_at(Tables, work.layout), record_at(Sizes, work.layout + 8 * SIZES_AT)
    size = work.size
    if phase == PROJECT:
        _project(work, tables, sizes, part, parts)
        first, end = share(work.block_count if work.pack else 0, 1, part, parts)
        for block in range(first, end):
            turned = Matrix(work.blocks + 4 * block * size * size, 1, size)
            call(work.pack, _packed_block(work, block), panel_floats_in_kernel(size), turned, size, size)
    elif phase == SUM:
        for run in range(5 * tables.segment_starts[level], 5 * tables.segment_starts[level + 1], 5):
            first, end = share(tables.segments[run + ROWS], 1, part, parts)
            for operand in range(
                tables.segments[run + OPERAND] + first, tables.segments[run + OPERAND] + end
            ):
                _sum_rows(
                    work.operands, operand, work.h, tables.reads, tables.read_starts, operand, size, True
                )
    elif phase == MULTIPLY:
        _multiply(work, tables, level, part, parts)
    elif phase == GATES:
        first, end = share(tables.level_starts[level + 1] - tables.level_starts[level], 1, part, parts)
        first, end = tables.level_starts[level] + first, tables.level_starts[level] + end
        gates.forward(work, tables, sizes.nodes, first, end)
    else:
        first, end = share(sizes.nodes * size, LANES, part, parts)
        if work.out_h != work.h:
            _copy(work.out_h, work.h, first, end, True)
        if work.out_c:
            _copy(work.out_c, work.c, first, end, True)


@merged
def _project(work: Work, tables: Any, sizes: Sizes, part: int, parts: int) -> None:
    """Fill the terms of `W x + b`, and the given states."""
    size, width, rows = work.size, work.input_size, sizes.feature_rows
    out, bias = Matrix(work.terms, 3 * size, 1), Matrix(work.bias, 0, 1)
    left, right = Matrix(work.feat, width, 1), Matrix(work.weight, 1, width)
    call(work.multiply, work.blas, out, bias, left, right, rows, 3 * size, width, part, parts)
    first, end = share(sizes.bias_term - 3 * rows, 1, part, parts)
    _gather(work.gathered, work.feat, tables.forget_rows, first, end, width)
    out, bias = matrix_at(work.terms, size, 3 * rows + first, size), matrix_at(work.bias, size, 3, 0)
    left, right = (
        matrix_at(work.gathered, width, first, width),
        matrix_at(work.weight, width, 3 * size, width),
    )
    call(work.multiply, work.blas, out, bias, left, transposed(right), end - first, size, width, 0, 1)
    if part == 0:
        for term in range(sizes.bias_term, sizes.product_term, 4):
            alone = work.bias if term == sizes.bias_term else work.second_bias
            _copy(work.terms + 4 * size * term, alone, 0, 4 * size, True)
        given = sizes.given * size
        _copy(work.h + 4 * size * sizes.steps, work.start, 0, given, True)
        _copy(work.c + 4 * size * sizes.steps, work.start + 4 * given, 0, given, True)


@merged
def _multiply(work: Work, tables: Any, level: int, part: int, parts: int) -> None:
    size, panel = work.size, panel_floats_in_kernel(work.size)
    for run in range(5 * tables.segment_starts[level], 5 * tables.segment_starts[level + 1], 5):
        rows, term = tables.segments[run + ROWS], tables.segments[run + TERM]
        first, count = tables.segments[run + BLOCK], tables.segments[run + BLOCKS]
        left = matrix_at(work.operands, size, tables.segments[run + OPERAND], size)
        if work.packed and rows >= _PACKED_ROWS_PER_PART * (parts - 1):
            for block in range(count):
                out = matrix_at(work.terms, size, term + block, count * size)
                right = Matrix(_packed_block(work, first + block), PANEL_WIDTH, -panel)
                call(work.multiply, 0, out, ZERO, left, right, rows, size, size, part, parts)
        else:
            out = matrix_at(work.terms, size, term, count * size)
            right = Matrix(work.blocks + 4 * first * size * size, 1, size)
            call(work.multiply, work.blas, out, ZERO, left, right, rows, count * size, size, part, parts)


@inner_kernel
def backward(address: int, phase: int, level: int, part: int, parts: int) -> None:
    """`address` is that of a `Work`."""
    work = record_at(Work, address)
    tables, sizes = tables_at(Tables, work.layout), record_at(Sizes, work.layout + 8 * SIZES_AT)
    size = work.size
    if phase == CLEAR:
        _clear(work.d_biases, work.uncleared, part, parts)
        _clear(work.d_terms, 0 if sizes.exclusive else sizes.terms * size, part, parts)
        outside = sizes.nodes * size if work.d_out_c else 0
        first, end = share(outside, LANES, part, parts)
        _copy(work.d_c, work.d_out_c, first, end, True)
        _clear(work.d_c + 4 * outside, (sizes.steps + sizes.given) * size - outside, part, parts)
        first, end = share(work.block_count * size if work.pack else 0, 1, part, parts)
        if first < end:
            rows, panel = (
                matrix_at(work.blocks, size, first, size),
                panel_floats_in_kernel(work.block_count * size),
            )
            call(work.pack, work.packed + 4 * first * PANEL_WIDTH, panel, rows, end - first, size)
    elif phase == GATES_BACKWARD:
        count, left, right = tables.level_starts[level + 1] - tables.level_starts[level], 0, size
        first, end = share(count, 1, part, parts)
        if not sizes.exclusive:
            # Steps add to the same gradients here, so the threads split the columns. Each starts at another
            # step, or they would fight over the cache lines where their columns meet.
            end = first + count
            left, right = share(size, LANES, part, parts)
        for turn in range(first, end):
            step = tables.level_starts[level] + (turn if turn < count else turn - count)
            gates.backward(work, tables, sizes.nodes, step, min(step + 1, sizes.steps - 1), left, right)
    elif phase == MULTIPLY_BACKWARD:
        _multiply_backward(work, tables, level, part, parts)
    elif phase == WEIGHTS_BACKWARD:
        _project_backward(work, tables, sizes, part, parts)
        _recurrent_gradients(work, tables, sizes, part, parts)
    else:
        _forget_backward(work, tables, sizes, part, parts)


@merged
def _multiply_backward(work: Work, tables: Any, level: int, part: int, parts: int) -> None:
    size = work.size
    for run in range(5 * tables.segment_starts[level], 5 * tables.segment_starts[level + 1], 5):
        rows, depth = tables.segments[run + ROWS], tables.segments[run + BLOCKS] * size
        out = matrix_at(work.d_operands, size, tables.segments[run + OPERAND], size)
        left = matrix_at(work.d_terms, size, tables.segments[run + TERM], depth)
        right = matrix_at(work.blocks, size, tables.segments[run + BLOCK] * size, size)
        if work.packed and rows >= _PACKED_ROWS_PER_PART * (parts - 1):
            at = work.packed + 4 * tables.segments[run + BLOCK] * size * PANEL_WIDTH
            right = Matrix(at, PANEL_WIDTH, -panel_floats_in_kernel(work.block_count * size))
        call(work.multiply, work.blas, out, ZERO, left, right, rows, size, depth, part, parts)


@merged
def _project_backward(work: Work, tables: Any, sizes: Sizes, part: int, parts: int) -> None:
    """The biases' gradients, and what i, o and r give to those of `W` and the features."""
    size, width, rows = work.size, work.input_size, sizes.feature_rows
    first, end = share(4, 1, part, parts)
    for gate in range(first, end):
        if gate < 3:
            _add_rows(work.d_biases, gate, work.d_terms, gate, 3 * rows, 3, size)
        else:
            _add_rows(work.d_biases, gate, work.d_terms, 3 * rows, sizes.bias_term, 1, size)
        for term in range(sizes.bias_term + gate, sizes.product_term, 4):
            _add_rows(work.d_biases, term - sizes.bias_term, work.d_terms, term, term + 1, 1, size)
    d_gates = Matrix(work.d_terms, 3 * size, 1)
    if work.d_weight:
        out, feat = Matrix(work.d_weight, width, 1), Matrix(work.feat, width, 1)
        so_far = ZERO if work.uncleared else out
        call(
            work.multiply,
            work.blas,
            out,
            so_far,
            transposed(d_gates),
            feat,
            3 * size,
            width,
            rows,
            part,
            parts,
        )
        first, end = share(sizes.bias_term - 3 * rows, 1, part, parts)
        _gather(work.gathered, work.feat, tables.forget_rows, first, end, width)
    if work.d_feat:
        out, weight = Matrix(work.d_feat, width, 1), Matrix(work.weight, width, 1)
        call(work.multiply, work.blas, out, ZERO, d_gates, weight, rows, width, 3 * size, part, parts)


@merged
def _forget_backward(work: Work, tables: Any, sizes: Sizes, part: int, parts: int) -> None:
    """What f gives to the gradients of `W` and the features. The latter's passes through `d_gathered`."""
    size, width, count = work.size, work.input_size, sizes.bias_term - 3 * sizes.feature_rows
    if work.d_weight:
        out = matrix_at(work.d_weight, width, 3 * size, width)
        left = transposed(matrix_at(work.d_terms, size, 3 * sizes.feature_rows, size))
        right = Matrix(work.gathered, width, 1)
        so_far = ZERO if work.uncleared else out
        call(work.multiply, work.blas, out, so_far, left, right, size, width, count, part, parts)
    if work.d_feat:
        first, end = share(count, 1, part, parts)
        out = matrix_at(work.d_gathered, width, first, width)
        left = matrix_at(work.d_terms, size, 3 * sizes.feature_rows + first, size)
        right = matrix_at(work.weight, width, 3 * size, width)
        call(work.multiply, work.blas, out, ZERO, left, right, end - first, width, size, 0, 1)
        for item in range(first, end):
            row = work.d_feat + 4 * width * tables.forget_rows[item]
            _copy(row, work.d_gathered + 4 * width * item, 0, width, False)


@merged
def _recurrent_gradients(work: Work, tables: Any, sizes: Sizes, part: int, parts: int) -> None:
    """The gradients of the blocks and of the given states."""
    size = work.size
    for span in range(0, 5 * sizes.spans if work.d_blocks else 0, 5):
        first, count, rows = (
            tables.spans[span + BLOCK],
            tables.spans[span + BLOCKS],
            tables.spans[span + ROWS],
        )
        slot = integers_at(work.slots)[first] if work.slots else first
        right = matrix_at(work.operands, size, tables.spans[span + OPERAND], size)
        # Spans overlap, so threads go block by block: each then adds only to what it wrote itself.
        height = size if parts > 1 else count * size
        for block in range(count if parts > 1 else 1):
            out = matrix_at(work.d_blocks, size, (slot + block) * size, size)
            left = transposed(matrix_at(work.d_terms, size, tables.spans[span + TERM] + block, count * size))
            call(work.multiply, work.blas, out, out, left, right, height, size, rows, part, parts)
    first, end = share(sizes.given, 1, part, parts)
    for given in range(first, end):
        step = sizes.steps + given
        _sum_rows(work.d_start, given, work.d_operands, tables.uses, tables.use_starts, step, size, False)
        _copy(work.d_start + 4 * size * (sizes.given + given), work.d_c + 4 * size * step, 0, size, False)


@inlined
def _packed_block(work: Work, block: int) -> int:
    return work.packed + 4 * block * panel_floats_in_kernel(work.size) * -(-work.size // PANEL_WIDTH)


@inlined
def _copy(out: int, source: int, first: int, end: int, overwrite: bool) -> None:
    """Copy or add the floats from `first` to `end`."""
    count = end - first
    for column in range(0, count, LANES):
        deposit((out + 4 * first, count), 0, column, load((source + 4 * first, count), 0, column), overwrite)


@inlined
def _clear(out: int, count: int, part: int, parts: int) -> None:
    first, end = share(count, LANES, part, parts)
    for column in range(first, end, LANES):
        store((out, count), 0, column, zeros())


@inlined
def _gather(out: int, source: int, rows: Any, first: int, end: int, width: int) -> None:
    for item in range(first, end):
        _copy(out + 4 * width * item, source + 4 * width * rows[item], 0, width, True)


@inlined
def _sum_rows(
    out: int, row: int, source: int, rows: Any, starts: Any, owner: int, width: int, overwrite: bool
) -> None:
    """Set, or add to, a row of `out` the sum of the rows of `source` that `owner` lists."""
    for column in range(0, width, LANES):
        total = zeros()
        for entry in range(starts[owner], starts[owner + 1]):
            total += load((source, width), rows[entry], column)
        deposit((out, width), row, column, total, overwrite)


@inlined
def _add_rows(out: int, row: int, source: int, first: int, end: int, step: int, width: int) -> None:
    """Add these rows of `source` to a row of `out`, in groups, which keeps the rounding small."""
    for group in range(first, end, 32 * step):
        for column in range(0, width, LANES):
            total = zeros()
            for item in range(group, min(group + 32 * step, end), step):
                total += load((source, width), item, column)
            deposit((out, width), row, column, total, False)
