"""The numba back end's work on a whole batch at once: `W x + b`, its gradients, and those of the blocks.

One call for each spares a small batch some thirty torch operations.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from ...native.jit import fixed_types, inner_kernel, parallel_kernel
from ...native.matmul import THREADED_MULTIPLY_ADDS, ZERO, matrix_at, multiply_part, share, transposed
from ...native.simd import LANES, load, store, zeros
from ..schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM

# The phases: one forward, three backward. Each reads what all threads wrote in the one before.
_FORWARD, _GATES_BACKWARD, _FORGET_WEIGHT_BACKWARD, _FORGET_FEAT_BACKWARD = range(4)
NOTHING = np.empty((0, 0), np.float32)


class Projection(NamedTuple):
    """Contiguous arrays. In the backward pass `terms` are gradients, and an unwanted result is `NOTHING`."""

    terms: np.ndarray
    feat: np.ndarray
    weight: np.ndarray
    biases: np.ndarray  # read in the forward pass, and given its gradient in the backward one
    forget_rows: np.ndarray
    gathered: np.ndarray  # room for those rows of `feat`
    d_feat: np.ndarray = NOTHING
    d_weight: np.ndarray = NOTHING


def project(job: Projection, backward: bool, threads: int) -> None:
    phases = (_GATES_BACKWARD, _FORGET_FEAT_BACKWARD + 1) if backward else (_FORWARD, _GATES_BACKWARD)
    if threads > 1 and len(job.feat) * job.weight.size >= THREADED_MULTIPLY_ADDS:
        _project_on_threads(job, *phases, threads)
    else:
        _project_alone(job, *phases)


def block_gradients(
    out: np.ndarray, spans: np.ndarray, operands: np.ndarray, d_terms: np.ndarray, threads: int
) -> None:
    """Fill the blocks of `out` that the spans meet."""
    if threads > 1 and operands.size * operands.shape[1] >= THREADED_MULTIPLY_ADDS // 2:
        _blocks_on_threads(out, spans, operands, d_terms, threads)
    else:
        _blocks_alone(out, spans, operands, d_terms, 0, 1)


@fixed_types
@inner_kernel
def _project_alone(job: Projection, first: int, end: int) -> None:
    for phase in range(first, end):
        _project_part(job, phase, np.int64(0), np.int64(1))


@fixed_types
@parallel_kernel
def _project_on_threads(job: Projection, first: int, end: int, parts: int) -> None:
    for phase in range(first, end):
        for part in prange(parts):
            _project_part(job, phase, np.int64(part), parts)


@inner_kernel
def _project_part(job: Projection, phase: int, part: int, parts: int) -> None:
    (rows, across), size, count = job.feat.shape, job.terms.shape[1], len(job.forget_rows)
    first, end = share(count, 1, part, parts)
    split, whole = 3 * size, (np.int64(0), np.int64(1))
    gates, feat = matrix_at(job.terms, 0, split), matrix_at(job.feat, 0, across)
    own_forgets, own_gathered = (
        matrix_at(job.terms, 3 * rows + first, size),
        matrix_at(job.gathered, first, across),
    )
    w_ior, w_f = matrix_at(job.weight, 0, across), matrix_at(job.weight, split, across)
    if phase == _FORWARD or (phase == _GATES_BACKWARD and job.d_weight.size):
        for item in range(first, end):
            for column in range(0, across, LANES):
                store(job.gathered, item, column, load(job.feat, job.forget_rows[item], column))
    if phase == _FORWARD:
        b_ior, b_f = matrix_at(job.biases, 0, 0), matrix_at(job.biases, 3, 0)
        multiply_part(gates, b_ior, feat, transposed(w_ior), rows, split, across, part, parts)
        multiply_part(own_forgets, b_f, own_gathered, transposed(w_f), end - first, size, across, *whole)
    elif phase == _GATES_BACKWARD:
        for gate in range(*share(4, 1, part, parts)):
            terms = range(gate, 3 * rows, 3) if gate < 3 else range(3 * rows, 3 * rows + count)
            _sum_rows(job.biases, gate, job.terms, terms.start, terms.stop, terms.step)
        if job.d_weight.size:
            out = matrix_at(job.d_weight, 0, across)
            multiply_part(out, ZERO, transposed(gates), feat, split, across, rows, part, parts)
        if job.d_feat.size:
            multiply_part(
                matrix_at(job.d_feat, 0, across), ZERO, gates, w_ior, rows, across, split, part, parts
            )
    elif phase == _FORGET_WEIGHT_BACKWARD and job.d_weight.size:
        out, forgets = matrix_at(job.d_weight, split, across), matrix_at(job.terms, 3 * rows, size)
        gathered = matrix_at(job.gathered, 0, across)
        multiply_part(out, ZERO, transposed(forgets), gathered, size, across, count, part, parts)
    elif phase == _FORGET_FEAT_BACKWARD and job.d_feat.size:
        multiply_part(own_gathered, ZERO, own_forgets, w_f, end - first, across, size, *whole)
        for item in range(first, end):
            row = job.forget_rows[item]
            for column in range(0, across, LANES):
                store(
                    job.d_feat, row, column, load(job.d_feat, row, column) + load(job.gathered, item, column)
                )


@inner_kernel
def _sum_rows(out: np.ndarray, row: int, source: np.ndarray, first: int, end: int, step: int) -> None:
    """Add these rows of `source` to a row of `out`, in groups, which keeps the rounding small."""
    for group in range(first, end, 32 * step):
        for column in range(0, source.shape[1], LANES):
            total = zeros()
            for item in range(group, min(group + 32 * step, end), step):
                total += load(source, item, column)
            store(out, row, column, load(out, row, column) + total)


@inner_kernel
def _blocks_part(
    out: np.ndarray, spans: np.ndarray, operands: np.ndarray, d_terms: np.ndarray, part: int, parts: int
) -> None:
    size, filled = out.shape[1], -1
    # Of the spans that start at one block, the last covers the others.
    for number in range(len(spans) - 1, -1, -1):
        span = spans[number]
        right = matrix_at(operands, span[OPERAND], size)
        # Block by block, so that a thread adds only to what it wrote itself.
        for block in range(span[BLOCKS]):
            target = matrix_at(out, (span[BLOCK] + block) * size, size)
            left = transposed(matrix_at(d_terms, span[TERM] + block, span[BLOCKS] * size))
            start = target if span[BLOCK] == filled else ZERO
            multiply_part(target, start, left, right, size, size, span[ROWS], part, parts)
        filled = span[BLOCK]


_blocks_alone = fixed_types(_blocks_part)


@fixed_types
@parallel_kernel
def _blocks_on_threads(
    out: np.ndarray, spans: np.ndarray, operands: np.ndarray, d_terms: np.ndarray, parts: int
) -> None:
    for part in prange(parts):
        _blocks_part(out, spans, operands, d_terms, np.int64(part), parts)
