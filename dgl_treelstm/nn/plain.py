"""The plain engine: an ordinary graph, mailboxes and autograd."""

import warnings

import dgl
import numpy as np
import torch
from torch import Tensor

from .cells import TreeCell
from .edge_index import EdgeIndex


def propagate(cell: TreeCell, edges: EdgeIndex, feat: Tensor, inputs: np.ndarray | None) -> dict[str, Tensor]:
    """Every node's final state. Node `u` reads row `inputs[u]` of `feat` (-1: zeros), by default row `u`."""
    state = cell.initial_state(rows_of(feat, inputs))
    if len(edges.sources) == 0:
        return state
    graph = dgl.graph(
        (torch.from_numpy(edges.sources), torch.from_numpy(edges.targets)), num_nodes=edges.size
    )
    try:
        graph = graph.to(feat.device)
    except dgl.DGLError as error:
        raise ValueError(
            f"the plain engine needs a CUDA build of DGL to run on {feat.device}: install one, or use "
            'engine="fused", which needs none'
        ) from error
    graph.ndata.update(state)
    graph.edata["position"] = torch.from_numpy(edges.positions).to(feat.device)
    with warnings.catch_warnings():
        # The first frontier is the leaves, and DGL warns that they get no messages.
        warnings.filterwarnings("ignore", "The input graph for the user-defined edge function")
        dgl.prop_nodes_topo(graph, cell.message_func, cell.reduce_func)
    return dict(graph.ndata)


def rows_of(feat: Tensor, inputs: np.ndarray | None) -> Tensor:
    """Each node's own row of features."""
    if inputs is None:
        return feat
    rows = torch.from_numpy(inputs + 1).to(feat.device)
    return torch.nn.functional.pad(feat, (0, 0, 1, 0)).index_select(0, rows)
