"""The Child-Sum cell, and the top-down cell, which is Child-Sum with one incoming edge."""

from typing import Any

import numpy as np

from ...fused.wiring import Wiring
from ...native.indexing import bound, distinct, empty, filled, numbered
from ...native.jit import kernel
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate
from .gates import remembered, step


class ChildSumCell(LSTMCell):
    """The blocks are U_i, U_o, U_r and U_f."""

    def __init__(self, input_size: int, hidden_size: int, dropout: float = 0.0) -> None:
        super().__init__(input_size, hidden_size, 4, dropout)

    def block_count(self) -> int:
        return 4

    def reduce_func(self, nodes: Any) -> State:
        h_k, c_k = nodes.mailbox["h"], nodes.mailbox["c"]
        a_ior = nodes.data["a_ior"] + h_k.sum(1) @ self.blocks[:3].flatten(0, 1).T
        a_f = nodes.data["a_f"][:, None] + h_k @ self.blocks[3].T
        h, c = step(a_ior, remembered(a_f, c_k).sum(1), nodes.data.get("keep"))
        return {"h": h, "c": c}

    def wiring(self, edges: EdgeIndex, rows: np.ndarray, levels: np.ndarray) -> Wiring:
        return Wiring(rows, levels, edges.sources, edges.targets, *_wire_up(edges.sources, edges.targets))

    def equation_weights(self) -> State:
        return super().equation_weights() | by_gate("U", self.blocks)


class TopDownCell(ChildSumCell):
    """Child-Sum's weights and equations on parent-to-child edges."""

    direction = "down"

    def wiring(self, edges: EdgeIndex, rows: np.ndarray, levels: np.ndarray) -> Wiring:
        return Wiring(rows, levels, edges.sources, edges.targets, *_wire_down(edges.sources, edges.targets))


@kernel
def _wire_up(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """`Wiring` from the products on: one per parent for i, o and r, then one per child for f."""
    parents, parent_of_edge = distinct(targets, bound(targets))
    children, forget_products = distinct(sources, bound(sources))
    count, edges = len(parents) + len(children), len(sources)
    first_blocks, block_counts = filled(count, 0), filled(count, 3)
    read_sources, read_products = empty(edges + len(children)), empty(edges + len(children))
    for edge in range(edges):
        read_sources[edge], read_products[edge] = sources[edge], parent_of_edge[edge]
        forget_products[edge] += len(parents)
    for child in range(len(children)):
        product = len(parents) + child
        first_blocks[product], block_counts[product] = 3, 1
        read_sources[edges + child], read_products[edges + child] = children[child], product
    return (
        first_blocks, block_counts,
        read_sources, read_products,
        numbered(len(parents)), parents,
        forget_products, filled(edges, 0), numbered(edges),
    )  # fmt: skip


@kernel
def _wire_down(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """`Wiring` from the products on: siblings share their parent's one product."""
    parents, parent_of_edge = distinct(sources, bound(sources))
    return (
        filled(len(parents), 0), filled(len(parents), 4),
        parents, numbered(len(parents)),
        parent_of_edge, targets,
        parent_of_edge, filled(len(sources), 3), numbered(len(sources)),
    )  # fmt: skip
