"""A checked forest's edges as plain arrays: what the cells and engines work from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from dgl import heterograph_index

from ..native.indexing import filled, group, ranks_in_runs, take
from ..native.jit import kernel
from ..trees.forest import Direction


class EdgeIndex(NamedTuple):
    """Edges sorted by the node that they enter, then by position. A source may feed several nodes."""

    size: int
    sources: np.ndarray
    targets: np.ndarray
    positions: np.ndarray

    def reversed(self) -> "EdgeIndex":
        """The parent-to-child edges of a child-to-parent forest."""
        return ordered_edges(self.size, self.targets, self.sources)

    def entered_from_outside(self, nodes: np.ndarray) -> "EdgeIndex":
        """With an edge into each of these nodes, which had none. The sources are numbered from `size` on."""
        places = self.targets.searchsorted(nodes)
        added: Any = self.size + np.arange(len(nodes)), nodes, 0
        return EdgeIndex(
            self.size, *(np.insert(old, places, new) for old, new in zip(self[1:], added, strict=True))
        )


def ordered_edges(size: int, sources: np.ndarray, targets: np.ndarray) -> EdgeIndex:
    """An edge index in which a node's incoming edges keep the order given."""
    return EdgeIndex(size, *_by_target(size, sources, targets))


@kernel
def _by_target(size: int, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    order = group(targets, size)[1]
    targets = take(targets, order)
    return take(sources, order), targets, ranks_in_runs(targets)


def edge_index_of(graph: Any, direction: Direction, positions: Any = None) -> EdgeIndex:
    """Read a DGLGraph's edges, and refuse anything but a forest that runs in `direction`."""
    if not hasattr(graph, "is_homogeneous"):
        raise ValueError(f"expected a DGLGraph, got {type(graph).__name__}: build one with to_graph(trees)")
    if not graph.is_homogeneous:
        raise ValueError("the graph has several node or edge types: convert it with dgl.to_homogeneous")
    size = graph._graph.num_nodes(0)
    sources, targets = _edges(graph, size)
    children, parents = (sources, targets) if direction == "up" else (targets, sources)
    if (node := _first_fault(size, children, parents)) >= 0:
        raise ValueError(_explain_fault(node, children, parents, direction))
    if positions is None:
        return ordered_edges(size, sources, targets)
    return _positioned_edges(size, sources, targets, torch.as_tensor(positions, device="cpu"))


def _edges(graph: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sources and targets by edge id, from whichever format the graph has.

    `graph.edges()` fails on restricted formats, adds a format to others, and takes several times as long.
    """
    if graph._graph.num_edges(0) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    stored = heterograph_index._CAPI_DGLHeteroEdges(graph._graph, 0, "")
    columns = [torch.from_dlpack(stored(part).to_dlpack()).numpy(force=True) for part in range(3)]
    sources, targets, are_valid = _by_id(size, *columns)
    if not are_valid:
        raise ValueError(
            f"the graph has an edge with a bad id, or at a node outside 0 to {size - 1}: build it again, "
            "and leave the tensors that it was built from unchanged"
        )
    return sources, targets


@kernel
def _by_id(size: int, sources: np.ndarray, targets: np.ndarray, ids: np.ndarray) -> tuple:
    """DGL checks few of these numbers, and shares their memory with the user."""
    starts, ends = filled(len(ids), -1), filled(len(ids), -1)
    for entry in range(len(ids)):
        edge, source, target = ids[entry], sources[entry], targets[entry]
        if not (0 <= edge < len(ids) and starts[edge] < 0 and 0 <= source < size and 0 <= target < size):
            return starts, ends, False
        starts[edge], ends[edge] = source, target
    return starts, ends, True


def _positioned_edges(size: int, sources: np.ndarray, targets: np.ndarray, given: torch.Tensor) -> EdgeIndex:
    if given.shape != sources.shape or (len(given) and given.is_floating_point()):
        raise ValueError(
            f"positions must be {len(sources)} whole numbers, one for each edge, "
            f"but have shape {tuple(given.shape)} and dtype {given.dtype}"
        )
    positions = given.cpu().numpy().astype(np.int64)
    order = np.lexsort((positions, targets))
    sources, targets, positions = sources[order], targets[order], positions[order]
    for edge in np.flatnonzero(positions < 0):
        raise ValueError(f"node {targets[edge]} has a child at position {positions[edge]}: count from 0")
    for edge in np.flatnonzero((targets[1:] == targets[:-1]) & (positions[1:] == positions[:-1])):
        raise ValueError(
            f"node {targets[edge]} has two children at position {positions[edge]} "
            f"(nodes {sources[edge]} and {sources[edge + 1]}): give each its own"
        )
    return EdgeIndex(size, sources, targets, positions)


@kernel
def _first_fault(size: int, children: np.ndarray, parents: np.ndarray) -> int:
    """A node with two parents or on a cycle, or -1."""
    parent_of, reached_from = filled(size, -1), filled(size, -1)
    for edge in range(len(children)):
        child = children[edge]
        if parent_of[child] >= 0:
            return child
        parent_of[child] = parents[edge]
    for first in range(size):
        node = first
        while node >= 0 and reached_from[node] < 0:
            reached_from[node] = first
            node = parent_of[node]
        if node >= 0 and reached_from[node] == first:
            return node
    return -1


def _explain_fault(node: int, children: np.ndarray, parents: np.ndarray, direction: Direction) -> str:
    wanted = "child to parent" if direction == "up" else "parent to child"
    if len(loops := children[children == parents]):
        return f"node {loops[0]} has a self-loop: remove them with dgl.remove_self_loop"
    above = parents[children == node]
    if len(both := np.intersect1d(above, children[parents == node])):
        return (
            f"node {node} and node {both[0]} are joined in both directions, which is a cycle: "
            f"keep only the edges from {wanted}"
        )
    if len(above) == 1:
        return f"node {node} lies on a cycle: remove one of its edges, so that the tree has a root"
    if above[0] == above[1]:
        return f"node {node} has a repeated edge to its parent {above[0]}: remove it with dgl.to_simple"
    fault = f"node {node} has {len(above)} parents, among them {above[0]} and {above[1]}"
    if len(np.unique(parents)) == len(parents):
        return (
            f"{fault}. The edges seem to run the wrong way: this layer takes them from {wanted}. "
            f'Use dgl.reverse(graph) or to_graph(trees, direction="{direction}")'
        )
    return f"{fault}: keep one edge from {wanted} for each child, and copy a subtree that is shared"
