"""What a cell must provide to each engine."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...checks import check_positive
from ...fused.torch_backend.gates import step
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

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class Weights(NamedTuple):
    """A cell's parameters as the fused engine takes them."""

    input: Tensor  # (4H, X)
    biases: Tensor  # (kinds, 4H); the first kind goes with `input`
    blocks: Tensor  # (blocks, H, H)
    start: Tensor | None = None  # (2, H): the h and c that wiring calls by the number after its last step


class Wiring(NamedTuple):
    """Which linear maps feed which gates, in the words of `gates.schedule`.

    The graph's nodes are the first steps. Arrays that share a prefix run side by side, in any order.
    """

    inputs: np.ndarray  # per step: its row of the features, or -1 - k for bias k alone
    earlier_steps: np.ndarray  # each must be done before the later step beside it
    later_steps: np.ndarray
    memory_sources: np.ndarray
    memory_steps: np.ndarray
    product_first_blocks: np.ndarray
    product_block_counts: np.ndarray
    read_sources: np.ndarray  # the step's h is summed into the product's operand
    read_products: np.ndarray
    gate_products: np.ndarray  # the product's first three blocks feed the step's i, o and r
    gate_steps: np.ndarray
    forget_products: np.ndarray  # the product's block at this offset feeds the memory's forget gate
    forget_offsets: np.ndarray
    forget_memories: np.ndarray


class LSTMCell(TreeCell):
    """A cell with LSTM gates. With `wiring`, it also runs on the fused engine."""

    sparse = False  # whether the gradient of `blocks` lists only those that a batch touched

    def __init__(self, input_size: int, hidden_size: int, blocks: int) -> None:
        super().__init__(input_size, hidden_size)
        self.input_weight = self.new_weight(4 * hidden_size, input_size)
        self.bias = self.new_weight(4 * hidden_size)
        self.blocks = self.new_weight(blocks, hidden_size, hidden_size)

    def new_weight(self, *shape: int) -> nn.Parameter:
        bound = self.hidden_size**-0.5
        return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))

    def initial_state(self, feat: Tensor) -> State:
        a_ior, a_f = self.split(nn.functional.linear(feat, self.input_weight, self.bias))
        h, c = step(a_ior)
        return {"a_ior": a_ior, "a_f": a_f, "h": h, "c": c}

    def split(self, a: Tensor) -> tuple[Tensor, ...]:
        """The part of stacked pre-activations for i, o and r, and the part for f."""
        return a.tensor_split([3 * self.hidden_size], dim=-1)

    def weights(self) -> Weights:
        return Weights(self.input_weight, self.bias[None], self.blocks)

    def wiring(self, edges: EdgeIndex, inputs: np.ndarray) -> Wiring:
        """The cell's equations on these edges, where node `u` reads row `inputs[u]` (-1: zeros)."""
        raise NotImplementedError

    def equation_weights(self) -> State:
        return by_gate("W", self.input_weight.chunk(4)) | by_gate("b", self.bias.chunk(4))


def by_gate(name: str, parts: Any) -> State:
    return {f"{name}_{gate}": part for gate, part in zip(GATES, parts, strict=True)}
