"""The Cross cell: one LSTM runs across the siblings, and another goes on from it at their parent."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...fused.wiring import SECOND_BIAS_ALONE, Weights, Wiring
from ...native.indexing import bound, distinct, empty, filled, group, numbered
from ...native.jit import kernel, merged
from ...transfer import to_device
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate
from .gates import remembered, step

# Where each group of four blocks begins.
_NODE_U, _SIBLING_W, _SIBLING_U = 0, 4, 8
_LEVELS_FOR_ALIGNMENT = 1.5


class CrossCell(LSTMCell):
    """The blocks are the node LSTM's U, then the sibling LSTM's W and U."""

    start_states = 1

    def __init__(self, input_size: int, hidden_size: int, dropout: float = 0.0) -> None:
        super().__init__(input_size, hidden_size, 12, dropout)
        self.sibling_bias = self.new_weight(4 * hidden_size)
        self.start = self.new_weight(2, hidden_size)

    def block_count(self) -> int:
        return 12

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes() | {"sibling_bias": (4 * self.hidden_size,), "start": (2, self.hidden_size)}

    def initial_state(self, feat: Tensor) -> State:
        a = torch.nn.functional.linear(feat, self.input_weight, self.bias)
        keep = self.dropout_mask(feat, len(feat))
        h, c = self._lstm_step(a, _NODE_U, self.start[0], self.start[1], keep)
        return {"a": a, "h": h, "c": c} | ({} if keep is None else {"keep": keep})

    def started(
        self, edges: EdgeIndex, state: State, nodes: np.ndarray, h: Tensor, c: Tensor
    ) -> tuple[EdgeIndex, State]:
        """A leaf goes on from its initial state, in place of START."""
        rows = to_device(nodes, h.device)
        h, c = self._lstm_step(
            state["a"][rows], _NODE_U, h, c, state["keep"][rows] if "keep" in state else None
        )
        return edges, state | {"h": state["h"].index_copy(0, rows, h), "c": state["c"].index_copy(0, rows, c)}

    def reduce_func(self, nodes: Any) -> State:
        children = nodes.mailbox["h"]
        if "position" in nodes.mailbox:
            children = children.take_along_dim(nodes.mailbox["position"].argsort(1)[..., None], 1)
        h, c = self.start
        for h_k in children.unbind(1):
            h, c = self._lstm_step(self._times(_SIBLING_W, h_k) + self.sibling_bias, _SIBLING_U, h, c)
        h, c = self._lstm_step(nodes.data["a"], _NODE_U, h, c, nodes.data.get("keep"))
        return {"h": h, "c": c}

    def _lstm_step(
        self, from_input: Tensor, u: int, h: Tensor, c: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        a_ior, a_f = self.split(from_input + self._times(u, h))
        return step(a_ior, remembered(a_f, c), keep)

    def _times(self, first: int, h: Tensor) -> Tensor:
        return h @ self.blocks[first : first + 4].flatten(0, 1).T

    def weights(self) -> Weights:
        return Weights(self.input_weight, self.bias, self.blocks, self.sibling_bias, self.start)

    def wiring(self, edges: EdgeIndex, rows: np.ndarray, levels: np.ndarray) -> Wiring:
        return Wiring(*_wire(edges.sources, edges.targets, rows, levels))

    def step_count(self, edges: EdgeIndex) -> int:
        return edges.size + len(edges.sources)

    def equation_weights(self) -> State:
        weights = super().equation_weights() | by_gate("sibling_b", self.sibling_bias.chunk(4))
        for name, first in ("U", _NODE_U), ("sibling_W", _SIBLING_W), ("sibling_U", _SIBLING_U):
            weights |= by_gate(name, self.blocks[first : first + 4])
        return weights | {"start_h": self.start[0], "start_c": self.start[1]}


@kernel
def _wire(
    sources: np.ndarray, targets: np.ndarray, node_rows: np.ndarray, node_levels: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each child adds a sibling step. Every step goes on from one other, or from a given state."""
    nodes = start = len(node_rows)
    for edge in range(len(sources)):
        start += sources[edge] < nodes
    rows, levels, previous = filled(start, SECOND_BIAS_ALONE), empty(start), empty(start)
    # A product is named by its one source and its blocks, so steps that agree share it. First come the
    # steps' products with U, then the sibling steps' with W.
    names, fed = empty(2 * start - nodes), numbered(2 * start - nodes)
    edge_starts, order = group(targets, nodes)[0], group(node_levels, bound(node_levels))[1]
    sibling = nodes
    for place in range(nodes):
        node, last, level = order[place], start, -1
        for edge in range(edge_starts[node], edge_starts[node + 1]):
            child = sources[edge]
            if child >= nodes:
                last = start + 1 + child - nodes
                continue
            level = max(level, levels[child]) + 1
            levels[sibling], previous[sibling], names[sibling] = level, last, 3 * last + _SIBLING_U // 4
            names[start + sibling - nodes], fed[start + sibling - nodes] = (
                3 * child + _SIBLING_W // 4,
                sibling,
            )
            last = sibling
            sibling += 1
        rows[node], levels[node], previous[node] = node_rows[node], level + 1, last
        names[node] = 3 * last + _NODE_U // 4
    _align_with_frontiers(levels, previous, edge_starts, node_levels)
    read_sources, products = distinct(names, bound(names))
    first_blocks = empty(len(read_sources))
    for product in range(len(read_sources)):
        first_blocks[product], read_sources[product] = (
            read_sources[product] % 3 * 4,
            read_sources[product] // 3,
        )
    return (
        rows, levels,
        previous, numbered(start),
        first_blocks, filled(len(first_blocks), 4),
        read_sources, numbered(len(first_blocks)),
        products, fed,
        products, filled(len(fed), 3), fed,
    )  # fmt: skip


@merged
def _align_with_frontiers(
    levels: np.ndarray, previous: np.ndarray, edge_starts: np.ndarray, frontiers: np.ndarray
) -> None:
    """Let each frontier's nodes wait for one another, unless that adds many levels.

    A level then reads one set of blocks for many rows, rather than all three sets for a few.
    """
    ends = filled(bound(frontiers), 0)
    for node in range(len(frontiers)):
        ends[frontiers[node]] = max(ends[frontiers[node]], edge_starts[node + 1] - edge_starts[node])
    ends[0] = 0
    for frontier in range(1, len(ends)):
        ends[frontier] += ends[frontier - 1] + 1
    if ends[-1] > _LEVELS_FOR_ALIGNMENT * bound(levels):
        return
    for node in range(len(frontiers)):
        step, level = node, ends[frontiers[node]]
        while step < len(levels):
            levels[step], step, level = level, previous[step], level - 1
