"""What a cell must provide to each engine."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...checks import check_positive
from ...fused.torch_backend.gates import step
from ...fused.wiring import Weights, Wiring
from ..edge_index import Direction, EdgeIndex

State = dict[str, Tensor]
GATES = "iorf"  # the order of the gates in every stacked weight


class TreeCell(nn.Module):
    """A recurrent cell as DGL functions. Subclass it to write your own, and wrap it in `TreeLayer`.

    The functions also work in your own `dgl.prop_nodes_topo(graph, cell.message_func, cell.reduce_func)`,
    after `graph.ndata.update(cell.initial_state(feat))`.
    """

    direction: Direction = "up"

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        check_positive(input_size=input_size, hidden_size=hidden_size)
        self.input_size = int(input_size)
        self.hidden_size = int(hidden_size)

    def initial_state(self, feat: Tensor) -> State:
        """Each node's data as if it were a leaf, "h" included: DGL never reduces a node without messages."""
        raise NotImplementedError

    def message_func(self, edges: Any) -> State:
        """What travels along an edge. The layers put each child's position in `edges.data["position"]`."""
        return {name: edges.src[name] for name in ("h", "c") if name in edges.src} | dict(edges.data)

    def reduce_func(self, nodes: Any) -> State:
        """The new states of nodes whose mailboxes, shaped (nodes, children, ...), are full."""
        raise NotImplementedError

    def check(self, edges: EdgeIndex) -> None:
        """Refuse a forest that this cell cannot take."""

    def reset_parameters(self) -> None:
        """Draw new weights for the submodules. Extend it in a cell that holds parameters itself."""
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class LSTMCell(TreeCell):
    """A cell with LSTM gates. With `wiring`, it also runs on the fused engine."""

    sparse = False  # whether the gradient of `blocks` lists only those that a batch touched

    def __init__(self, input_size: int, hidden_size: int, blocks: int) -> None:
        super().__init__(input_size, hidden_size)
        self.input_weight = self.new_weight(4 * hidden_size, input_size)
        self.bias = self.new_weight(4 * hidden_size)
        self.blocks = self.new_weight(blocks, hidden_size, hidden_size)

    def new_weight(self, *shape: int) -> nn.Parameter:
        return self._draw(nn.Parameter(torch.empty(shape)))

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            self._draw(weight)

    def _draw(self, weight: nn.Parameter) -> nn.Parameter:
        nn.init.uniform_(weight, -(self.hidden_size**-0.5), self.hidden_size**-0.5)
        return weight

    def initial_state(self, feat: Tensor) -> State:
        a_ior, a_f = self.split(nn.functional.linear(feat, self.input_weight, self.bias))
        h, c = step(a_ior)
        return {"a_ior": a_ior, "a_f": a_f, "h": h, "c": c}

    def split(self, a: Tensor) -> tuple[Tensor, ...]:
        """The part of stacked pre-activations for i, o and r, and the part for f."""
        return a.tensor_split([3 * self.hidden_size], dim=-1)

    def weights(self) -> Weights:
        return Weights(self.input_weight, self.bias[None], self.blocks)

    def wiring(self, edges: EdgeIndex, rows: np.ndarray) -> Wiring:
        """The cell's equations on these edges, where node `u` reads row `rows[u]` (-1: zeros)."""
        raise NotImplementedError

    def equation_weights(self) -> State:
        return by_gate("W", self.input_weight.chunk(4)) | by_gate("b", self.bias.chunk(4))


def by_gate(name: str, parts: Any) -> State:
    return {f"{name}_{gate}": part for gate, part in zip(GATES, parts, strict=True)}
