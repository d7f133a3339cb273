"""The Child-Sum cell, and the top-down cell, which is Child-Sum with one incoming edge."""

from typing import Any

import numpy as np

from ...fused.torch_backend.gates import remembered, step
from ...fused.wiring import Wiring
from ...native.indexing import distinct
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate


class ChildSumCell(LSTMCell):
    """The blocks are U_i, U_o, U_r and U_f."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, blocks=4)

    def reduce_func(self, nodes: Any) -> State:
        h_k, c_k = nodes.mailbox["h"], nodes.mailbox["c"]
        a_ior = nodes.data["a_ior"] + h_k.sum(1) @ self.blocks[:3].flatten(0, 1).T
        a_f = nodes.data["a_f"][:, None] + h_k @ self.blocks[3].T
        h, c = step(a_ior, remembered(a_f, c_k).sum(1))
        return {"h": h, "c": c}

    def wiring(self, edges: EdgeIndex, rows: np.ndarray) -> Wiring:
        # One product per parent for i, o and r, then one per child for f.
        parents, parent_of_edge = distinct(edges.targets, edges.size)
        children, child_of_edge = distinct(edges.sources, edges.size)
        products = np.arange(len(parents) + len(children))
        for_parent = products < len(parents)
        return Wiring(
            rows=rows,
            earlier_steps=edges.sources,
            later_steps=edges.targets,
            memory_sources=edges.sources,
            memory_steps=edges.targets,
            product_first_blocks=np.where(for_parent, 0, 3),
            product_block_counts=np.where(for_parent, 3, 1),
            read_sources=np.concatenate((edges.sources, children)),
            read_products=np.concatenate((parent_of_edge, products[len(parents) :])),
            gate_products=products[: len(parents)],
            gate_steps=parents,
            forget_products=len(parents) + child_of_edge,
            forget_offsets=np.zeros(len(edges.sources), np.int64),
            forget_memories=np.arange(len(edges.sources)),
        )

    def equation_weights(self) -> State:
        return super().equation_weights() | by_gate("U", self.blocks)


class TopDownCell(ChildSumCell):
    """Child-Sum's weights and equations on parent-to-child edges."""

    direction = "down"

    def wiring(self, edges: EdgeIndex, rows: np.ndarray) -> Wiring:
        # Siblings share their parent's one product.
        parents, parent_of_edge = distinct(edges.sources, edges.size)
        return Wiring(
            rows=rows,
            earlier_steps=edges.sources,
            later_steps=edges.targets,
            memory_sources=edges.sources,
            memory_steps=edges.targets,
            product_first_blocks=np.zeros(len(parents), np.int64),
            product_block_counts=np.full(len(parents), 4),
            read_sources=parents,
            read_products=np.arange(len(parents)),
            gate_products=parent_of_edge,
            gate_steps=edges.targets,
            forget_products=parent_of_edge,
            forget_offsets=np.full(len(edges.sources), 3),
            forget_memories=np.arange(len(edges.sources)),
        )
