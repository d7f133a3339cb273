"""The fused engine's back end for float32 on a GPU: two launches per level in each direction."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from ..backend import DeviceBackend, Prepared, Walked
from ..layout import Layout
from ..passes import Call, States
from ..schedule import BLOCKS, OPERAND, ROWS, TERM, Schedule
from ..wiring import Weights
from . import gates, products
from .buffers import Buffers, Gradients

# A kernel's number in a list of kernels, its grid, and its first step or tile.
Launch = tuple[int, tuple[int, int, int], int]
# By kernel and by all that it is specialised on. Triton's own dispatch would inspect every argument again.
_compiled: dict[tuple, Any] = {}


class TritonBackend(DeviceBackend):
    @classmethod
    def plan(cls, layout: Layout, sparse_spans: np.ndarray, size: int) -> tuple[list[np.ndarray], Any]:
        plan = layout.schedule
        tile_starts, tiles = _cut(plan.segments, products.SEGMENT_ROWS.value)
        plan = plan._replace(segment_starts=tile_starts[plan.segment_starts], segments=tiles)
        dense, sparse = (_cut(spans, products.SPAN_ROWS.value)[1] for spans in (layout.spans, sparse_spans))
        given_starts = plan.use_starts[layout.sizes.steps :]
        given_owners = np.arange(layout.sizes.given).repeat(np.diff(given_starts))

        # How many programs lie side by side, across a state or the widest product.
        across_gates, across_operands = (
            _parts(size, gates.COLUMNS.value),
            _parts(size, products.COLUMNS.value),
        )
        across_terms = _parts(int(layout.spans[:, BLOCKS].max(initial=0)) * size, products.COLUMNS.value)
        forward, backward = list[Launch](), list[Launch]()
        bounds = (pairwise(starts.tolist()) for starts in (plan.segment_starts, plan.level_starts))
        for (tile, tiles_end), (step, steps_end) in zip(*bounds, strict=True):
            for launches, across in (forward, across_terms), (backward, across_operands):
                launches.append((0, (tiles_end - tile, across, 1), tile))
                launches.append((1, (steps_end - step, across_gates, 1), step))
        blocks = [(0, (len(dense), across_terms, across_operands), 0)]
        on_host = [[launch for launch in each if launch[1][0]] for each in (forward, backward[::-1], blocks)]
        return [dense, sparse, plan.uses[given_starts[0] :], given_owners, *plan], on_host

    def __init__(self, prepared: Prepared, blocks: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(prepared, blocks, autocast)
        self.overwrites_terms, self.autocast = bool(self.sizes.exclusive), autocast
        self.forward_launches, self.backward_launches, self.block_launches = prepared.on_host
        self.span_tiles, (self.given_uses, self.given_owners) = self.tables[:2], self.tables[2:4]
        self.schedule = Schedule._make(self.tables[4:])
        self.schedule_addresses = tuple(table.data_ptr() for table in self.tables[4:])

    def walk(self, call: Call, terms: Tensor, weights: Weights) -> tuple[States, tuple[Tensor, ...]]:
        sizes, size = self.sizes, self.size
        h, c = (self.empty(sizes.steps + sizes.given, size) for _ in "hc")
        if weights.start is not None:
            h[sizes.steps :], c[sizes.steps :] = weights.start
        operands = self.empty(sizes.operands, size)
        shared = self.schedule, self._buffers(call, weights, operands, terms, h, c)
        kernels = (
            (products.multiply, (*shared, size, _precision(self.autocast))),
            (gates.forward, (*shared, size)),
        )
        self._launch(call, kernels, self.forward_launches)
        # The caller may change these in place. The backward pass reads `c`, but not `h`.
        h = h if h.shape[0] == sizes.nodes else h[: sizes.nodes].clone()
        return (h, c[: sizes.nodes].clone() if call.with_memory else None), (operands, terms, c)

    def walk_back(
        self, call: Call, weights: Weights, saved: list[Tensor], d_h: Tensor | None, d_c: Tensor | None,
        needs_blocks: bool,
    ) -> Walked:  # fmt: skip
        (operands, terms, c), size, precision = saved, self.size, _precision(self.autocast)
        d_h = c.new_zeros(1, size) if d_h is None else _aligned(d_h)
        d_terms = terms if self.overwrites_terms else torch.zeros_like(terms)
        grads = Gradients(torch.empty_like(operands), d_terms, d_h, torch.zeros_like(c))
        if d_c is not None:
            grads.c[: len(d_c)] = d_c
        shared = self.schedule, self._buffers(call, weights, operands, terms, c, c), grads
        kernels: Any = (
            (products.multiply_backward, (*shared, size, precision)),
            (gates.backward, (*shared, d_h.shape[0], int(self.overwrites_terms), size)),
        )
        self._launch(call, kernels, self.backward_launches)
        d_start = d_blocks = None
        if weights.start is not None:
            given, used = grads.c[self.sizes.steps :], grads.operands.index_select(0, self.given_uses)
            d_start = torch.stack((torch.zeros_like(given).index_add_(0, self.given_owners, used), given))
        if needs_blocks:
            d_blocks = self.zero_blocks(call.sparse)
            arguments = self.span_tiles[call.sparse], operands, d_terms, d_blocks, size, precision
            self._launch(call, [(products.add_block_gradients, arguments)], self.block_launches)
        return Walked(d_terms, d_start, d_blocks)

    def _buffers(
        self, call: Call, weights: Weights, operands: Tensor, terms: Tensor, h: Tensor, c: Tensor
    ) -> Buffers:
        keep = call.keep
        if keep is not None:
            keep = torch.nn.functional.pad(keep, (0, 0, 0, c.shape[0] - keep.shape[0]), value=1)
        return Buffers(_aligned(weights.blocks), operands, terms, h, c, keep)

    def _launch(self, call: Call, kernels: Any, launches: list[Launch]) -> None:
        """Start the `launches` in turn. `kernels` pairs each kernel with its arguments after the first."""
        with torch.cuda.device(self.device.index if self.device.type == "cuda" else -1):
            if triton.knobs.runtime.interpret:
                for number, grid, first in launches:
                    kernels[number][0][grid](first, *kernels[number][1])
                return
            key = self.device, self.size, _precision(self.autocast), call.keep is None
            ready = [
                (self._compile(kernel, arguments, key), [*map(self._address, arguments)])
                for kernel, arguments in kernels
            ]
            driver = triton.runtime.driver.active
            stream = driver.get_current_stream(driver.get_current_device())
            for number, grid, first in launches:
                compiled, addresses = ready[number]
                compiled[grid](first, *addresses, stream=stream)

    def _address(self, argument: Any) -> Any:
        if argument is self.schedule:
            return self.schedule_addresses
        if isinstance(argument, tuple):
            return tuple([part if part is None else part.data_ptr() for part in argument])
        return argument.data_ptr() if isinstance(argument, Tensor) else argument

    @staticmethod
    def _compile(kernel: Any, arguments: tuple, key: tuple) -> Any:
        if (compiled := _compiled.get((kernel.__name__, key))) is None:
            compiled = _compiled[kernel.__name__, key] = kernel.warmup(0, *arguments, grid=(1, 1, 1))
        return compiled


def _aligned(tensor: Tensor) -> Tensor:
    """A copy costs less than compiling for a view at an odd place."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor


def _precision(autocast: torch.dtype | None) -> str:
    if autocast in (torch.bfloat16, torch.float16):
        return str(autocast).removeprefix("torch.")
    matmul = torch.backends.cuda.matmul
    is_tf32 = matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    return "tf32" if is_tf32 else "ieee"


def _cut(runs: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut segments or spans to at most `height` rows. Returns each one's first tile, and the tiles."""
    counts = _parts(runs[:, ROWS], height)
    starts = np.concatenate(([0], counts.cumsum()))
    tiles = runs.repeat(counts, axis=0)
    skipped = (np.arange(len(tiles)) - starts[:-1].repeat(counts)) * height
    tiles[:, OPERAND] += skipped
    tiles[:, TERM] += skipped * tiles[:, BLOCKS]
    tiles[:, ROWS] = np.minimum(tiles[:, ROWS] - skipped, height)
    return starts, tiles


def _parts(total: Any, part: int) -> Any:
    return (total + part - 1) // part
