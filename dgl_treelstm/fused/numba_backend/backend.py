"""The fused engine's back end for float32 on the CPU.

A large batch is cut into groups of whole trees. Each thread takes its groups through all their levels, so
that the terms stay in cache and nobody waits between levels. A lone group's phases are shared out instead.
"""

from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ...native.blas import sgemm_address
from ...native.jit import address_of
from ...native.matmul import multiply_address, pack_address
from ...native.tiles import PANEL_WIDTH
from ..layout import sizes_of, spans_of, touched_blocks
from ..passes import Call, Passes, States, block_gradient
from ..wiring import Weights
from . import lanes, phases, walk
from .memory import Memory
from .work import Work, panel_floats

# Packing the blocks ahead pays when each meets this many operands, on average, and the copy stays in cache.
_PACKED_USES, _PACKED_FLOATS = 48, 2**20


class NumbaBackend(Passes):
    """Offsets and addresses count bytes, and heights count rows of H floats."""

    uses_blas = False
    group_count = staticmethod(lanes.group_count)

    @classmethod
    def prepare(cls, layouts: list[np.ndarray], size: int) -> list[np.ndarray]:
        return layouts

    def __init__(self, layouts: list[np.ndarray], blocks: Tensor, autocast: torch.dtype | None) -> None:
        self.layouts, self.groups = layouts, [(layout.ctypes.data, sizes_of(layout)) for layout in layouts]
        self.block_count, self.size, _ = blocks.shape
        # Where each group's nodes start, and its operands, terms and c among those that are saved.
        self.node_starts, self.saved_starts = [0], [0]
        # The most that any group needs.
        self.height = self.states = self.operands = self.forget_rows = self.shared_terms = 0
        uses = 0
        for _, group in self.groups:
            height = group.operands + group.terms + group.steps + group.given
            self.node_starts.append(self.node_starts[-1] + group.nodes)
            self.saved_starts.append(self.saved_starts[-1] + height)
            self.height, self.operands = max(self.height, height), max(self.operands, group.operands)
            self.forget_rows = max(self.forget_rows, group.bias_term - 3 * group.feature_rows)
            self.states = max(self.states, group.steps + group.given)
            uses += group.terms - group.product_term
            if group.exclusive:
                self.overwrites_terms = True
            else:
                self.shared_terms = max(self.shared_terms, group.terms)
        self.given = group.given
        self.has_only_nodes = all([sizes.steps + sizes.given == sizes.nodes for _, sizes in self.groups])
        floats = self.block_count * panel_floats(self.size) * -(-self.size // PANEL_WIDTH)
        pays = uses >= _PACKED_USES * self.block_count and floats <= _PACKED_FLOATS and not self.uses_blas
        self.packed_floats = floats if pays else 0

    def run_forward(self, call: Call, feat: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        (lane_starts, parts), memory = lanes.divide(self.node_starts), Memory(call.differentiated)
        size, width, nodes = self.size, weights.input.shape[1], self.node_starts[-1]
        common = self._common(memory, weights, width, False)
        per_node = memory.address(feat), memory.address(call.keep), width
        h, h_at = memory.tensor(nodes, size)
        c, c_at = memory.tensor(nodes, size) if call.with_memory else (None, 0)
        saved, saved_at = memory.buffer(self.saved_starts[-1], size) if call.differentiated else (None, 0)
        works = []
        for first, end in pairwise(lane_starts):
            packed, gathered, states, reused = memory.scratch(
                self.packed_floats,
                self.forget_rows * width,
                0 if self.has_only_nodes else self.states * size,
                0 if call.differentiated else self.height * size,
            )
            for number in range(first, end):
                offset = 4 * size * self.node_starts[number]
                room = saved_at + 4 * size * self.saved_starts[number] if call.differentiated else reused
                works.append(
                    Work(  # type: ignore[misc]
                        *common,
                        *self._own(number, room, *per_node),
                        gathered=gathered,
                        packed=self.packed_floats and packed,
                        pack=self.packed_floats and number == first and pack_address(),
                        h=h_at + offset if self.has_only_nodes else states,
                        out_h=h_at + offset,
                        out_c=c_at and c_at + offset,
                    )
                )
        self._walk(works, lane_starts, parts, False)
        return (h, c), () if saved is None else (saved,)

    def run_backward(
        self, call: Call, feat: Tensor, weights: Weights, saved: list[Tensor], d_h: Tensor | None,
        d_c: Tensor | None, needs: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:  # fmt: skip
        needs_feat, needs_weight, _, needs_blocks, needs_second_bias, needs_start = needs
        (lane_starts, parts), memory = lanes.divide(self.node_starts), Memory(call.differentiated)
        size, width = self.size, weights.input.shape[1]
        common = self._common(memory, weights, width, True)
        per_node = memory.address(feat), memory.address(call.keep), width
        saved_at, d_h_at, d_c_at = memory.address(saved.pop()), memory.address(d_h), memory.address(d_c)
        d_feat, d_feat_at = memory.tensor(*feat.shape) if needs_feat else (None, 0)
        touched, slots = self._sparse_blocks if call.sparse else (None, None)
        # A lane adds up its gradients in one row: the two biases', the given states', the blocks', then W's.
        blocks = needs_blocks * (self.block_count if touched is None else len(touched))
        start_offset, blocks_offset = 32 * size, 32 * size + 8 * self.given * size
        weight_offset = blocks_offset + 4 * blocks * size * size
        row_floats = weight_offset // 4 + needs_weight * 4 * size * width
        lane_count, gathered_floats = len(lane_starts) - 1, self.forget_rows * width
        sums, row = (memory.tensor if lane_count == 1 else memory.buffer)(lane_count, row_floats)
        works = []
        for first, end in pairwise(lane_starts):
            packed, gathered, d_gathered, d_operands, d_terms, d_states = memory.scratch(
                self.packed_floats, gathered_floats, gathered_floats, self.operands * size,
                self.shared_terms * size, self.states * size,
            )  # fmt: skip
            for number in range(first, end):
                node = self.node_starts[number]
                *own, terms, c = self._own(number, saved_at + 4 * size * self.saved_starts[number], *per_node)
                works.append(
                    Work(  # type: ignore[misc]
                        *common,
                        *own,
                        terms=terms,
                        c=c,
                        gathered=gathered,
                        packed=self.packed_floats and packed,
                        pack=self.packed_floats and number == first and pack_address(),
                        d_out_h=d_h_at and d_h_at + 4 * size * node,
                        d_out_c=d_c_at and d_c_at + 4 * size * node,
                        d_feat=d_feat_at and d_feat_at + 4 * width * node,
                        d_operands=d_operands,
                        d_terms=terms if self.groups[number][1].exclusive else d_terms,
                        d_c=d_states,
                        d_gathered=d_gathered,
                        d_biases=row,
                        d_start=row + start_offset,
                        d_blocks=blocks and row + blocks_offset,
                        d_weight=row + weight_offset if needs_weight else 0,
                        slots=memory.address(slots),
                        uncleared=weight_offset // 4 if number == first else 0,
                    )
                )
            row += 4 * row_floats
        self._walk(works, lane_starts, parts, True)
        del memory
        total = _total(sums).numpy()

        def piece(offset: int, *shape: int) -> Tensor:
            return torch.from_numpy(np.ndarray(shape, np.float32, total, offset))

        return (
            d_feat,
            piece(weight_offset, 4 * size, width) if needs_weight else None,
            piece(0, 4 * size),
            block_gradient(piece(blocks_offset, blocks, size, size), touched, self.block_count)
            if needs_blocks
            else None,
            piece(16 * size, 4 * size) if needs_second_bias else None,
            piece(start_offset, *weights.start.shape) if needs_start and weights.start is not None else None,
        )

    def _walk(self, *arguments: Any) -> None:
        walk.run(*arguments)

    def _common(self, memory: Memory, weights: Weights, width: int, is_backward: bool) -> tuple[int, ...]:
        """The fields of `Work` before `layout`."""
        kernels = multiply_address(), sgemm_address() if self.uses_blas else 0, _phase_address(is_backward)
        return self.size, width, *kernels, *map(memory.address, weights), self.block_count

    def _own(self, number: int, room: int, feat: int, keep: int, width: int) -> tuple[int, ...]:
        """The fields of `Work` from `layout` to `c`, for a group whose buffers lie at `room`."""
        (layout, group), node, row = self.groups[number], self.node_starts[number], 4 * self.size
        terms = room + row * group.operands
        return (
            layout,
            feat + 4 * width * node,
            keep and keep + row * node,
            room,
            terms,
            terms + row * group.terms,
        )

    @cached_property
    def _sparse_blocks(self) -> tuple[Tensor, Tensor]:
        """The blocks that the batch touches, and each block's place among them."""
        touched = touched_blocks(np.concatenate([spans_of(layout) for layout in self.layouts]))
        return torch.from_numpy(touched), torch.from_numpy(touched.searchsorted(np.arange(self.block_count)))


class NumbaBlasBackend(NumbaBackend):
    """For processors that our products are not tuned for: the large ones go to BLAS."""

    uses_blas = True

    def _walk(self, *arguments: Any) -> None:
        with _blas_libraries().limit(limits=1):  # Our own threads call it.
            walk.run(*arguments)


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _total(rows: Tensor) -> Tensor:
    if rows.shape[0] == 2:
        return rows[0] + rows[1]  # Several times as fast as `sum`.
    return rows if rows.shape[0] == 1 else rows.sum(0)


@cache
def _phase_address(is_backward: bool) -> int:
    return address_of(phases.backward if is_backward else phases.forward, *[0] * 5)
