"""What the fused engine asks of a back end."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .wiring import Weights

States = tuple[Tensor, Tensor | None]  # the nodes' h, and their c if it was asked for


class Call(NamedTuple):
    """What one call of a layer asks for."""

    with_memory: bool
    sparse: bool  # whether the blocks' gradient lists only those that the batch touched
    keep: Tensor | None  # dropout: (nodes, H), what each update is multiplied by
    differentiated: bool  # whether a backward pass may follow


class Passes(ABC):
    """The forward and backward pass over one batch.

    A plan keeps the instance for other calls and other layers of the same shape, so it holds no weights
    and no states: autograd keeps those. All shapes are checked before they get here.
    """

    overwrites_terms = False  # whether the backward pass spoils what the forward pass saved

    @classmethod
    def group_count(cls, steps: int, blocks: Tensor) -> int:
        """Into how many groups of whole trees to cut the batch, where it can be cut."""
        return 1

    @classmethod
    @abstractmethod
    def prepare(cls, layouts: list[np.ndarray], size: int) -> Any:
        """The constructor's first argument, from each group's packed layout. It must pickle."""

    @abstractmethod
    def __init__(self, prepared: Any, blocks: Tensor, autocast: torch.dtype | None) -> None:
        """`autocast` is the precision that the caller allows for matrix products."""

    @abstractmethod
    def run_forward(self, call: Call, feat: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        """The states, which the caller may change in place, and what the backward pass needs."""

    @abstractmethod
    def run_backward(
        self, call: Call, feat: Tensor, weights: Weights, saved: list[Tensor], d_h: Tensor | None,
        d_c: Tensor | None, needs: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:  # fmt: skip
        """The gradients of `feat` and of each of the weights, at least where `needs` has True."""


def block_gradient(values: Tensor, touched: Tensor | None, count: int) -> Tensor:
    """The gradient of `count` blocks. It is sparse, if `values` holds only the `touched` ones."""
    if touched is None:
        return values
    indices = touched[None].clone()  # The gradient outlives the tables, and may be changed.
    shape = count, *values.shape[1:]
    with torch.sparse.check_sparse_tensor_invariants(False):  # Some versions of torch warn otherwise.
        return torch.sparse_coo_tensor(indices, values, shape, device=values.device, is_coalesced=True)
