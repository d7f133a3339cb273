"""What a cell must provide to each engine."""

from collections.abc import Callable, Hashable
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...checks import check_positive
from ...fused.wiring import Weights, Wiring
from ...transfer import to_device
from ..edge_index import Direction, EdgeIndex
from .gates import step

State = dict[str, Tensor]
GATES = "iorf"  # the order of the gates in every stacked weight
_DGL_FUNCTIONS = frozenset(("initial_state", "message_func", "reduce_func"))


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

    def checked_parameters(self) -> list[Tensor]:
        """Some parameters, if it has any, to tell the dtype and device by. It may refuse unfit ones."""
        return list(self.parameters())

    def started(
        self, edges: EdgeIndex, state: State, nodes: np.ndarray, h: Tensor, c: Tensor
    ) -> tuple[EdgeIndex, State]:
        """Let `nodes`, which no edge enters, go on from these states: each gets a new node to hear from."""
        rows = to_device(nodes, h.device)
        new = {name: column.index_select(0, rows) for name, column in state.items()} | {"h": h, "c": c}
        edges = edges.entered_from_outside(nodes)._replace(size=edges.size + len(nodes))
        return edges, {name: torch.cat((column, new[name])) for name, column in state.items()}

    def forward(self, propagation: Callable[[], Any]) -> Any:
        """The layer runs its whole propagation inside this call, so that the cell's hooks fire around it."""
        return propagation()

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
    start_states = 0  # how many given states it holds itself
    dropout = 0.0

    def __init__(self, input_size: int, hidden_size: int, blocks: int, dropout: float = 0.0) -> None:
        super().__init__(input_size, hidden_size)
        self.dropout = check_dropout(dropout)
        self.input_weight = self.new_weight(4 * hidden_size, input_size)
        self.bias = self.new_weight(4 * hidden_size)
        self.blocks = self.new_weight(blocks, hidden_size, hidden_size)

    def block_count(self) -> int:
        """How many blocks the equations have."""
        raise NotImplementedError

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes that the equations need their parameters to have."""
        size = self.hidden_size
        blocks = self.block_count(), size, size
        return {"input_weight": (4 * size, self.input_size), "bias": (4 * size,), "blocks": blocks}

    def checked_parameters(self) -> list[Tensor]:
        found: list[Tensor] = []
        for name, shape in self.shapes().items():
            found.append(weight := getattr(self, name))
            if weight is None or weight.shape != shape:
                raise ValueError(
                    f"cell.{name} is {weight if weight is None else tuple(weight.shape)}, but the layer's "
                    f"settings need the shape {shape}: build a new layer for other sizes"
                )
            if weight.dtype != found[0].dtype or weight.device != found[0].device:
                raise ValueError(
                    f"cell.{name} is {weight.dtype} on {weight.device}, unlike the other weights: convert "
                    "the whole layer with .to()"
                )
        return found

    def new_weight(self, *shape: int) -> nn.Parameter:
        return self._draw(nn.Parameter(torch.empty(shape)))

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            self._draw(weight)

    def _draw(self, weight: nn.Parameter) -> nn.Parameter:
        nn.init.uniform_(weight, -(self.hidden_size**-0.5), self.hidden_size**-0.5)
        return weight

    def dropout_mask(self, like: Tensor, nodes: int) -> Tensor | None:
        """What each node's update is multiplied by, if anything."""
        if not (self.training and self.dropout):
            return None
        return nn.functional.dropout(like.new_ones(nodes, self.hidden_size), self.dropout)

    def initial_state(self, feat: Tensor) -> State:
        a_ior, a_f = self.split(nn.functional.linear(feat, self.input_weight, self.bias))
        h, c = step(a_ior, keep=(keep := self.dropout_mask(feat, len(feat))))
        return {"a_ior": a_ior, "a_f": a_f, "h": h, "c": c} | ({} if keep is None else {"keep": keep})

    def split(self, a: Tensor) -> tuple[Tensor, ...]:
        """The part of stacked pre-activations for i, o and r, and the part for f."""
        return a.tensor_split([3 * self.hidden_size], dim=-1)

    def weights(self) -> Weights:
        return Weights(self.input_weight, self.bias, self.blocks)

    def wiring(self, edges: EdgeIndex, rows: np.ndarray, levels: np.ndarray) -> Wiring:
        """The cell's equations on these edges, given each node's row of the features (-1: zeros) and level.

        A source from `edges.size` on is an initial state.
        """
        raise NotImplementedError

    def step_count(self, edges: EdgeIndex) -> int:
        """How many steps `wiring` makes of these edges."""
        return edges.size

    def wiring_key(self) -> Hashable:
        """All that `wiring` depends on, but for its arguments."""
        return type(self).wiring.__module__, type(self).wiring.__qualname__

    def is_wired(self) -> bool:
        """Whether `wiring` still has the equations of the DGL functions, which a subclass may override."""
        return _is_wired(type(self)) and _DGL_FUNCTIONS.isdisjoint(vars(self))  # type: ignore[arg-type]

    def equation_weights(self) -> State:
        return by_gate("W", self.input_weight.chunk(4)) | by_gate("b", self.bias.chunk(4))

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", dropout={self.dropout}" if self.dropout else "")


@cache
def _is_wired(kind: type) -> bool:
    """Whether `wiring` is defined in a class at least as derived as any that has other equations."""
    equations = _DGL_FUNCTIONS | {"wiring", "split"}
    return next("wiring" in vars(base) for base in kind.__mro__ if not equations.isdisjoint(vars(base)))


def check_dropout(dropout: float) -> float:
    if not isinstance(dropout, Real) or not 0 <= float(dropout) < 1:
        raise ValueError(f"dropout must be a number from 0 to below 1, not {dropout!r}")
    return float(dropout)


def by_gate(name: str, parts: Any) -> State:
    return {f"{name}_{gate}": part for gate, part in zip(GATES, parts, strict=True)}
