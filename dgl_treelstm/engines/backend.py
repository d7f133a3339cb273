"""What the fused engine asks of a back end."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..gates.schedule import BLOCK, BLOCKS, Buffers, Gradients
from .layout import Layout

_PADDING = np.zeros(1, np.int64)


class Backend(ABC):
    """Runs one layout, a level at a time. It holds no tensors between passes: autograd keeps those."""

    overwrites_terms = False  # whether `Gradients.terms` is `Buffers.terms`, rather than zeros

    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        self.layout = layout
        self.size, self.dtype, self.device = weights.shape[1], weights.dtype, weights.device
        self.autocast = autocast  # the precision that the caller allows for matrix products
        self.forget_rows = torch.from_numpy(layout.forget_rows)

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

    def matmul(self, out: Tensor, left: Tensor, right: Tensor, start: Tensor | None = None) -> Tensor:
        """Set `out` to `left @ right`, plus `start`: a row, or `out` itself."""
        return torch.mm(left, right, out=out) if start is None else torch.addmm(start, left, right, out=out)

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
        """Fill `out`, which is laid out like the weights."""
        if len(out) > len(self.touched_blocks) * self.size:
            out.zero_()
        filled = -1
        # Of the spans that start at one block, the last covers the others.
        for span in self.spans(sparse)[::-1].tolist():
            inputs, terms, blocks = run_of(span, operands, d_terms, out)
            self.matmul(blocks, terms.T, inputs, blocks if span[BLOCK] == filled else None)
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
