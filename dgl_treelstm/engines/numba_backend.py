"""The fused engine's back end for float32 on the CPU."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ..gates import numba_gates
from ..gates.schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM, Buffers, Gradients, Schedule
from ..native.jit import fixed_types, inner_kernel, parallel_kernel
from ..native.matmul import MIN_SIZE, times, times_transposed
from ..native.simd import LANES, load, store, zeros
from ..native.threads import team_size
from .backend import Backend, run_of
from .layout import Layout

# From this many rows on, BLAS earns back the time that it takes to pack the weights, and may have wider
# instructions than ours.
_BLAS_ROWS = 192
# Below these amounts of work, waking the threads costs more than they save.
_THREADED_MULTIPLY_ADDS = 400_000
_THREADED_STATES = 2_500

# What `_run` is asked to do.
_MULTIPLY, _GATES, _GATES_BACKWARD, _GATES_BACKWARD_IN_PLACE, _MULTIPLY_BACKWARD = range(5)


class NumbaBackend(Backend):
    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(layout, weights, autocast)
        self.overwrites_terms = layout.exclusive
        self.plan = layout.schedule
        self.threads = team_size()
        self.blas_rows = _BLAS_ROWS if self.size >= MIN_SIZE else 0
        self.blas_segments: dict[int, list[list[int]]] = {}
        for segment in np.flatnonzero(self.plan.segments[:, ROWS] >= self.blas_rows):
            level = int(self.plan.segment_starts.searchsorted(segment, side="right")) - 1
            self.blas_segments.setdefault(level, []).append(self.plan.segments[segment].tolist())

    def empty(self, rows: int, columns: int | None = None) -> Tensor:
        # numpy asks for huge pages, so a large fresh buffer costs a tenth of torch's page faults.
        return torch.from_numpy(np.empty((rows, columns or self.size), np.float32))

    def bind(self, tensors: Buffers | Gradients) -> Buffers | Gradients:
        return type(tensors)(*(tensor.detach().contiguous().numpy() for tensor in tensors))

    def multiply(self, level: int, buffers: Buffers) -> None:
        self._run(_MULTIPLY, level, buffers, _NO_GRADIENTS)
        for segment in self.blas_segments.get(level, ()):
            run = run_of(segment, buffers.operands, buffers.terms, buffers.weights)
            operands, terms, weights = map(torch.from_numpy, run)
            torch.mm(operands, weights.T, out=terms)

    def gates(self, level: int, buffers: Buffers) -> None:
        self._run(_GATES, level, buffers, _NO_GRADIENTS)

    def gates_backward(self, level: int, buffers: Buffers, grads: Gradients) -> None:
        self._run(
            _GATES_BACKWARD_IN_PLACE if self.overwrites_terms else _GATES_BACKWARD, level, buffers, grads
        )

    def multiply_backward(self, level: int, buffers: Buffers, grads: Gradients) -> None:
        self._run(_MULTIPLY_BACKWARD, level, buffers, grads)
        for segment in self.blas_segments.get(level, ()):
            run = run_of(segment, grads.operands, grads.terms, buffers.weights)
            operands, terms, weights = map(torch.from_numpy, run)
            torch.mm(terms, weights, out=operands)

    def _run(self, job: int, level: int, buffers: Buffers, grads: Gradients) -> None:
        if not _run_if_small(job, level, self.plan, buffers, grads, self.blas_rows, self.threads):
            _run_on_threads(job, level, self.plan, buffers, grads, self.blas_rows, self.threads)


_NO_GRADIENTS = Gradients(*[np.empty((0, 0), np.float32)] * 4)


@fixed_types
@inner_kernel
def _run_if_small(
    job: int, level: int, plan: Schedule, buffers: Buffers, grads: Gradients, blas_rows: int, parts: int
) -> bool:
    """Do the job on this thread, unless it is worth sharing."""
    size = buffers.c.shape[1]
    if parts > 1 and job in (_MULTIPLY, _MULTIPLY_BACKWARD):
        blocks = 0
        for segment in range(plan.segment_starts[level], plan.segment_starts[level + 1]):
            blocks += plan.segments[segment, ROWS] * plan.segments[segment, BLOCKS]
        if blocks * size * size >= _THREADED_MULTIPLY_ADDS:
            return False
    elif parts > 1 and (plan.level_starts[level + 1] - plan.level_starts[level]) * size >= _THREADED_STATES:
        return False
    _run_part(job, level, plan, buffers, grads, blas_rows, np.int64(0), np.int64(1))
    return True


@fixed_types
@parallel_kernel
def _run_on_threads(
    job: int, level: int, plan: Schedule, buffers: Buffers, grads: Gradients, blas_rows: int, parts: int
) -> None:
    for part in prange(parts):
        _run_part(job, level, plan, buffers, grads, blas_rows, np.int64(part), parts)


@inner_kernel
def _run_part(
    job: int, level: int, plan: Schedule, buffers: Buffers, grads: Gradients, blas_rows: int, part: int,
    parts: int,
) -> None:  # fmt: skip
    size = buffers.c.shape[1]
    if job in (_MULTIPLY, _MULTIPLY_BACKWARD):
        for segment in range(plan.segment_starts[level], plan.segment_starts[level + 1]):
            run = plan.segments[segment]
            # The shares rotate, so that many segments of one row spread over the threads.
            first, end = _share(np.int64(0), run[ROWS], (part + segment) % parts, parts)
            operand, term = run[OPERAND] + first, run[TERM] + first * run[BLOCKS]
            if job == _MULTIPLY:
                _sum_operands(plan, buffers, operand, operand + end - first)
            if first == end or run[ROWS] >= blas_rows:
                continue
            weights, row, rows = buffers.weights, run[BLOCK] * size, end - first
            if job == _MULTIPLY:
                times_transposed(
                    buffers.operands, operand, weights, row, buffers.terms, term, rows, run[BLOCKS]
                )
            else:
                times(grads.operands, operand, weights, row, grads.terms, term, rows, run[BLOCKS])
        return
    level_first, level_end, zero = plan.level_starts[level], plan.level_starts[level + 1], np.int64(0)
    first, end = _share(level_first, level_end, part, parts)
    if job == _GATES:
        numba_gates.forward(plan, buffers, first, end)
    elif job == _GATES_BACKWARD_IN_PLACE:
        numba_gates.backward(plan, buffers, grads, first, end, zero, size, np.bool_(True))
    else:
        # Steps add to the same gradients here, so the threads split the columns. Each starts at another
        # step, or they would fight over the cache lines where their columns meet.
        left, right = _share(zero, (size + LANES - 1) // LANES, part, parts)
        for start, stop in (first, level_end), (level_first, first):
            numba_gates.backward(
                plan, buffers, grads, start, stop, left * LANES, right * LANES, np.bool_(False)
            )


@inner_kernel
def _share(first: int, end: int, part: int, parts: int) -> tuple[int, int]:
    return first + (end - first) * part // parts, first + (end - first) * (part + 1) // parts


@inner_kernel
def _sum_operands(plan: Schedule, buffers: Buffers, first: int, end: int) -> None:
    for operand in range(first, end):
        for column in range(0, buffers.h.shape[1], LANES):
            total = zeros()
            for read in range(plan.read_starts[operand], plan.read_starts[operand + 1]):
                total += load(buffers.h, plan.reads[read], column)
            store(buffers.operands, operand, column, total)
