"""The fused engine's back end for float32 on a GPU: two launches per level in each direction."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..backend import Backend
from ..layout import Layout
from ..schedule import BLOCKS, OPERAND, ROWS, TERM, Buffers, Gradients, Schedule
from . import gates as triton_gates
from . import products as triton_products


class TritonBackend(Backend):
    def __init__(self, layout: Layout, weights: Tensor, autocast: torch.dtype | None) -> None:
        super().__init__(layout, weights, autocast)
        self.overwrites_terms = layout.exclusive
        self.precision = _precision(autocast)
        self.on_device = torch.cuda.device_of(weights)  # Triton launches on the current device.
        self.compiled: dict[str, tuple[Any, tuple[Any, ...]]] = {}

        plan = layout.schedule
        tile_starts, tiles = _cut(plan.segments, triton_products.SEGMENT_ROWS.value)
        plan = plan._replace(segment_starts=tile_starts[plan.segment_starts], segments=tiles)
        dense, sparse = (_cut(self.spans(kind), triton_products.SPAN_ROWS.value)[1] for kind in (False, True))
        self.dense_tiles, self.sparse_tiles, *tables = self.move(dense, sparse, *plan)
        self.plan = Schedule._make(tables)
        self.step_starts, self.tile_starts = plan.level_starts.tolist(), plan.segment_starts.tolist()
        self.span_tile_count = len(dense)

        # How many programs lie side by side, across a state or the widest product.
        widest = int(layout.spans[:, BLOCKS].max(initial=0)) * self.size
        self.across_gates = _parts(self.size, triton_gates.COLUMNS.value)
        self.across_operands = _parts(self.size, triton_products.COLUMNS.value)
        self.across_terms = _parts(widest, triton_products.COLUMNS.value)

    def bind(self, tensors: Buffers | Gradients) -> Buffers | Gradients:
        self.compiled.clear()
        if isinstance(tensors, Buffers) and tensors.keep is not None:
            others = len(tensors.c) - len(tensors.keep)
            tensors = tensors._replace(keep=torch.nn.functional.pad(tensors.keep, (0, 0, 0, others), value=1))
        # Only what is read can be a view at an odd place, and a copy costs less than compiling for it.
        return type(tensors)(*(t.clone() if t is not None and t.data_ptr() % 16 else t for t in tensors))

    def forward(self, buffers: Buffers, level: int) -> None:
        first, end = self.tile_starts[level : level + 2]
        grid = end - first, self.across_terms, 1
        self._launch(triton_products.multiply, grid, first, self.plan, buffers, self.size, self.precision)
        first, end = self.step_starts[level : level + 2]
        grid = end - first, self.across_gates, 1
        self._launch(triton_gates.forward, grid, first, self.plan, buffers, self.size)

    def backward(self, buffers: Buffers, grads: Gradients, level: int) -> None:
        first, end = self.step_starts[level : level + 2]
        arguments: tuple = self.plan, buffers, grads, grads.h.shape[0], int(self.overwrites_terms), self.size
        self._launch(triton_gates.backward, (end - first, self.across_gates, 1), first, *arguments)
        first, end = self.tile_starts[level : level + 2]
        arguments = self.plan, buffers, grads, self.size, self.precision
        grid = end - first, self.across_operands, 1
        self._launch(triton_products.multiply_backward, grid, first, *arguments)

    def block_gradients(self, out: Tensor, sparse: bool, operands: Tensor, d_terms: Tensor) -> None:
        tiles = self.sparse_tiles if sparse else self.dense_tiles
        arguments = tiles, operands, d_terms, out.zero_(), self.size, self.precision
        grid = self.span_tile_count, self.across_terms, self.across_operands
        self._launch(triton_products.add_block_gradients, grid, 0, *arguments)

    def _launch(self, kernel: Any, grid: tuple[int, int, int], first: int, *arguments: Any) -> None:
        """Start `kernel`, whose `arguments` must stay the same until the next `bind`.

        Only a pass's first launch goes through Triton's dispatch, which inspects every argument.
        """
        if grid[0] == 0:
            return
        with self.on_device:
            if kernel.__name__ in self.compiled:
                compiled, addresses = self.compiled[kernel.__name__]
                compiled[grid](first, *addresses)
            elif (compiled := kernel[grid](first, *arguments)) is not None:  # None in the interpreter.
                self.compiled[kernel.__name__] = compiled, _addresses(arguments)


def _precision(autocast: torch.dtype | None) -> str:
    if autocast in (torch.bfloat16, torch.float16):
        return str(autocast).removeprefix("torch.")
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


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


def _addresses(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_addresses, argument))
    return argument.data_ptr() if isinstance(argument, Tensor) else argument
