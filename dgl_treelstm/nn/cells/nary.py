"""The N-ary cell."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...checks import check_choice, check_positive
from ...fused.wiring import Wiring
from ...native.indexing import bound, empty, filled, numbered, take
from ...native.jit import kernel, merged
from ..edge_index import EdgeIndex
from .base import LSTMCell, State, by_gate
from .gates import remembered, step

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
        dropout: float = 0.0,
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
        super().__init__(input_size, hidden_size, blocks, dropout)
        self.max_children, self.forget, self.overflow, self.sparse = (
            int(max_children),
            forget,
            overflow,
            sparse,
        )

    def block_count(self) -> int:
        return self.max_children * (3 + (self.max_children if self.forget == "full" else 1))

    def check(self, edges: EdgeIndex) -> None:
        if self.overflow == "error" and bound(edges.positions) > self.max_children:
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
        h, c = step(
            a_ior, remembered(nodes.data["a_f"][:, None] + from_children, c_l).sum(1), nodes.data.get("keep")
        )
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

    def wiring(self, edges: EdgeIndex, rows: np.ndarray, levels: np.ndarray) -> Wiring:
        products = _wire(*edges[1:], int(self.max_children), self.forget == "full")
        return Wiring(rows, levels, edges.sources, edges.targets, *products)

    def wiring_key(self) -> Hashable:
        return super().wiring_key(), self.max_children, self.forget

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


@kernel
def _wire(
    sources: np.ndarray, targets: np.ndarray, positions: np.ndarray, max_children: int, is_full: bool
) -> tuple[np.ndarray, ...]:
    """`Wiring` from the products on: one for each position that a parent fills."""
    edges, count = len(sources), 0
    read_products, parents, slots = empty(edges), empty(edges), empty(edges)
    for edge in range(edges):
        slot = min(positions[edge], max_children - 1)
        if count == 0 or parents[count - 1] != targets[edge] or slots[count - 1] != slot:
            parents[count], slots[count] = targets[edge], slot
            count += 1
        read_products[edge] = count - 1

    # The products that feed a child's forget gate: all of its parent's, or only its own.
    firsts, ends, widths, first_blocks = numbered(count), empty(count), empty(count), empty(count)
    for product in range(1, count):
        if is_full and parents[product] == parents[product - 1]:
            firsts[product] = firsts[product - 1]
    for product in range(count - 1, -1, -1):
        is_last = product == count - 1 or firsts[product + 1] != firsts[product]
        ends[product] = product + 1 if is_last else ends[product + 1]
        widths[product] = slots[ends[product] - 1] + 1 if is_full else 1
        first_blocks[product] = slots[product] * (3 + (max_children if is_full else 1))
    entry = 0
    for edge in range(edges):
        entry += ends[read_products[edge]] - firsts[read_products[edge]]
    forget_products, forget_offsets, forget_memories = empty(entry), empty(entry), empty(entry)
    entry = 0
    for edge in range(edges):
        own = read_products[edge]
        for product in range(firsts[own], ends[own]):
            forget_products[entry], forget_memories[entry] = product, edge
            forget_offsets[entry] = 3 + (slots[own] if is_full else 0)
            entry += 1
    return (
        first_blocks, _block_counts(widths),
        sources, read_products,
        numbered(count), parents[:count],
        forget_products, forget_offsets, forget_memories,
    )  # fmt: skip


@merged
def _block_counts(widths: np.ndarray) -> np.ndarray:
    """Round rare widths up to a wider one in the batch, so that their products run together."""
    counts, wider = filled(bound(widths), 0), 0
    for product in range(len(widths)):
        counts[widths[product]] += 1
    pooled = empty(len(counts))
    for width in range(len(counts) - 1, 0, -1):
        wasted = -(-counts[width] // width) * (wider - width)
        if counts[width] and (not wider or wasted > _ROWS_PER_READ * (3 + width)):
            wider = width
        pooled[width] = 3 + wider
    return take(pooled, widths)
