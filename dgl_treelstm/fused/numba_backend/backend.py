"""The fused engine's back end for float32 on the CPU.

A large batch is cut into groups of whole trees. Each thread takes its groups through all their levels, so
that the terms stay in cache and nobody waits between levels. A lone group's phases are shared out instead.
"""

from bisect import bisect
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from ...native.blas import sgemm_address
from ...native.jit import address_of
from ...native.matmul import multiply_address, pack
from ...native.threads import part_count
from ...native.tiles import PANEL_WIDTH, Matrix
from ..layout import sizes_of, spans_of, touched_blocks
from ..passes import Call, Passes, States, block_gradient
from ..wiring import Weights
from . import phases, walk
from .memory import Memory
from .work import Work, panel_floats

# Larger groups fall out of the cache, and smaller ones read the weights too often.
_GROUP_NODES = 400
# Lanes are worth it while the fullest has at most this many times the average.
_IMBALANCE = 1.3
# Packing the blocks ahead pays when each meets this many operands, on average.
_PACKED_USES = 48


class NumbaBackend(Passes):
    uses_blas = False

    @classmethod
    def group_count(cls, nodes: int, blocks: Tensor) -> int:
        # Every lane needs a gradient of its own, so large weights call for large groups.
        group_nodes = max(_GROUP_NODES, blocks.shape[0] * blocks.shape[1] // 6)
        if 3 * nodes < group_nodes:
            return 1
        # A DataLoader's worker has one thread, but plans for a process that has all.
        lanes = numba.config.NUMBA_NUM_THREADS if torch.utils.data.get_worker_info() else part_count()
        if 6 * nodes < lanes * group_nodes:
            return 1
        return lanes * max(1, round(nodes / (lanes * group_nodes)))

    @classmethod
    def prepare(cls, layouts: list[np.ndarray], size: int) -> list[np.ndarray]:
        return layouts

    def __init__(self, layouts: list[np.ndarray], blocks: Tensor, autocast: torch.dtype | None) -> None:
        self.layouts, self.groups = layouts, [sizes_of(layout) for layout in layouts]
        self.addresses = [layout.ctypes.data for layout in layouts]
        self.block_count, self.size, _ = blocks.shape
        self.node_starts = [0, *accumulate(group.nodes for group in self.groups)]
        # In rows of H: the operands, the terms, and c.
        self.heights = [group.operands + group.terms + group.steps + group.given for group in self.groups]
        self.forget_rows = max([group.bias_term - 3 * group.feature_rows for group in self.groups])
        self.states = max([group.steps + group.given for group in self.groups])
        self.has_extra_states = any([group.steps + group.given > group.nodes for group in self.groups])
        self.overwrites_terms = any([group.exclusive for group in self.groups])
        uses = sum([group.terms - group.product_term for group in self.groups])
        self.packs = uses >= _PACKED_USES * self.block_count and not self.uses_blas

    def run_forward(self, call: Call, feat: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        (lane_starts, parts), memory, size, nodes = self._lanes(), Memory(), self.size, self.node_starts[-1]
        shared = self._shared(memory, weights, False)
        h, out_h = memory.tensor(nodes, size)
        c, out_c = memory.tensor(nodes, size) if call.with_memory else (None, 0)
        saved, stored = memory.tensor(sum(self.heights), size) if call.differentiated else (None, 0)
        inputs, works = (memory.address(feat), memory.address(call.keep), weights.input.shape[1]), []
        rooms = (
            self.forget_rows * inputs[2],
            self.has_extra_states * self.states * size,
            0 if stored else max(self.heights) * size,
        )
        scratch = memory.scratch(*rooms * (len(lane_starts) - 1))
        for lane, (first, end) in enumerate(pairwise(lane_starts)):
            gathered, states, room = scratch[3 * lane : 3 * lane + 3]
            for number in range(first, end):
                offset = 4 * size * self.node_starts[number]
                own = self._own(number, *inputs, stored or room)
                own_h = states if self.has_extra_states else out_h + offset
                outputs = own_h, out_h + offset, out_c and out_c + offset
                works.append(Work(*shared, *own, gathered, *outputs))  # type: ignore[call-arg]
                stored = stored and stored + 4 * size * self.heights[number]
        walk.run(works, lane_starts, parts, False)
        return (h, c), () if saved is None else (saved,)

    def run_backward(
        self, call: Call, feat: Tensor, weights: Weights, saved: list[Tensor], d_h: Tensor | None,
        d_c: Tensor | None, needs: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:  # fmt: skip
        (lane_starts, parts), memory, size, width = self._lanes(), Memory(), self.size, weights.input.shape[1]
        needs_feat, needs_weight, _, needs_blocks, needs_second_bias, needs_start = needs
        shared, stored = self._shared(memory, weights, True), memory.address(saved[0])
        d_feat, out = memory.tensor(*feat.shape) if needs_feat else (None, 0)
        inputs, works = (memory.address(feat), memory.address(call.keep), width), []
        upstream = memory.address(d_h), memory.address(d_c)
        touched, slots = self._sparse_blocks if call.sparse else (None, None)
        # Each lane adds up the gradients of the two biases, W, the blocks and the given states in a row.
        blocks = needs_blocks * (self.block_count if touched is None else len(touched))
        counts = 8 * size, needs_weight * 4 * size * width, blocks * size**2, 2 * self.groups[0].given * size
        starts = [0, *accumulate(counts)]
        sums, row = memory.tensor(len(lane_starts) - 1, starts[-1])
        operands = max([group.operands for group in self.groups])
        terms = max([0 if group.exclusive else group.terms for group in self.groups])
        rooms = *[self.forget_rows * width] * 2, operands * size, terms * size, self.states * size
        scratch = memory.scratch(*rooms * (len(lane_starts) - 1))
        for lane, (first, end) in enumerate(pairwise(lane_starts)):
            gathered, d_gathered, d_operands, d_terms, d_states = scratch[5 * lane : 5 * lane + 5]
            d_biases, d_weight, d_blocks, d_start = [
                count and row + 4 * start for start, count in zip(starts, counts, strict=False)
            ]
            for number in range(first, end):
                node, own = self.node_starts[number], self._own(number, *inputs, stored)
                own_d_terms = own[-2] if self.groups[number].exclusive else d_terms
                works.append(Work(  # type: ignore[call-arg]
                    *shared, *own, gathered, 0, 0, 0, *[at and at + 4 * size * node for at in upstream],
                    out and out + 4 * width * node, d_operands, own_d_terms,
                    d_states, d_gathered, d_weight, d_biases, d_blocks, d_start, memory.address(slots),
                    starts[-1] if number == first else 0,
                ))  # fmt: skip
                stored += 4 * size * self.heights[number]
            row += 4 * starts[-1]
        walk.run(works, lane_starts, parts, True)
        del memory, saved[:]

        total = (sums if len(sums) == 1 else sums.sum(0)).numpy().ravel()

        def piece(wanted: bool, start: int, *shape: int) -> Any:
            return torch.from_numpy(np.ndarray(shape, np.float32, total, 4 * start)) if wanted else None

        d_recurrent = piece(needs_blocks, starts[2], blocks, size, size)
        return (
            d_feat,
            piece(needs_weight, starts[1], 4 * size, width),
            piece(True, 0, 4 * size),
            block_gradient(d_recurrent, touched, self.block_count) if needs_blocks else None,
            piece(needs_second_bias, 4 * size, 4 * size),
            None if weights.start is None else piece(needs_start, starts[3], *weights.start.shape),
        )

    def _lanes(self) -> tuple[list[int], int]:
        """Where each lane's groups start and the last ends, and into how many parts a phase is cut."""
        # BLAS brings its own threads.
        count, parts, nodes = len(self.groups), 1 if self.uses_blas else part_count(), self.node_starts
        if 1 < parts <= count:
            middles = [first + end for first, end in pairwise(nodes)]
            starts = sorted({bisect(middles, 2 * nodes[-1] * lane / parts) for lane in range(parts + 1)})
            if (
                max(nodes[end] - nodes[first] for first, end in pairwise(starts)) * parts
                <= _IMBALANCE * nodes[-1]
            ):
                return starts, 1
        return [0, count], parts

    def _shared(self, memory: Memory, weights: Weights, is_backward: bool) -> tuple[int, ...]:
        """The fields of `Work` that all groups have in common."""
        addresses = [memory.address(weight) for weight in weights]
        packed = self._pack(memory, addresses[2], is_backward) if self.packs else 0
        kernels = multiply_address(), sgemm_address() if self.uses_blas else 0, _phase_address(is_backward)
        return self.size, weights.input.shape[1], *kernels, *addresses, packed, self.block_count

    def _own(self, number: int, feat: int, keep: int, width: int, room: int) -> tuple[int, ...]:
        """The fields of `Work` from `layout` to `c`, for a group whose buffers lie at `room`."""
        group, node, row = self.groups[number], self.node_starts[number], 4 * self.size
        terms = room + row * group.operands
        keep = keep and keep + row * node
        return self.addresses[number], feat + 4 * width * node, keep, room, terms, terms + row * group.terms

    def _pack(self, memory: Memory, blocks: int, is_backward: bool) -> int:
        size, count = self.size, 1 if is_backward else self.block_count
        rows = self.block_count * size // count
        floats = panel_floats(rows) * -(-size // PANEL_WIDTH)
        (packed,) = memory.scratch(count * floats)
        for block in range(count):
            right = Matrix(blocks + 4 * block * size**2, *((size, 1) if is_backward else (1, size)))
            pack(packed + 4 * block * floats, panel_floats(rows), right, rows, size)
        return packed

    @cached_property
    def _sparse_blocks(self) -> tuple[Tensor, Tensor]:
        """The blocks that the batch touches, and each block's place among them."""
        touched = touched_blocks(np.concatenate([spans_of(layout) for layout in self.layouts]))
        return torch.from_numpy(touched), torch.from_numpy(touched.searchsorted(np.arange(self.block_count)))


class NumbaBlasBackend(NumbaBackend):
    """For processors that our products are not tuned for: the large ones go to BLAS."""

    uses_blas = True


@cache
def _phase_address(is_backward: bool) -> int:
    return address_of(phases.backward if is_backward else phases.forward, *[0] * 5)
