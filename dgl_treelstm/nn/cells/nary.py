"""The N-ary cell."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...checks import check_choice, check_positive
from ...fused.torch_backend.gates import remembered, step
from ...fused.wiring import Wiring
from ...native.indexing import ranks_in_runs
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate

MAX_WEIGHTS = 2**30
# Reading a position's weights once more costs about as much as multiplying this many rows by them.
_ROWS_PER_READ = 8


class NaryCell(LSTMCell):
    """Position `l` has the blocks U_i[l], U_o[l], U_r[l], then U_f[k, l] for every k (or only k = l).

    So a child of a node with `w` children meets `3 + w` consecutive blocks, and the rest lie untouched.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        max_children: int = 2,
        forget: str = "full",
        overflow: str = "error",
        sparse: bool = False,
    ) -> None:
        check_positive(hidden_size=hidden_size, max_children=max_children)
        check_choice("forget", forget, ("full", "diagonal"))
        check_choice("overflow", overflow, ("error", "share"))
        blocks = int(max_children) * (3 + (int(max_children) if forget == "full" else 1))
        if (count := blocks * int(hidden_size) ** 2) > MAX_WEIGHTS:
            raise ValueError(
                f"max_children={max_children} and hidden_size={hidden_size} need {count:,} weights, and the "
                f'limit is {MAX_WEIGHTS:,}: lower max_children with overflow="share", lower hidden_size, '
                'or use forget="diagonal"'
            )
        super().__init__(input_size, hidden_size, blocks)
        self.max_children, self.forget, self.overflow, self.sparse = (
            int(max_children),
            forget,
            overflow,
            sparse,
        )

    def check(self, edges: EdgeIndex) -> None:
        if self.overflow == "error" and edges.positions.max(initial=0) >= self.max_children:
            edge = edges.positions.argmax()
            raise ValueError(
                f"node {edges.targets[edge]} needs {edges.positions[edge] + 1} positions for its children, "
                f'but max_children is {self.max_children}: raise it, or pass overflow="share"'
            )

    def reduce_func(self, nodes: Any) -> State:
        h_l, c_l = self._by_position(nodes.mailbox)
        width = h_l.shape[1]
        u = self._position_blocks()[:width]
        a_ior = nodes.data["a_ior"] + torch.einsum("lgij,nlj->ngi", u[:, :3], h_l).flatten(1)
        if self.forget == "full":
            from_children = torch.einsum("lkij,nlj->nki", u[:, 3 : 3 + width], h_l)
        else:
            from_children = torch.einsum("kij,nkj->nki", u[:, 3], h_l)
        h, c = step(a_ior, remembered(nodes.data["a_f"][:, None] + from_children, c_l).sum(1))
        return {"h": h, "c": c}

    def _by_position(self, mailbox: State) -> list[Tensor]:
        """`h` and `c` at each position: zeros for an absent child, and sums where children share one."""
        h = mailbox["h"]
        positions = mailbox.get("position", torch.arange(h.shape[1], device=h.device).expand(h.shape[:2]))
        width = int(positions.max()) + 1
        if width > self.max_children and self.overflow == "error":
            raise ValueError(f'a node needs {width} positions: raise max_children, or pass overflow="share"')
        slots = positions.long().clamp(max=self.max_children - 1)[..., None].expand_as(h)
        absent = h.new_zeros(len(h), min(width, self.max_children), self.hidden_size)
        return [absent.scatter_add(1, slots, mailbox[name]) for name in ("h", "c")]

    def _position_blocks(self) -> Tensor:
        return self.blocks.unflatten(0, (self.max_children, -1))

    def wiring(self, edges: EdgeIndex, rows: np.ndarray) -> Wiring:
        # One product for each position that a parent fills.
        slots = np.minimum(edges.positions, self.max_children - 1)
        opens_product = ranks_in_runs(edges.targets * self.max_children + slots) == 0
        product_of_edge = np.cumsum(opens_product) - 1
        parents, product_slots = edges.targets[opens_product], slots[opens_product]
        memories = np.arange(len(slots))
        if self.forget == "full":
            # Each child's forget gate reads all of its parent's products.
            ends = np.searchsorted(parents, parents, side="right")
            block_counts = 3 + _pooled_widths(product_slots[ends - 1] + 1)
            firsts = np.searchsorted(parents, edges.targets)
            forget_memories = np.repeat(memories, ends[product_of_edge] - firsts)
            forget_products = firsts[forget_memories] + ranks_in_runs(forget_memories)
            forget_offsets = 3 + slots[forget_memories]
        else:
            block_counts = np.full(len(parents), 4)
            forget_memories, forget_products, forget_offsets = (
                memories,
                product_of_edge,
                np.full(len(memories), 3),
            )
        return Wiring(
            rows=rows,
            earlier_steps=edges.sources,
            later_steps=edges.targets,
            memory_sources=edges.sources,
            memory_steps=edges.targets,
            product_first_blocks=product_slots * (len(self.blocks) // self.max_children),
            product_block_counts=block_counts,
            read_sources=edges.sources,
            read_products=product_of_edge,
            gate_products=np.arange(len(parents)),
            gate_steps=parents,
            forget_products=forget_products,
            forget_offsets=forget_offsets,
            forget_memories=forget_memories,
        )

    def equation_weights(self) -> State:
        u = self._position_blocks()
        if self.forget == "full":
            u_f = u[:, 3:].transpose(0, 1)
        else:
            u_f = torch.diag_embed(u[:, 3].movedim(0, -1), dim1=0, dim2=1)
        return super().equation_weights() | by_gate("U", (*u[:, :3].unbind(1), u_f))

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, {self.max_children}, forget={self.forget!r}, overflow={self.overflow!r}"
        )


def _pooled_widths(widths: np.ndarray) -> np.ndarray:
    """Round rare widths up to a wider one in the batch, so that their products run together."""
    counts = np.bincount(widths)
    pooled, wider = np.arange(len(counts)), 0
    for width in np.flatnonzero(counts)[::-1].tolist():
        wasted = -(-counts[width] // width) * (wider - width)
        if not wider or wasted > _ROWS_PER_READ * (3 + width):
            wider = width
        pooled[width] = wider
    return pooled[widths]
