"""The plain engine: a cell's DGL functions, mailboxes and autograd, on an accelerated graph."""

import dgl
import numpy as np
import torch
from torch import Tensor

from ..transfer import to_device
from .accelerate import accelerate
from .cells import TreeCell
from .edge_index import EdgeIndex


def propagate_state(cell: TreeCell, edges: EdgeIndex, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Every node's final state, from its state as a leaf."""
    if len(edges.sources) == 0:
        return state
    ends = torch.from_numpy(edges.sources), torch.from_numpy(edges.targets)
    graph = accelerate(dgl.graph(ends, num_nodes=edges.size))
    graph.ndata.update(state)
    graph.edata["position"] = to_device(edges.positions, state["h"].device)
    dgl.prop_nodes_topo(graph, cell.message_func, cell.reduce_func)
    return dict(graph.ndata)


def rows_of(feat: Tensor, rows: np.ndarray | None) -> Tensor:
    """Each node's own row of features."""
    if rows is None:
        return feat
    return torch.nn.functional.pad(feat, (0, 0, 1, 0)).index_select(0, to_device(rows + 1, feat.device))
