"""One vector for each tree, from its nodes' states."""

from typing import Literal

import numpy as np
import torch
from dgl import DGLGraph
from torch import Tensor

from ..checks import check_choice
from ..native.indexing import filled
from ..native.jit import kernel
from ..transfer import to_device
from .edge_index import Direction, edge_index_of
from .plan import Plan


def readout(
    graph: DGLGraph | Plan,
    h: Tensor,
    how: Literal["root", "mean", "max"] = "root",
    direction: Direction = "up",
) -> Tensor:
    """A row for each tree, in the order of their roots. For a `dgl.batch`, that is the batch's order.

    Args:
        graph: the graph or plan that the layer was given.
        h: a row for each node.
        how: the root's row, or the mean or the maximum of all the tree's rows.
        direction: "up" if the graph's edges run from child to parent, else "down". A plan knows its own.

    >>> import dgl
    >>> graph = dgl.batch([dgl.graph(([1, 2], [0, 0])), dgl.graph(([0], [1]))])
    >>> readout(graph, torch.arange(5.0)[:, None], "mean").tolist()
    [[1.0], [3.5]]
    """
    check_choice("how", how, ("root", "mean", "max"))
    check_choice("direction", direction, ("up", "down"))
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(readout)(graph, h, how, direction)
    plan = graph if isinstance(graph, Plan) else _plan_of(graph, direction, how == "root")
    (size, *ends, _), direction = plan.edges, plan.direction or direction
    if not isinstance(h, Tensor) or h.dim() != 2 or len(h) != size or not h.is_floating_point():
        raise ValueError(f"h must be a matrix of floats with a row for each of the graph's {size} nodes")

    def tables() -> list[Tensor]:
        root_of = _roots(size, *(ends if direction == "up" else ends[::-1]))
        roots, trees, counts = np.unique(root_of, return_inverse=True, return_counts=True)
        return [to_device(table, h.device) for table in (roots, trees, counts[:, None])]

    roots, trees, counts = plan.remember(("readout", direction, h.device), tables, portable=False)
    if how == "root":
        return h.index_select(0, roots)
    shape = len(roots), h.shape[1]
    if how == "max":
        return h.new_full(shape, -torch.inf).scatter_reduce(0, trees[:, None].expand_as(h), h, "amax")
    wide = h.to(torch.promote_types(h.dtype, torch.float32))  # A long sum needs more than half precision.
    return (wide.new_zeros(shape).index_add(0, trees, wide) / counts).to(h.dtype)


def _plan_of(graph: DGLGraph, direction: Direction, direction_matters: bool) -> Plan:
    try:
        return Plan(edge_index_of(graph, direction), None, direction)
    except ValueError as fault:
        other: Direction = "down" if direction == "up" else "up"
        try:
            edges = edge_index_of(graph, other)
        except ValueError:
            raise fault from None
    if direction_matters:
        # Guessing would go wrong in a batch of chains, which fits both directions.
        raise ValueError(f'the graph\'s edges run the other way: pass direction="{other}"')
    return Plan(edges, None, other)


@kernel
def _roots(size: int, children: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Each node's root."""
    above, roots = filled(size, -1), filled(size, -1)
    for edge in range(len(children)):
        above[children[edge]] = parents[edge]
    for first in range(size):
        node = first
        while roots[node] < 0 and above[node] >= 0:
            node = above[node]
        root, node = node if roots[node] < 0 else roots[node], first
        while node >= 0 and roots[node] < 0:
            roots[node], node = root, above[node]
    return roots
