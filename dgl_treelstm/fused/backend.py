"""What the fused engine asks of a back end."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .layout import Layout
from .schedule import BLOCK, BLOCKS, Buffers, Gradients

_PADDING = np.zeros(1, np.int64)


class Backend(ABC):
    """Runs one layout, a level at a time. It holds no tensors between passes: autograd keeps those."""

    overwrites_terms = False  # whether `Gradients.terms` is `Buffers.terms`, rather than zeros

    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        self.layout = layout
        self.size, self.dtype, self.device = weights.shape[1], weights.dtype, weights.device
        self.autocast = autocast  # the precision that the caller allows for matrix products
        self.block_count = weights.shape[0] // self.size

    @cached_property
    def forget_rows(self) -> Tensor:
        return torch.from_numpy(self.layout.forget_rows)

    @cached_property
    def start_uses(self) -> Tensor:
        plan = self.layout.schedule
        return torch.from_numpy(plan.uses[plan.use_starts[-2] :])

    @cached_property
    def touched_blocks(self) -> np.ndarray:
        """The blocks that some product meets, in order."""
        firsts = self.layout.spans[:, BLOCK]
        ends = np.bincount(firsts + self.layout.spans[:, BLOCKS])
        return np.flatnonzero((np.bincount(firsts, minlength=len(ends)) - ends).cumsum())

    @cached_property
    def sparse_indices(self) -> Tensor:
        return torch.from_numpy(self.touched_blocks)

    def move(self, *tables: np.ndarray) -> list[Tensor]:
        """Send these tables, flattened, and this class's own to the device, in one transfer."""
        tables += (self.forget_rows.numpy(), self.start_uses.numpy(), self.touched_blocks)
        # Each table starts on 16 bytes, since Triton compiles again for every new pattern of alignments.
        parts = [part for table in tables for part in (table.ravel(), _PADDING[: table.size % 2])]
        sizes, pinned = [len(part) for part in parts], self.device.type == "cuda"
        host = torch.empty(sum(sizes), dtype=torch.int64, pin_memory=pinned)
        np.concatenate(parts, out=host.numpy())
        moved = host.to(self.device, non_blocking=pinned).split(sizes)[::2]
        *given, self.forget_rows, self.start_uses, self.sparse_indices = moved
        return given

    def empty(self, rows: int, columns: int | None = None) -> Tensor:
        return torch.empty(rows, columns or self.size, dtype=self.dtype, device=self.device)

    def project(self, terms: Tensor, feat: Tensor, weight: Tensor, biases: Tensor) -> None:
        """Fill the terms that come from the features, with the first of `biases`."""
        (gates, forgets), split = self._input_terms(terms, len(feat)), 3 * self.size
        torch.addmm(biases[0, :split], feat, weight[:split].T, out=gates)
        torch.addmm(biases[0, split:], feat[self.forget_rows], weight[split:].T, out=forgets)

    def project_backward(
        self, d_terms: Tensor, feat: Tensor, weight: Tensor, d_feat: Tensor | None, d_weight: Tensor | None,
        d_biases: Tensor,
    ) -> None:  # fmt: skip
        """Fill the gradients that are given. `d_biases` comes as zeros."""
        (gates, forgets), split = self._input_terms(d_terms, len(feat)), 3 * self.size
        torch.cat((gates.sum(0), forgets.sum(0)), out=d_biases[0])
        if d_weight is not None:
            torch.mm(gates.T, feat, out=d_weight[:split])
            torch.mm(forgets.T, feat[self.forget_rows], out=d_weight[split:])
        if d_feat is not None:
            torch.mm(gates, weight[:split], out=d_feat).index_add_(
                0, self.forget_rows, forgets @ weight[split:]
            )

    def _input_terms(self, terms: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        return terms[: 3 * rows].view(rows, 3 * self.size), terms[3 * rows : self.layout.bias_term]

    def bind(self, tensors: Buffers | Gradients) -> Any:
        """The tensors in the form that the level methods take."""
        return tensors

    @abstractmethod
    def forward(self, buffers: Any, level: int) -> None:
        """Fill the operands and terms of the products that are ready, then `h` and `c` of the steps."""

    @abstractmethod
    def backward(self, buffers: Any, grads: Any, level: int) -> None:
        """Add to the gradients of the steps' terms and incoming memories, then fill the operands'."""

    def spans(self, sparse: bool) -> np.ndarray:
        """The layout's spans. For a sparse gradient, their blocks are counted among the touched ones."""
        spans = self.layout.spans
        if sparse:
            spans = spans.copy()
            spans[:, BLOCK] = self.touched_blocks.searchsorted(spans[:, BLOCK])
        return spans

    def block_gradients(self, out: Tensor, sparse: bool, operands: Tensor, d_terms: Tensor) -> None:
        """Fill the touched blocks of `out`, which is laid out like the weights."""
        filled = -1
        # Of the spans that start at one block, the last covers the others.
        for span in self.spans(sparse)[::-1].tolist():
            summed, terms, blocks = run_of(span, operands, d_terms, out)
            blocks.addmm_(terms.T, summed, beta=int(span[BLOCK] == filled))
            filled = span[BLOCK]


def run_of(run: list[int], operands: Tensor, terms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The three matrices of one segment or span, where `terms = operands @ weights.T`."""
    operand, rows, term, block, blocks = run
    size = operands.shape[1]
    return (
        operands[operand : operand + rows],
        terms[term : term + rows * blocks].reshape(rows, blocks * size),
        weights[block * size : (block + blocks) * size],
    )
