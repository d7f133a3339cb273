"""A DGLGraph whose `prop_nodes` looks at all the frontiers before it runs the first."""

from collections.abc import Iterable, Mapping
from typing import Any

import dgl
import numpy as np
import torch
from dgl.base import is_all
from torch import Tensor

from .propagation import Propagation
from .routes import Routes


def accelerate(graph: dgl.DGLGraph) -> dgl.DGLGraph:
    """A graph on which `dgl.prop_nodes_topo` runs your own functions in time linear in the nodes.

    The values and gradients are those of a stock graph. Features may lie on a GPU, with any build of DGL.

    Args:
        graph: one tree, a batch of them, or any other graph with one type of node and of edge.

    Returns:
        A DGLGraph with the same nodes, edges and data. As with `graph.local_var()`, no tensor is copied,
        and what you then write to one graph does not show in the other.

    >>> graph = accelerate(dgl.graph(([1, 2], [0, 0])))
    >>> graph.ndata["size"] = torch.ones(3)
    >>> message = dgl.function.copy_u("size", "m")
    >>> dgl.prop_nodes_topo(graph, message, lambda nodes: {"size": 1 + nodes.mailbox["m"].sum(1)})
    >>> graph.ndata["size"]
    tensor([3., 1., 1.])
    """
    if not isinstance(graph, dgl.DGLGraph):
        raise ValueError(f"expected a DGLGraph, got {type(graph).__name__}: build one with to_graph(trees)")
    if not graph.is_homogeneous:
        raise ValueError("the graph has several node or edge types: convert it with dgl.to_homogeneous")
    fast = AcceleratedGraph.__new__(AcceleratedGraph)
    fast.__setstate__(vars(graph.local_var()))
    return fast


class _WatchedFrames:
    """A graph's data. A function that reaches for it during a propagation must find it up to date."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, graph: Any, owner: type | None = None) -> Any:
        if graph is None:
            return self
        if graph._propagation is not None:
            graph._propagation.interrupt()
        return vars(graph)[self.name]

    def __set__(self, graph: Any, frames: Any) -> None:
        vars(graph)[self.name] = frames


class AcceleratedGraph(dgl.DGLGraph):
    """What `accelerate` returns. Its data may lie on another device than its edges."""

    _propagation: Propagation | None = None
    _node_frames, _edge_frames = _WatchedFrames(), _WatchedFrames()

    def prop_nodes(
        self,
        nodes_generator: Iterable[Any],
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        """As in DGL. Frontiers that repeat a node, or that a generator makes as it goes, take DGL's path."""
        functions, rest = (message_func, reduce_func, apply_node_func), nodes_generator
        if etype is None and isinstance(rest, list | tuple) and (routes := self._routes(rest)):
            self._propagation = propagation = Propagation(self, routes, *functions)
            try:
                rest = rest[propagation.run() :]
            finally:
                self._propagation = None
        super().prop_nodes(rest, *functions, etype=etype)

    def to(self, device: Any, **options: Any) -> dgl.DGLGraph:
        """As in DGL, but if this build of DGL lacks the device, the data move and the edges stay."""
        if device is None:
            return self
        device = torch.device(device)
        if device.type == "cuda" and dgl.ndarray.gpu().exist:
            return super().to(device, **options)
        moved = super().to("cpu").local_var()
        for frames in moved._node_frames, moved._edge_frames:
            if device.type == "cpu":  # DGL's own move is lazy, and its traversals ask for one.
                frames[0] = frames[0].to(device, **options)
            else:
                frames[0].update({name: data.to(device, **options) for name, data in frames[0].items()})
        return moved

    def _routes(self, frontiers: list[Any] | tuple[Any, ...]) -> Routes | None:
        if not frontiers or not all(isinstance(nodes, Tensor) and nodes.dim() == 1 for nodes in frontiers):
            return None
        visits, size = torch.cat(frontiers), self.num_nodes()
        order = visits.cpu().numpy()
        if visits.dtype != self.idtype or not len(order) or not 0 <= order.min() <= order.max() < size:
            return None
        if np.bincount(order).max() > 1:
            return None
        sources, targets = (ends.cpu().numpy() for ends in self.edges())
        return Routes(size, sources, targets, order, [nodes.shape[0] for nodes in frontiers])

    def _set_n_repr(self, ntid: int, u: Any, data: Mapping[str, Tensor]) -> None:
        if is_all(u):  # Without DGL's check of the device.
            self._node_frames[ntid].update(data)
        else:
            super()._set_n_repr(ntid, u, data)

    def _set_e_repr(self, etid: int, edges: Any, data: Mapping[str, Tensor]) -> None:
        if is_all(edges):
            self._edge_frames[etid].update(data)
        else:
            super()._set_e_repr(etid, edges, data)
