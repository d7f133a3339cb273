"""What the torch and Triton back ends share: their tables' one transfer, and the products with the inputs."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..transfer import to_device
from .layout import Layout, Sizes, touched_blocks, unpack
from .passes import Call, Passes, States, block_gradient
from .schedule import BLOCK
from .wiring import Weights

_PADDING = np.zeros(1, np.int64)


class Prepared(NamedTuple):
    sizes: Sizes
    tables: np.ndarray  # all that the device needs, one after another
    lengths: list[int]  # of each table, and of the padding after it
    on_host: Any  # the back end's own


class Walked(NamedTuple):
    """The gradients that the levels give."""

    terms: Tensor
    start: Tensor | None  # (2, given, H)
    blocks: Tensor | None  # of all the blocks, or of the touched ones if the gradient is sparse


class DeviceBackend(Passes):
    """Runs one layout, a level at a time. Nothing is read back from the device."""

    @classmethod
    def prepare(cls, layouts: list[np.ndarray], size: int) -> Prepared:
        layout = unpack(layouts[0])
        touched, sparse_spans = touched_blocks(layout.spans), layout.spans.copy()
        sparse_spans[:, BLOCK] = touched.searchsorted(sparse_spans[:, BLOCK])
        own, on_host = cls.plan(layout, sparse_spans, size)
        # Each table starts on 16 bytes, since Triton compiles again for every new pattern of alignments.
        tables = layout.forget_rows, touched, *own
        parts = [part for table in tables for part in (table.ravel(), _PADDING[: table.size % 2])]
        return Prepared(layout.sizes, np.concatenate(parts), [len(part) for part in parts], on_host)

    def __init__(self, prepared: Prepared, blocks: Tensor, autocast: torch.dtype | None) -> None:
        self.sizes, self.dtype, self.device = prepared.sizes, blocks.dtype, blocks.device
        self.block_count, self.size = blocks.shape[:2]
        moved = to_device(prepared.tables, self.device).split_with_sizes(prepared.lengths)[::2]
        self.forget_rows, self.touched_blocks, *self.tables = moved

    @classmethod
    @abstractmethod
    def plan(cls, layout: Layout, sparse_spans: np.ndarray, size: int) -> tuple[list[np.ndarray], Any]:
        """The device's `tables`, and what stays on the host. `sparse_spans` count only touched blocks."""

    @abstractmethod
    def walk(self, call: Call, terms: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        """`run_forward`, once the inputs' terms are filled."""

    @abstractmethod
    def walk_back(
        self, call: Call, weights: Weights, saved: list[Tensor], d_h: Tensor | None, d_c: Tensor | None,
        needs_blocks: bool,
    ) -> Walked:  # fmt: skip
        """`run_backward`, as far as the terms."""

    def run_forward(self, call: Call, feat: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        terms, split = self.empty(self.sizes.terms, self.size), 3 * self.size
        gates, forgets, lone_biases = self._input_terms(terms)
        torch.addmm(weights.bias[:split], feat, weights.input[:split].T, out=gates)
        inner = feat.index_select(0, self.forget_rows)
        torch.addmm(weights.bias[split:], inner, weights.input[split:].T, out=forgets)
        for number, bias in enumerate((weights.bias, weights.second_bias)):
            if number < lone_biases.shape[0] and bias is not None:
                lone_biases[number] = bias
        return self.walk(call, terms, weights)

    def run_backward(
        self, call: Call, feat: Tensor, weights: Weights, saved: list[Tensor], d_h: Tensor | None,
        d_c: Tensor | None, needs: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:  # fmt: skip
        needs_feat, needs_weight, _, needs_blocks, needs_second_bias, _ = needs
        d_terms, d_start, d_blocks = self.walk_back(call, weights, saved, d_h, d_c, needs_blocks)
        (gates, forgets, lone_biases), split = self._input_terms(d_terms), 3 * self.size
        d_feat = d_weight = d_second_bias = None
        if needs_feat:
            d_feat = gates @ weights.input[:split]
            d_feat.index_add_(0, self.forget_rows, forgets @ weights.input[split:])
        if needs_weight:
            d_weight = self.empty(*weights.input.shape)
            torch.mm(gates.T, feat, out=d_weight[:split])
            torch.mm(forgets.T, feat.index_select(0, self.forget_rows), out=d_weight[split:])
        d_bias = torch.cat((gates.sum(0), forgets.sum(0)))
        if lone_biases.shape[0]:
            d_bias += lone_biases[0]
        if needs_second_bias:
            d_second_bias = lone_biases[1:].sum(0)
        if d_blocks is not None:
            d_blocks = block_gradient(
                d_blocks, self.touched_blocks if call.sparse else None, self.block_count
            )
        if weights.start is not None and d_start is not None:
            d_start = d_start.view_as(weights.start)
        return d_feat, d_weight, d_bias, d_blocks, d_second_bias, d_start

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def zero_blocks(self, sparse: bool) -> Tensor:
        count = self.touched_blocks.shape[0] if sparse else self.block_count
        return torch.zeros(count, self.size, self.size, dtype=self.dtype, device=self.device)

    def _input_terms(self, terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Those of i, o and r, those of f, and those of the biases that steps without features use."""
        sizes, split = self.sizes, 3 * self.sizes.feature_rows
        return (
            terms[:split].view(sizes.feature_rows, 3 * self.size),
            terms[split : sizes.bias_term],
            terms[sizes.bias_term : sizes.product_term].view(-1, 4 * self.size),
        )
