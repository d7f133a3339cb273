"""What can be worked out about a batch before its features are known."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..fused.choice import backend_for
from ..fused.frontiers import node_levels
from ..fused.layout import lay_out
from ..fused.passes import Passes
from ..native.cache import SOURCE_DIGEST
from ..native.indexing import filled
from ..native.jit import kernel
from .cells import LSTMCell
from .edge_index import Direction, EdgeIndex

Value = TypeVar("Value")


class Plan:
    """A batch's trees, checked and scheduled. `layer.plan(graph)` makes one, to stand in for the graph.

    It holds a copy of the edges, and no weights or states. Each schedule is filed under all that it depends
    on, so a layer of another kind, size or device just adds its own. A plan can be pickled.

    Args:
        edges: a forest, or one in which repeated subtrees are merged.
        rows: each node's row of the features, or -1 for zeros. By default, node `u` reads row `u`.
        direction: which way the edges run, if the layers should check that.
    """

    def __init__(
        self, edges: EdgeIndex, rows: np.ndarray | None = None, direction: Direction | None = None
    ) -> None:
        if not isinstance(edges, EdgeIndex):
            raise ValueError("make a plan with layer.plan(graph)")
        self.edges = EdgeIndex(edges.size, *[np.ascontiguousarray(ends, np.int64) for ends in edges[1:]])
        self.rows, self.direction = rows, direction
        self.feature_rows = edges.size
        if rows is not None:
            self.rows = rows = np.array(rows, np.int64)
            if rows.shape != (edges.size,) or rows.min(initial=0) < -1:
                raise ValueError(f"rows must be {edges.size} whole numbers from -1 up, one for each node")
            self.feature_rows = int(rows.max(initial=-1)) + 1
        self._on_host: dict[Hashable, Any] = {}
        self._in_process: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_in_process": {}, "source": SOURCE_DIGEST}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Another release's kernels may read their tables differently.
        if state.pop("source") != SOURCE_DIGEST:
            state["_on_host"] = {}
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"Plan(nodes={self.edges.size}, edges={len(self.edges.sources)}, direction={self.direction!r})"

    def remember(self, key: Hashable, make: Callable[[], Value], portable: bool = True) -> Value:
        """What `make` gave for this key. Only what is `portable` is pickled with the plan."""
        made = self._on_host if portable else self._in_process
        if key not in made:
            if torch.is_inference_mode_enabled():
                # A later call might train, and autograd refuses tensors from inference mode.
                with torch.inference_mode(False):
                    made[key] = make()
            else:
                made[key] = make()
        return made[key]

    def reversed(self, with_rows: bool = False) -> "Plan":
        """The parent-to-child plan of a child-to-parent one. Unless `with_rows`, node `u` reads row `u`."""
        rows = self.rows if with_rows else None
        return self.remember(("reversed", rows is None), lambda: Plan(self.edges.reversed(), rows, "down"))

    def per_node(self) -> "Plan":
        """The same edges, with a row of features for each node."""
        if self.rows is None:
            return self
        return self.remember("per node", lambda: Plan(self.edges, None, self.direction))

    def first_nodes(self) -> np.ndarray:
        """The nodes that no edge enters."""
        return self.remember(
            "first nodes",
            lambda: np.flatnonzero(np.bincount(self.edges.targets, minlength=self.edges.size) == 0),
        )

    def prepared(self, cell: LSTMCell, backend: type[Passes], blocks: Tensor, started: bool = False) -> Any:
        """The back end's tables for this cell. If `started`, the first nodes go on from given states."""

        def make() -> Any:
            groups = (
                1
                if started or self.rows is not None
                else backend.group_count(cell.step_count(self.edges), blocks)
            )
            return backend.prepare(self._layouts(cell, groups, started), blocks.shape[1])

        return self.remember((backend, cell.wiring_key(), blocks.shape, started), make)

    def passes(self, cell: LSTMCell, blocks: Tensor, autocast: torch.dtype | None, started: bool) -> Passes:
        backend = backend_for(blocks)
        key = backend, cell.wiring_key(), blocks.shape, started, blocks.dtype, blocks.device, autocast
        return self.remember(
            key,
            lambda: backend(self.prepared(cell, backend, blocks, started), blocks, autocast),
            portable=False,
        )

    def _layouts(self, cell: LSTMCell, groups: int, started: bool) -> list[np.ndarray]:
        edges = self.edges
        levels = self.remember("levels", lambda: node_levels(edges.size, edges.sources, edges.targets))
        rows = np.arange(edges.size) if self.rows is None else self.rows
        given = cell.start_states + (len(self.first_nodes()) if started else 0)
        if groups == 1:
            edges = edges.entered_from_outside(self.first_nodes()) if started else edges
            return [lay_out(cell.wiring(edges, rows, levels), edges.size, self.feature_rows, given)]
        layouts, nodes = [], _cuts(edges.size, edges.sources, edges.targets, groups)
        cuts = zip(nodes.tolist(), edges.targets.searchsorted(nodes).tolist(), strict=True)
        for (first, low), (end, high) in pairwise(cuts):
            size, sources, targets = end - first, edges.sources[low:high], edges.targets[low:high]
            own = EdgeIndex(size, sources - first, targets - first, edges.positions[low:high])
            layouts.append(lay_out(cell.wiring(own, rows[:size], levels[first:end]), size, size, given))
        return layouts


@kernel
def _cuts(size: int, sources: np.ndarray, targets: np.ndarray, groups: int) -> np.ndarray:
    """The bounds of up to `groups` nearly equal ranges of nodes, with no edge from one to another."""
    reaches = filled(size, 0)
    for edge in range(len(sources)):
        low, high = min(sources[edge], targets[edge]), max(sources[edge], targets[edge])
        reaches[low] = max(reaches[low], high)
    cuts, count, reach, previous = filled(groups + 1, 0), 1, 0, 0
    for node in range(1, size + 1):
        reach = max(reach, reaches[node - 1])
        if reach < node:
            # Cut before the last tree, if most of it lies past the ideal place.
            if count < groups and previous > 0 and (previous + node) * groups > 2 * size * count:
                cuts[count] = previous
                count += 1
            previous = node
    cuts[count] = size
    return cuts[: count + 1]
