"""The fused engine's back end for any dtype and device, with a derivative written out by hand.

States lie in the order of the steps, so that a level writes slices. A *gate row* is a pre-activation: i, o
and r of each step, and after all those, f of each memory.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backend import DeviceBackend, Prepared, Walked
from ..layout import Layout
from ..passes import Call, States
from ..schedule import OPERAND, TERM
from ..wiring import Weights
from .sums import Lists, Sums


class _Level(NamedTuple):
    steps: slice
    memories: slice
    segments: list[tuple[int, list[int]]]  # each one's part of the reads and of the terms, and its run


class TorchBackend(DeviceBackend):
    @classmethod
    def plan(cls, layout: Layout, sparse_spans: np.ndarray, size: int) -> tuple[list[np.ndarray], Any]:
        plan, sizes = layout.schedule, layout.sizes
        steps, states, memories = sizes.steps, sizes.steps + sizes.given, len(plan.memory_sources)
        places = np.arange(states)
        places[plan.steps] = np.arange(steps)
        sources, incoming = places[plan.memory_sources], Lists(plan.memory_starts, np.arange(memories))
        targets, three = incoming.owners(), np.arange(3)

        owners = 3 * Lists(plan.gate_starts, plan.gate_terms).owners()[:, None] + three
        gates = Lists.of(owners.ravel(), (plan.gate_terms[:, None] + three).ravel(), 3 * steps)
        owners = np.concatenate((incoming.rows, Lists(plan.forget_starts, plan.forget_terms).owners()))
        forgets = Lists.of(
            owners, np.concatenate((plan.input_forget_terms[targets], plan.forget_terms)), memories
        )
        gate_rows = np.concatenate((gates.owners(), 3 * steps + forgets.owners()))
        fed_gates = Lists.of(np.concatenate((gates.rows, forgets.rows)), gate_rows, sizes.terms)

        order = plan.segments[:, OPERAND].argsort()
        step_bounds, memory_bounds = plan.level_starts, plan.memory_starts[plan.level_starts]
        state_bounds = np.append(step_bounds, states)  # The given states are one more part.
        sums = [
            Lists(plan.read_starts, places[plan.reads]).in_parts(
                np.r_[0, plan.segments[order, OPERAND], sizes.operands]
            ),
            gates.in_parts(3 * step_bounds),
            forgets.in_parts(memory_bounds),
            incoming.in_parts(step_bounds),
            Lists(plan.use_starts, plan.uses).in_parts(state_bounds),
            Lists.of(sources, incoming.rows, states).in_parts(state_bounds),
            fed_gates.in_parts(np.r_[0, plan.segments[order, TERM], sizes.terms]),
        ]
        # The first part of the reads is empty, and that of the terms is the inputs'.
        segments = list(zip((order.argsort() + 1).tolist(), plan.segments.tolist(), strict=True))
        bounds = (pairwise(starts.tolist()) for starts in (step_bounds, memory_bounds, plan.segment_starts))
        levels = [_Level(slice(*s), slice(*m), segments[slice(*p)]) for s, m, p in zip(*bounds, strict=True)]
        targets -= step_bounds[:-1].repeat(np.diff(memory_bounds))  # Counted within their levels.
        tables = [places[: sizes.nodes], sources, targets, *(table for own, _ in sums for table in own)]
        return tables, (levels, [counts for _, counts in sums], layout.spans.tolist(), sparse_spans.tolist())

    def __init__(self, prepared: Prepared, blocks: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(prepared, blocks, autocast)
        self.levels, counts, *self.spans = prepared.on_host
        self.node_places, self.sources, self.targets, *rest = self.tables
        tables = iter(rest)
        sums = [Sums(tables, sizes) for sizes in counts]
        self.reads, self.gates, self.forgets, self.incoming, self.uses, self.outgoing, self.fed_gates = sums

    def walk(self, call: Call, terms: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        steps, size, blocks = self.sizes.steps, self.size, weights.blocks.reshape(-1, self.size)
        h, c = (self.empty(steps + self.sizes.given, size) for _ in "hc")
        if weights.start is not None:
            h[steps:], c[steps:] = weights.start
        gates, forgets = self.empty(steps, 3, size), self.empty(self.sources.shape[0], size)
        kept, keep = torch.empty_like(forgets), self._by_step(call.keep, 1)
        for number, level in enumerate(self.levels):
            for part, run in level.segments:
                out, right = _terms_and_blocks(run, terms, blocks)
                torch.mm(self.reads.part(part, h), right.T, out=out)
            summed, own = self.gates.part(number, terms).view(-1, 3, size), gates[level.steps]
            torch.sigmoid(summed[:, :2], out=own[:, :2])
            i, o, r = own.unbind(1)
            torch.tanh(summed[:, 2], out=r)
            new_c = torch.mul(i, r, out=c[level.steps])
            if keep is not None:
                new_c *= keep[level.steps]
            if (memories := level.memories).stop > memories.start:
                f = torch.sigmoid(self.forgets.part(number, terms), out=forgets[memories])
                torch.mul(f, c.index_select(0, self.sources[memories]), out=kept[memories])
                new_c += self.incoming.part(number, kept)
            torch.mul(o, new_c.tanh(), out=h[level.steps])
        nodes_c = c.index_select(0, self.node_places) if call.with_memory else None
        return (h.index_select(0, self.node_places), nodes_c), (gates, forgets, h, c)

    def walk_back(
        self, call: Call, weights: Weights, saved: list[Tensor], d_h: Tensor | None, d_c: Tensor | None,
        needs_blocks: bool,
    ) -> Walked:  # fmt: skip
        steps, size, blocks = self.sizes.steps, self.size, weights.blocks.reshape(-1, self.size)
        gates, forgets, h, c = saved
        # These start as local slopes, and each level scales its own by the gradients that reach it.
        d_rows, h_slopes = self._slopes(gates, forgets, c, self._by_step(call.keep, 1))
        d_gates, d_forgets = d_rows[: 3 * steps].view(steps, 3, size), d_rows[3 * steps :]
        d_sources, d_operands = torch.empty_like(forgets), self.empty(self.sizes.operands, size)
        outside_h, outside_c = self._by_step(d_h, 0), self._by_step(d_c, 0)
        for number, level in reversed(list(enumerate(self.levels))):
            new_h, new_c = self.uses.part(number, d_operands), self.outgoing.part(number, d_sources)
            for total, outside in (new_h, outside_h), (new_c, outside_c):
                if outside is not None:
                    total += outside[level.steps]
            new_c.addcmul_(new_h, h_slopes[level.steps])
            d_gates[level.steps, ::2].mul_(new_c[:, None])
            d_gates[level.steps, 1].mul_(new_h)
            if (memories := level.memories).stop > memories.start:
                d_kept = new_c.index_select(0, self.targets[memories])
                d_forgets[memories].mul_(d_kept)
                torch.mul(d_kept, forgets[memories], out=d_sources[memories])
            for part, (operand, rows, _, block, count) in level.segments:
                left = self.fed_gates.part(part, d_rows).view(rows, count * size)
                torch.mm(
                    left,
                    blocks[block * size : (block + count) * size],
                    out=d_operands[operand : operand + rows],
                )
        d_start, last = None, len(self.levels)
        if weights.start is not None:
            d_start = torch.stack((self.uses.part(last, d_operands), self.outgoing.part(last, d_sources)))
        del d_sources, d_operands, h_slopes, outside_h, outside_c
        d_terms = self.fed_gates.whole(d_rows)
        return Walked(
            d_terms, d_start, self._block_gradients(d_terms, h, call.sparse) if needs_blocks else None
        )

    def _slopes(
        self, gates: Tensor, forgets: Tensor, c: Tensor, keep: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Of c against the gate rows (for o: of h), and of h against c, for all the steps at once."""
        steps, aten = self.sizes.steps, torch.ops.aten
        (i, o, r), squashed = gates.unbind(1), c[:steps].tanh()
        slopes = self.empty(3 * steps + forgets.shape[0], self.size)
        by_step = slopes[: 3 * steps].view(steps, 3, self.size)
        aten.sigmoid_backward.grad_input(r, i, grad_input=by_step[:, 0])
        aten.sigmoid_backward.grad_input(squashed, o, grad_input=by_step[:, 1])
        aten.tanh_backward.grad_input(i, r, grad_input=by_step[:, 2])
        aten.sigmoid_backward.grad_input(
            c.index_select(0, self.sources), forgets, grad_input=slopes[3 * steps :]
        )
        if keep is not None:
            by_step[:, ::2].mul_(keep[:, None])
        return slopes, aten.tanh_backward(o, squashed)

    def _block_gradients(self, d_terms: Tensor, h: Tensor, sparse: bool) -> Tensor:
        operands, d_blocks = self.reads.whole(h), self.zero_blocks(sparse)
        for run in self.spans[sparse]:
            left, out = _terms_and_blocks(run, d_terms, d_blocks.view(-1, self.size))
            out.addmm_(left.T, operands[run[0] : run[0] + run[1]])
        return d_blocks

    def _by_step(self, by_node: Tensor | None, fill: float) -> Tensor | None:
        """The nodes' rows in the order of the steps, with `fill` for the steps that are no nodes."""
        if by_node is None:
            return None
        return by_node.new_full((self.sizes.steps, self.size), fill).index_copy_(0, self.node_places, by_node)


def _terms_and_blocks(run: list[int], terms: Tensor, blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Two matrices of a segment or span, where `terms = operands @ blocks.T`."""
    (_, rows, term, block, count), size = run, terms.shape[1]
    return terms[term : term + rows * count].view(rows, count * size), blocks[
        block * size : (block + count) * size
    ]
