"""A graph that hands `dgl.prop_nodes_topo`'s frontiers over whole."""

from collections.abc import Callable, Sequence
from typing import Any

import dgl
import numpy as np
import torch
from dgl.heterograph_index import create_unitgraph_from_coo

from ..native.indexing import filled
from ..native.jit import kernel


class _FrontierGraph(dgl.DGLGraph):
    """Edges without data. It stays on the CPU, wherever the states are.

    Stock `prop_nodes` cuts a subgraph, buckets it by degree and copies every state column at each level.
    This one gives all the frontiers to the reduce function at once.
    """

    # DGL would work these out on every call, and its constructor would make frames that stay empty.
    device, canonical_etypes, _idtype_str = torch.device("cpu"), (("_N", "_E", "_N"),), "int64"

    def __init__(self, size: int, sources: np.ndarray, targets: np.ndarray) -> None:
        ends = torch.from_numpy(sources), torch.from_numpy(targets)
        self._graph = create_unitgraph_from_coo(1, size, size, *ends, ["coo", "csr"])

    def cpu(self) -> "_FrontierGraph":
        return self

    def prop_nodes(
        self,
        nodes_generator: Sequence[torch.Tensor],
        message_func: None,
        reduce_func: Callable[[Sequence[torch.Tensor]], None],
        apply_node_func: Any = None,
    ) -> None:
        reduce_func(nodes_generator)


def node_levels(size: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The number of the frontier in which `dgl.prop_nodes_topo` visits each node."""
    frontiers: list[torch.Tensor] = []
    dgl.prop_nodes_topo(_FrontierGraph(size, sources, targets), None, frontiers.extend)
    counts = np.fromiter(map(torch.Tensor.numel, frontiers), np.int64)
    # DGL splits one tensor, and joining a deep tree's many pieces again takes as long as finding them.
    is_whole = frontiers[-1].storage_offset() + counts[-1] == size
    order = frontiers[0].as_strided((size,), (1,)) if is_whole else torch.cat(frontiers)
    return _levels(size, order.numpy(), counts)


@kernel
def _levels(size: int, order: np.ndarray, counts: np.ndarray) -> np.ndarray:
    levels, done = filled(size, 0), 0
    for level in range(len(counts)):
        for place in range(done, done + counts[level]):
            levels[order[place]] = level
        done += counts[level]
    return levels
