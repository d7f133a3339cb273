"""The Cross cell: one LSTM runs across the siblings, and another goes on from it at their parent."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...fused.torch_backend.gates import remembered, step
from ...fused.wiring import Weights, Wiring
from ...native.indexing import distinct, ranks_in_runs
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate

# Where each group of four blocks begins.
_NODE_U, _SIBLING_W, _SIBLING_U = 0, 4, 8


class CrossCell(LSTMCell):
    """The blocks are the node LSTM's U, then the sibling LSTM's W and U."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, blocks=12)
        self.sibling_bias = self.new_weight(4 * hidden_size)
        self.start = self.new_weight(2, hidden_size)

    def initial_state(self, feat: Tensor) -> State:
        a = torch.nn.functional.linear(feat, self.input_weight, self.bias)
        h, c = self._lstm_step(a, _NODE_U, *self.start)
        return {"a": a, "h": h, "c": c}

    def reduce_func(self, nodes: Any) -> State:
        children = nodes.mailbox["h"]
        if "position" in nodes.mailbox:
            children = children.take_along_dim(nodes.mailbox["position"].argsort(1)[..., None], 1)
        h, c = self.start
        for h_k in children.unbind(1):
            h, c = self._lstm_step(self._times(_SIBLING_W, h_k) + self.sibling_bias, _SIBLING_U, h, c)
        h, c = self._lstm_step(nodes.data["a"], _NODE_U, h, c)
        return {"h": h, "c": c}

    def _lstm_step(self, from_input: Tensor, u: int, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        a_ior, a_f = self.split(from_input + self._times(u, h))
        return step(a_ior, remembered(a_f, c))

    def _times(self, first: int, h: Tensor) -> Tensor:
        return h @ self.blocks[first : first + 4].flatten(0, 1).T

    def weights(self) -> Weights:
        return Weights(
            self.input_weight, torch.stack((self.bias, self.sibling_bias)), self.blocks, self.start
        )

    def wiring(self, edges: EdgeIndex, rows: np.ndarray) -> Wiring:
        # Each edge becomes a sibling step, and every step goes on from one other or from START.
        nodes, edge_count = edges.size, len(edges.sources)
        steps, start = np.arange(nodes + edge_count), nodes + edge_count
        siblings = steps[nodes:]
        previous = np.full(nodes + edge_count, start)
        np.maximum.at(last_sibling := np.full(nodes, -1), edges.targets, siblings)
        previous[:nodes] = np.where(last_sibling < 0, start, last_sibling)
        previous[nodes:] = np.where(ranks_in_runs(edges.targets) == 0, start, siblings - 1)
        # A product is named by its group of blocks and its one source, so steps that agree share it.
        fed = np.concatenate((steps, siblings))
        sources = np.concatenate((previous, edges.sources))
        groups = np.repeat([_NODE_U, _SIBLING_U, _SIBLING_W], [nodes, edge_count, edge_count]) // 4
        names, products = distinct(3 * sources + groups, 3 * (start + 1))
        waits = sources != start
        return Wiring(
            rows=np.concatenate((rows, np.full(edge_count, -2))),
            earlier_steps=sources[waits],
            later_steps=fed[waits],
            memory_sources=previous,
            memory_steps=steps,
            product_first_blocks=names % 3 * 4,
            product_block_counts=np.full(len(names), 4),
            read_sources=names // 3,
            read_products=np.arange(len(names)),
            gate_products=products,
            gate_steps=fed,
            forget_products=products,
            forget_offsets=np.full(len(fed), 3),
            forget_memories=fed,
        )

    def equation_weights(self) -> State:
        weights = super().equation_weights() | by_gate("sibling_b", self.sibling_bias.chunk(4))
        for name, first in ("U", _NODE_U), ("sibling_W", _SIBLING_W), ("sibling_U", _SIBLING_U):
            weights |= by_gate(name, self.blocks[first : first + 4])
        return weights | {"start_h": self.start[0], "start_c": self.start[1]}
