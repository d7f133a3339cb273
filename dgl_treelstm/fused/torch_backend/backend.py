"""The fused engine's back end for any dtype and device."""

import numpy as np
import torch
from torch import Tensor

from ..backend import Backend, run_of
from ..layout import Layout
from ..schedule import Buffers, Gradients
from .gates import remembered, step


class _Lists:
    """One of a schedule's tables of lists, for gathering and scattering a range of owners at a time."""

    def __init__(self, starts: np.ndarray, values: Tensor, owners: Tensor) -> None:
        self.starts, self.values, self.owners = starts, values, owners

    def entries(self, first: int, end: int) -> tuple[Tensor, Tensor]:
        """The values of the owners in this range, and each one's owner counted from `first`."""
        entries = slice(self.starts[first], self.starts[end])
        return self.values[entries], self.owners[entries] - first

    def sums(self, matrix: Tensor, first: int, end: int) -> Tensor:
        """For each owner, the sum of the rows that it lists."""
        rows, owners = self.entries(first, end)
        return matrix.new_zeros(end - first, *matrix.shape[1:]).index_add_(0, owners, matrix[rows])


class TorchBackend(Backend):
    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(layout, weights, autocast)
        plan = layout.schedule
        # The terms of i, o and r are listed as those of three owners.
        counts = np.repeat(np.diff(plan.gate_starts), 3)
        owners = np.repeat(np.arange(len(plan.steps)), counts[::3])
        gate_owners = (3 * owners[:, None] + np.arange(3)).ravel()
        gate_terms = (plan.gate_terms[:, None] + np.arange(3)).ravel()[gate_owners.argsort(kind="stable")]
        lists = [
            (np.concatenate(([0], counts.cumsum())), gate_terms),
            (plan.memory_starts, plan.memory_sources),
            (plan.forget_starts, plan.forget_terms),
            (plan.use_starts, plan.uses),
            (plan.read_starts, plan.reads),
        ]
        tables = [plan.steps, plan.input_forget_terms]
        for starts, values in lists:
            tables += [values, np.repeat(np.arange(len(starts) - 1), np.diff(starts))]
        self.steps, self.input_forget_terms, *moved = self.move(*tables)
        self.gate_terms, self.memories, self.forget_terms, self.uses, self.reads = (
            _Lists(starts, *moved[2 * number : 2 * number + 2]) for number, (starts, _) in enumerate(lists)
        )

    def forward(self, buffers: Buffers, level: int) -> None:
        for segment in self._segments(level):
            operands, terms, weights = run_of(segment, buffers.operands, buffers.terms, buffers.weights)
            operands.copy_(self.reads.sums(buffers.h, segment[0], segment[0] + len(operands)))
            torch.mm(operands, weights.T, out=terms)
        first, end = self._steps(level)
        rows = self.steps[first:end]
        buffers.h[rows], buffers.c[rows] = self._states(
            first, end, buffers.keep, *self._gate_inputs(first, end, buffers)
        )

    def backward(self, buffers: Buffers, grads: Gradients, level: int) -> None:
        first, end = self._steps(level)
        rows = self.steps[first:end]
        outside = torch.where((rows < len(grads.h))[:, None], grads.h[rows.clamp(max=len(grads.h) - 1)], 0)
        upstream = outside + self.uses.sums(grads.operands, first, end), grads.c[rows]
        inputs = [tensor.requires_grad_() for tensor in self._gate_inputs(first, end, buffers)]
        with torch.enable_grad():
            d_ior, d_f, d_c = torch.autograd.grad(
                self._states(first, end, buffers.keep, *inputs), inputs, upstream
            )
        terms, owners = self.gate_terms.entries(3 * first, 3 * end)
        grads.terms.index_add_(0, terms, d_ior.reshape(-1, self.size)[owners])
        sources, owners = self.memories.entries(first, end)
        grads.c.index_add_(0, sources, d_c)
        grads.terms.index_add_(0, self.input_forget_terms[first:end][owners], d_f)
        terms, owners = self.forget_terms.entries(*self.memories.starts[[first, end]].tolist())
        grads.terms.index_add_(0, terms, d_f[owners])
        for segment in self._segments(level):
            operands, terms, weights = run_of(segment, grads.operands, grads.terms, buffers.weights)
            torch.mm(terms, weights, out=operands)

    def _gate_inputs(self, first: int, end: int, buffers: Buffers) -> tuple[Tensor, Tensor, Tensor]:
        """The steps' pre-activations of i, o and r, then each memory's of f, and its `c`."""
        a_ior = self.gate_terms.sums(buffers.terms, 3 * first, 3 * end).view(end - first, -1)
        sources, owners = self.memories.entries(first, end)
        a_f = self.forget_terms.sums(buffers.terms, *self.memories.starts[[first, end]].tolist())
        return a_ior, a_f + buffers.terms[self.input_forget_terms[first:end][owners]], buffers.c[sources]

    def _states(
        self, first: int, end: int, keep: Tensor | None, a_ior: Tensor, a_f: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor]:
        owners = self.memories.entries(first, end)[1]
        if keep is not None:
            rows = self.steps[first:end]
            keep = torch.where((rows < len(keep))[:, None], keep[rows.clamp(max=len(keep) - 1)], 1)
        return step(a_ior, c.new_zeros(end - first, self.size).index_add(0, owners, remembered(a_f, c)), keep)

    def _steps(self, level: int) -> list[int]:
        return self.layout.schedule.level_starts[level : level + 2].tolist()

    def _segments(self, level: int) -> list[list[int]]:
        plan = self.layout.schedule
        return plan.segments[plan.segment_starts[level] : plan.segment_starts[level + 1]].tolist()
