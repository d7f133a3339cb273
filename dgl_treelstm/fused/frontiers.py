"""A graph that hands `dgl.prop_nodes_topo`'s frontiers over whole."""

from collections.abc import Callable, Sequence
from typing import Any

import dgl
import numpy as np
import torch
from dgl.heterograph_index import create_unitgraph_from_coo

from .wiring import Wiring


class FrontierGraph(dgl.DGLGraph):
    """The order among a cell's steps. It stays on the CPU, wherever the states are.

    Stock `prop_nodes` cuts a subgraph, buckets it by degree and copies every state column at each level.
    This one shows `lay_out` all the frontiers first, then calls the reduce function with each level's number.
    That gathers its own messages.
    """

    device = torch.device("cpu")  # `prop_nodes_topo` asks once for every level.

    def __init__(self, wiring: Wiring, lay_out: Callable[[np.ndarray, np.ndarray], None]) -> None:
        size = len(wiring.rows)
        ends = torch.from_numpy(wiring.earlier_steps), torch.from_numpy(wiring.later_steps)
        super().__init__(create_unitgraph_from_coo(1, size, size, *ends, ["coo", "csr", "csc"]))
        self._lay_out = lay_out

    def cpu(self) -> "FrontierGraph":
        return self

    def prop_nodes(
        self,
        nodes_generator: Sequence[torch.Tensor],
        message_func: None,
        reduce_func: Callable[[int], None],
        apply_node_func: Any = None,
    ) -> None:
        sizes = np.fromiter(map(torch.Tensor.numel, nodes_generator), np.int64)
        self._lay_out(torch.cat(list(nodes_generator)).numpy(), sizes)
        for level in range(len(sizes)):
            reduce_func(level)
