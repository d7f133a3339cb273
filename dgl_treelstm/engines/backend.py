"""What the fused engine asks of a back end."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..gates.schedule import Buffers, Gradients
from .layout import Layout


class Backend(ABC):
    """Runs one layout, a level at a time. It holds no tensors between passes: autograd keeps those."""

    overwrites_terms = False  # whether `Gradients.terms` is `Buffers.terms`, rather than zeros

    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        self.layout = layout
        self.size, self.dtype, self.device = weights.shape[1], weights.dtype, weights.device
        self.autocast = autocast  # the precision that the caller allows for matrix products
        self.forget_rows = torch.from_numpy(layout.forget_rows)

    def empty(self, rows: int) -> Tensor:
        return torch.empty(rows, self.size, dtype=self.dtype, device=self.device)

    def bind(self, tensors: Buffers | Gradients) -> Buffers | Gradients:
        """The tensors in the form that the level methods take."""
        return tensors

    @abstractmethod
    def multiply(self, level: int, buffers: Buffers) -> None:
        """Fill the operands and terms of the products that become ready at this level."""

    @abstractmethod
    def gates(self, level: int, buffers: Buffers) -> None:
        """Fill `h` and `c` of this level's steps."""

    @abstractmethod
    def gates_backward(self, level: int, buffers: Buffers, grads: Gradients) -> None:
        """Add this level's share to the gradients of its terms and incoming memories."""

    @abstractmethod
    def multiply_backward(self, level: int, buffers: Buffers, grads: Gradients) -> None:
        """Fill the gradients of this level's operands."""

    def add_block_gradients(self, out: Tensor, spans: np.ndarray, buffers: Buffers, grads: Gradients) -> None:
        """Add each span's share to `out`, which is laid out like the weights. All are tensors, not bound."""
        for span in spans.tolist():
            operands, terms, blocks = run_of(span, buffers.operands, grads.terms, out)
            blocks.addmm_(terms.T, operands)


def run_of(run: list[int], operands: Tensor, terms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The three matrices of one segment or span, where `terms = operands @ weights.T`."""
    operand, rows, term, block, blocks = run
    size = operands.shape[1]
    return (
        operands[operand : operand + rows],
        terms[term : term + rows * blocks].reshape(rows, blocks * size),
        weights[block * size : (block + blocks) * size],
    )
