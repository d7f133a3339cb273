"""The fused engine's back end for float32 on the CPU."""

from functools import cache

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ...native.boxes import Box, boxer
from ...native.jit import fixed_types, inlined, inner_kernel, kernel, parallel_kernel
from ...native.matmul import THREADED_MULTIPLY_ADDS, ZERO, matrix_at, multiply_part, share, transposed
from ...native.simd import LANES, load, store, zeros
from ...native.threads import thread_count
from ..backend import Backend
from ..layout import Layout
from ..schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM, Buffers, Gradients, Schedule
from . import batch as numba_batch
from . import gates as numba_gates
from .batch import NOTHING, Projection

# Below this many numbers in a level's states, waking the threads costs more than they save.
_THREADED_STATES = 5_000
# Fewer rows than this take as long, since the time goes into reading the weights.
_FREE_ROWS = 4

# The phases of a level: three forward, two backward.
_SUM, _MULTIPLY, _GATES, _GATES_BACKWARD, _MULTIPLY_BACKWARD = range(5)
_BOX = {kind: boxer() for kind in (Schedule, Buffers, Gradients)}


class NumbaBackend(Backend):
    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(layout, weights, autocast)
        self.overwrites_terms = layout.exclusive
        self.plan = _BOX[Schedule](layout.schedule)
        self.threads = thread_count()

    def empty(self, rows: int, columns: int | None = None) -> Tensor:
        # numpy asks for huge pages, so a large fresh buffer costs a tenth of torch's page faults.
        return torch.from_numpy(np.empty((rows, columns or self.size), np.float32))

    def bind(self, tensors: Buffers | Gradients) -> Box:
        kind = type(tensors)
        return _BOX[kind](kind._make(map(_array, tensors)))

    def project(self, terms: Tensor, feat: Tensor, weight: Tensor, biases: Tensor) -> None:
        numba_batch.project(self._projection(terms, feat, weight, biases), False, self.threads)

    def project_backward(
        self, d_terms: Tensor, feat: Tensor, weight: Tensor, d_feat: Tensor | None, d_weight: Tensor | None,
        d_biases: Tensor,
    ) -> None:  # fmt: skip
        numba_batch.project(
            self._projection(d_terms, feat, weight, d_biases, d_feat, d_weight), True, self.threads
        )

    def block_gradients(self, out: Tensor, sparse: bool, operands: Tensor, d_terms: Tensor) -> None:
        numba_batch.block_gradients(
            _array(out), self.spans(sparse), _array(operands), _array(d_terms), self.threads
        )

    def _projection(self, *tensors: Tensor | None) -> Projection:
        terms, feat, weight, biases, *results = map(_array, tensors)
        if weight.shape != (4 * self.size, feat.shape[1]) or biases.shape[1] != 4 * self.size:
            raise ValueError(
                f"the layer's weights were replaced, and their shapes no longer fit: {weight.shape}"
            )
        rows = self.layout.forget_rows
        gathered = np.empty((len(rows), feat.shape[1]), np.float32)
        return Projection(terms, feat, weight, biases.reshape(-1, self.size), rows, gathered, *results)

    def forward(self, buffers: Box, level: int) -> None:
        if not _run_if_small(_SUM, level, self.plan, buffers, _no_gradients(), self.threads):
            _run_on_threads(_SUM, level, self.plan, buffers, _no_gradients(), self.threads)

    def backward(self, buffers: Box, grads: Box, level: int) -> None:
        if not _run_if_small(_GATES_BACKWARD, level, self.plan, buffers, grads, self.threads):
            _run_on_threads(_GATES_BACKWARD, level, self.plan, buffers, grads, self.threads)


class NumbaLevelsBackend(NumbaBackend):
    """For processors that our products are not tuned for: the large ones go to BLAS."""

    project, project_backward = Backend.project, Backend.project_backward
    block_gradients = Backend.block_gradients


def _array(tensor: Tensor | None) -> np.ndarray:
    return NOTHING if tensor is None else tensor.contiguous().numpy(force=True)


@cache
def _no_gradients() -> Box:
    return _BOX[Gradients](Gradients(*[NOTHING] * 4))


