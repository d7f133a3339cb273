"""A back end in torch operations, which runs a level at a time."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .layout import Layout, touched_blocks, unpack
from .passes import Call, Passes, States, block_gradient
from .schedule import BLOCK, Buffers, Gradients
from .wiring import Weights

_PADDING = np.zeros(1, np.int64)


class Backend(Passes):
    """Runs one layout, a level at a time."""

    overwrites_terms = False  # whether `Gradients.terms` is `Buffers.terms`, rather than zeros

    @classmethod
    def prepare(cls, layouts: list[np.ndarray], size: int) -> Any:
        return unpack(layouts[0])

    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        self.layout = layout
        self.size, self.dtype, self.device = weights.shape[1], weights.dtype, weights.device
        self.autocast = autocast  # the precision that the caller allows for matrix products
        self.block_count = weights.shape[0]

    def run_forward(self, call: Call, feat: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        sizes, blocks = self.layout.sizes, weights.blocks.flatten(0, 1).contiguous()
        states = sizes.steps + sizes.given
        operands, terms, h, c = map(self.empty, (sizes.operands, sizes.terms, states, states))
        if weights.start is not None:
            h[sizes.steps :], c[sizes.steps :] = weights.start
        self.project(terms, feat, weights.input, weights.bias)
        for alone, bias in zip(self._lone_biases(terms), (weights.bias, weights.second_bias), strict=False):
            alone.copy_(bias)  # type: ignore[arg-type]
        bound = self.bind(Buffers(blocks, operands, terms, h, c, call.keep))
        for level in range(sizes.levels):
            self.forward(bound, level)
        # The caller may change these in place. The backward pass reads `c`, but not `h`.
        h = h if states == sizes.nodes else h[: sizes.nodes].clone()
        return (h, c[: sizes.nodes].clone() if call.with_memory else None), (operands, terms, c)

    def run_backward(
        self, call: Call, feat: Tensor, weights: Weights, saved: list[Tensor], d_h: Tensor | None,
        d_c: Tensor | None, needs: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:  # fmt: skip
        needs_feat, needs_weight, _, needs_blocks, needs_second_bias, needs_start = needs
        operands, terms, c = saved
        saved.clear()  # Each buffer goes after its last use.
        buffers = Buffers(weights.blocks.flatten(0, 1).contiguous(), operands, terms, c, c, call.keep)
        grads = self._walk_back(buffers, c.new_zeros(1, self.size) if d_h is None else d_h, d_c)
        d_start = self._start_gradients(grads).view_as(weights.start) if needs_start else None  # type: ignore[arg-type]
        d_terms = grads.terms
        del terms, c, buffers, grads
        d_blocks = self._block_gradients(operands, d_terms, call.sparse) if needs_blocks else None
        del operands
        d_feat = self.empty(*feat.shape) if needs_feat else None
        d_weight = self.empty(*weights.input.shape) if needs_weight else None
        d_biases = weights.bias.new_zeros(2, 4 * self.size)
        self.project_backward(d_terms, feat, weights.input, d_feat, d_weight, d_biases[0])
        if len(alone := self._lone_biases(d_terms)):
            d_biases[: len(alone)] += alone
        return d_feat, d_weight, d_biases[0], d_blocks, d_biases[1] if needs_second_bias else None, d_start

    def _lone_biases(self, terms: Tensor) -> Tensor:
        """The terms of the biases that steps without features use."""
        return terms[self.layout.bias_term : self.layout.product_term].view(-1, 4 * self.size)

    def _walk_back(self, buffers: Buffers, d_h: Tensor, d_c: Tensor | None) -> Gradients:
        d_terms = buffers.terms if self.overwrites_terms else torch.zeros_like(buffers.terms)
        grads = Gradients(
            torch.empty_like(buffers.operands), d_terms, d_h.contiguous(), torch.zeros_like(buffers.c)
        )
        if d_c is not None:
            grads.c[: len(d_c)] = d_c
        bound = self.bind(buffers), self.bind(grads)
        for level in reversed(range(self.layout.sizes.levels)):
            self.backward(*bound, level)
        return grads

    def _block_gradients(self, operands: Tensor, d_terms: Tensor, sparse: bool) -> Tensor:
        count, size, touched = self.block_count, self.size, len(self.touched_blocks)
        out = self.empty((touched if sparse else count) * size)
        if touched < count and not sparse:
            out.zero_()
        self.block_gradients(out, sparse, operands, d_terms)
        return block_gradient(out.view(-1, size, size), self.sparse_indices if sparse else None, count)

    def _start_gradients(self, grads: Gradients) -> Tensor:
        d_c = grads.c[self.layout.sizes.steps :]
        uses, owners = self.start_uses.view(2, -1)
        return torch.stack((torch.zeros_like(d_c).index_add_(0, owners, grads.operands[uses]), d_c))

    @cached_property
    def forget_rows(self) -> Tensor:
        return torch.from_numpy(self.layout.forget_rows)

    @cached_property
    def start_uses(self) -> Tensor:
        """The operands that read a given state, then which state each reads."""
        starts = self.layout.schedule.use_starts[self.layout.sizes.steps :]
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return torch.from_numpy(np.concatenate((self.layout.schedule.uses[starts[0] :], owners)))

    @cached_property
    def touched_blocks(self) -> np.ndarray:
        return touched_blocks(self.layout.spans)

    @cached_property
    def sparse_indices(self) -> Tensor:
        return torch.from_numpy(self.touched_blocks)

    def move(self, *tables: np.ndarray) -> list[Tensor]:
        """Send these tables, flattened, and this class's own to the device, in one transfer."""
        tables += (self.forget_rows.numpy(), self.start_uses.numpy(), self.touched_blocks)
        # Each table starts on 16 bytes, since Triton compiles again for every new pattern of alignments.
        parts = [part for table in tables for part in (table.ravel(), _PADDING[: table.size % 2])]
        sizes, pinned = [len(part) for part in parts], self.device.type == "cuda"
        host = torch.empty(sum(sizes), dtype=torch.int64, device="cpu", pin_memory=pinned)
        np.concatenate(parts, out=host.numpy())
        moved = host.to(self.device, non_blocking=pinned).split(sizes)[::2]
        *given, self.forget_rows, self.start_uses, self.sparse_indices = moved
        return given

    def empty(self, rows: int, columns: int | None = None) -> Tensor:
        return torch.empty(rows, columns or self.size, dtype=self.dtype, device=self.device)

    def project(self, terms: Tensor, feat: Tensor, weight: Tensor, bias: Tensor) -> None:
        """Fill the terms that come from the features."""
        (gates, forgets), split = self._input_terms(terms, len(feat)), 3 * self.size
        torch.addmm(bias[:split], feat, weight[:split].T, out=gates)
        torch.addmm(bias[split:], feat[self.forget_rows], weight[split:].T, out=forgets)

    def project_backward(
        self, d_terms: Tensor, feat: Tensor, weight: Tensor, d_feat: Tensor | None, d_weight: Tensor | None,
        d_bias: Tensor,
    ) -> None:  # fmt: skip
        """Fill the gradients that are given."""
        (gates, forgets), split = self._input_terms(d_terms, len(feat)), 3 * self.size
        torch.cat((gates.sum(0), forgets.sum(0)), out=d_bias)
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