@inner_kernel
def _is_large(phase: int, level: int, plan: Schedule, size: int) -> bool:
    """Whether the phase is worth sharing among threads."""
    if phase in (_GATES, _GATES_BACKWARD):
        return (plan.level_starts[level + 1] - plan.level_starts[level]) * size >= _THREADED_STATES
    rows = blocks = 0
    for segment in range(plan.segment_starts[level], plan.segment_starts[level + 1]):
        rows += plan.segments[segment, ROWS]
        blocks += max(plan.segments[segment, ROWS], _FREE_ROWS) * plan.segments[segment, BLOCKS]
    return (
        rows * size >= 2 * _THREADED_STATES if phase == _SUM else blocks * size**2 >= THREADED_MULTIPLY_ADDS
    )


@inlined
def _phases(first: int) -> range:
    return range(first, _GATES_BACKWARD if first == _SUM else _MULTIPLY_BACKWARD + 1)


@fixed_types
@kernel
def _run_if_small(first: int, level: int, schedule: Box, buffers: Box, grads: Box, parts: int) -> bool:
    """Run a level on this thread, unless some phase is worth sharing. Forks must not load threaded code."""
    plan, values, gradients = schedule.value, buffers.value, grads.value
    for phase in _phases(first):
        if parts > 1 and _is_large(phase, level, plan, values.c.shape[1]):
            return False
    for phase in _phases(first):
        _run_part(phase, level, plan, values, gradients, np.int64(0), np.int64(1))
    return True


@fixed_types
@kernel
def _run_on_threads(first: int, level: int, schedule: Box, buffers: Box, grads: Box, parts: int) -> None:
    plan, values, gradients = schedule.value, buffers.value, grads.value
    for phase in _phases(first):
        if _is_large(phase, level, plan, values.c.shape[1]):
            _run_parts(phase, level, plan, values, gradients, parts)
        else:
            _run_part(phase, level, plan, values, gradients, np.int64(0), np.int64(1))


@parallel_kernel
def _run_parts(
    phase: int, level: int, plan: Schedule, buffers: Buffers, grads: Gradients, parts: int
) -> None:
    for part in prange(parts):
        _run_part(phase, level, plan, buffers, grads, np.int64(part), parts)


@inner_kernel
def _run_part(
    phase: int, level: int, plan: Schedule, buffers: Buffers, grads: Gradients, part: int, parts: int
) -> None:
    size = buffers.c.shape[1]
    if phase in (_SUM, _MULTIPLY, _MULTIPLY_BACKWARD):
        for segment in range(plan.segment_starts[level], plan.segment_starts[level + 1]):
            run = plan.segments[segment]
            rows, width = run[ROWS], run[BLOCKS] * size
            weights = matrix_at(buffers.weights, run[BLOCK] * size, size)
            if phase == _SUM:
                first, end = share(rows, 1, part, parts)
                _sum_operands(plan, buffers, run[OPERAND] + first, run[OPERAND] + end)
            elif phase == _MULTIPLY:
                left, out = (
                    matrix_at(buffers.operands, run[OPERAND], size),
                    matrix_at(buffers.terms, run[TERM], width),
                )
                multiply_part(out, ZERO, left, transposed(weights), rows, width, size, part, parts)
            else:
                out, left = (
                    matrix_at(grads.operands, run[OPERAND], size),
                    matrix_at(grads.terms, run[TERM], width),
                )
                multiply_part(out, ZERO, left, weights, rows, size, width, part, parts)
        return
    level_first, level_end = plan.level_starts[level], plan.level_starts[level + 1]
    first, end = share(level_end - level_first, 1, part, parts)
    first, end = level_first + first, level_first + end
    if phase == _GATES:
        numba_gates.forward(plan, buffers, first, end)
    elif grads.terms.ctypes.data == buffers.terms.ctypes.data:
        numba_gates.backward(plan, buffers, grads, first, end, np.int64(0), size, np.bool_(True))
    else:
        # Steps add to the same gradients here, so the threads split the columns. Each starts at another
        # step, or they would fight over the cache lines where their columns meet.
        left_edge, right_edge = share(size, LANES, part, parts)
        for start, stop in (first, level_end), (level_first, first):
            numba_gates.backward(plan, buffers, grads, start, stop, left_edge, right_edge, np.bool_(False))


@inner_kernel
def _sum_operands(plan: Schedule, buffers: Buffers, first: int, end: int) -> None:
    for operand in range(first, end):
        for column in range(0, buffers.h.shape[1], LANES):
            total = zeros()
            for read in range(plan.read_starts[operand], plan.read_starts[operand + 1]):
                total += load(buffers.h, plan.reads[read], column)
            store(buffers.operands, operand, column, total)
