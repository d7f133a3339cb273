"""The Tree-LSTM layers: torch modules that are called like those of `dgl.nn`."""

import inspect
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..checks import check_choice
from ..native.indexing import ranks_in_runs
from ..transfer import to_device
from .base import InitialState, Layer, States
from .cells import ChildSumCell, CrossCell, NaryCell, TopDownCell
from .edge_index import EdgeIndex
from .plain import rows_of
from .plan import Plan
from .tree_layer import Engine, TreeLayer

_KEYWORDS = """\
    input_size: the width X of a node's features.
    hidden_size: the width H of its `h` and `c`.
    dropout: the share of each node's update `σ(a_i) * tanh(a_r)` that is dropped in training. The memory
        that passes through the node is never dropped.
    engine: "fused" is the fast one. "plain" has the same results, and second derivatives too.
"""
LayerType = TypeVar("LayerType", bound=type[Layer])


def _explains_shared_keywords(layer: LayerType) -> LayerType:
    layer.__doc__ = inspect.cleandoc(layer.__doc__ or "").replace("Args:\n", f"Args:\n{_KEYWORDS}")
    return layer


@_explains_shared_keywords
class ChildSumTreeLSTM(TreeLayer):
    """The Child-Sum Tree-LSTM of Tai, Socher and Manning, on child-to-parent edges.

    For g in i, o, r, and each child k::

        a_g = W_g x + U_g Σ_k h_k + b_g        f_k = σ(W_f x + U_f h_k + b_f)
        c = σ(a_i) * tanh(a_r) + Σ_k f_k * c_k        h = σ(a_o) * tanh(c)

    Args:

    >>> import dgl
    >>> ChildSumTreeLSTM(8, 16)(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(
        self, input_size: int, hidden_size: int, *, dropout: float = 0.0, engine: Engine = "fused"
    ) -> None:
        super().__init__(ChildSumCell(input_size, hidden_size, dropout), engine)


@_explains_shared_keywords
class TopDownTreeLSTM(TreeLayer):
    """An LSTM along every path from the root, on parent-to-child edges.

    With the parent p, whose state is zero at the root, and g in i, o, r, f::

        a_g = W_g x + U_g h_p + b_g
        c = σ(a_i) * tanh(a_r) + σ(a_f) * c_p        h = σ(a_o) * tanh(c)

    Args:

    >>> import dgl
    >>> TopDownTreeLSTM(8, 16)(dgl.graph(([0, 0], [1, 2])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(
        self, input_size: int, hidden_size: int, *, dropout: float = 0.0, engine: Engine = "fused"
    ) -> None:
        super().__init__(TopDownCell(input_size, hidden_size, dropout), engine)


@_explains_shared_keywords
class NaryTreeLSTM(TreeLayer):
    """The N-ary Tree-LSTM, with weights for each child position, on child-to-parent edges.

    For g in i, o, r, and the positions k and l that hold a child::

        a_g = W_g x + Σ_l U_g[l] h_l + b_g        f_k = σ(W_f x + Σ_l U_f[k, l] h_l + b_f)
        c = σ(a_i) * tanh(a_r) + Σ_k f_k * c_k        h = σ(a_o) * tanh(c)

    Args:
        max_children: the number of positions, N.
        forget: "full" has all N² blocks `U_f[k, l]`, and "diagonal" those with k = l.
        overflow: "error" refuses more than N children. With "share", those from N - 1 on are summed.
        sparse: give the recurrent weights a sparse gradient, with only the blocks that the batch
            touched, as `torch.nn.Embedding(sparse=True)` does. Fused engine only, and dense under
            DistributedDataParallel.

    >>> import dgl
    >>> right_child_only = dgl.graph(([1], [0]))
    >>> NaryTreeLSTM(8, 16)(right_child_only, torch.randn(2, 8), positions=torch.tensor([1])).shape
    torch.Size([2, 16])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        max_children: int = 2,
        forget: Literal["full", "diagonal"] = "full",
        overflow: Literal["error", "share"] = "error",
        *,
        sparse: bool = False,
        dropout: float = 0.0,
        engine: Engine = "fused",
    ) -> None:
        super().__init__(
            NaryCell(input_size, hidden_size, max_children, forget, overflow, sparse, dropout), engine
        )


@_explains_shared_keywords
class CrossTreeLSTM(TreeLayer):
    """Jialin Lu's Cross Tree LSTM, for ordered trees of any width, on child-to-parent edges.

    Two LSTM steps with separate weights, and a learned START state::

        s = START;  for each child k in order: s = sibling_step(h_k, s)
        (h, c) = node_step(x, s)

    Args:

    >>> import dgl
    >>> CrossTreeLSTM(8, 16)(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(
        self, input_size: int, hidden_size: int, *, dropout: float = 0.0, engine: Engine = "fused"
    ) -> None:
        super().__init__(CrossCell(input_size, hidden_size, dropout), engine)


BOTTOM_UP_LAYERS: dict[str, Any] = {
    "child-sum": ChildSumTreeLSTM,
    "nary": NaryTreeLSTM,
    "cross": CrossTreeLSTM,
}
_PLACE_FREQUENCIES = np.array([1.5, 0.5, 0.1], np.float32)
_PLACE_SIZE = 2 * (1 + 2 * len(_PLACE_FREQUENCIES))


@_explains_shared_keywords
class BidirectionalTreeLSTM(Layer):
    """A bottom-up pass, then a top-down one, so that every node sees its whole tree.

    The top-down pass reads a node's input, its bottom-up state, and its place among its siblings,
    counted from both ends. The output joins the two states, and so does an `initial_state`: the leaves go on
    from its first half, and the roots from its second. Edges run from child to parent.

    Args:
        bottom_up: "cross", "child-sum" or "nary". Further keywords go to that layer.
        reread_input: turn it off to spare the top-down pass the input, when inner nodes have none.

    >>> import dgl
    >>> BidirectionalTreeLSTM(8, 16)(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 32])
    """

    direction = "up"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bottom_up: Literal["cross", "child-sum", "nary"] = "cross",
        *,
        reread_input: bool = True,
        dropout: float = 0.0,
        engine: Engine = "fused",
        **options: Any,
    ) -> None:
        super().__init__()
        check_choice("bottom_up", bottom_up, BOTTOM_UP_LAYERS)
        self.up = BOTTOM_UP_LAYERS[bottom_up](
            input_size, hidden_size, dropout=dropout, engine=engine, **options
        )
        down_size = reread_input * input_size + hidden_size + _PLACE_SIZE
        self.down = TopDownTreeLSTM(down_size, hidden_size, dropout=dropout, engine=engine)
        self.input_size, self.hidden_size, self.output_size = input_size, hidden_size, 2 * hidden_size
        self.reread_input = reread_input

    def prepare(self, plan: Plan) -> None:
        self.up.prepare(plan)
        self.down.prepare(plan.reversed())
        _codes_of(plan)

    def run(self, plan: Plan, feat: Tensor, with_memory: bool, initial_state: InitialState | None) -> States:
        leaves = roots = None
        if initial_state is not None:
            if any(state.shape[-1:] != (self.output_size,) for state in initial_state):
                raise ValueError(f"an initial state must be {self.output_size} wide, like the layer's output")
            leaves, roots = zip(*(state.chunk(2, -1) for state in initial_state), strict=True)
        h_up, c_up = self.up.run(plan, feat, with_memory, leaves)
        key = "place codes", h_up.device, h_up.dtype
        codes = plan.remember(
            key, lambda: to_device(_codes_of(plan), h_up.device).to(h_up.dtype), portable=False
        )
        h_down, c_down = self.down.run(
            plan.reversed(), self._joined(feat, plan.rows, h_up, codes), with_memory, roots
        )
        return torch.cat((h_up, h_down), 1), torch.cat((c_up, c_down), 1) if with_memory else None

    def descend(
        self,
        edges: EdgeIndex | Plan,
        feat: Tensor,
        rows: np.ndarray | None,
        h_up: Tensor,
        places: np.ndarray,
        with_memory: bool = False,
    ) -> States:
        """The top-down pass alone, on parent-to-child edges, given the nodes' `sibling_places`."""
        codes = to_device(_place_codes(places), h_up.device).to(h_up.dtype)
        return self.down.propagate(edges, self._joined(feat, rows, h_up, codes), None, with_memory)

    def _joined(self, feat: Tensor, rows: np.ndarray | None, h_up: Tensor, codes: Tensor) -> Tensor:
        x = [rows_of(feat, rows).to(h_up.dtype)] if self.reread_input else []
        return torch.cat((*x, h_up, codes), 1)

    def equation_weights(self) -> dict[str, Tensor]:
        """Both passes' weights, under "up." and "down."."""
        layers = {"up": self.up, "down": self.down}
        return {
            f"{side}.{name}": weight
            for side, layer in layers.items()
            for name, weight in layer.equation_weights().items()
        }


def sibling_places(edges: EdgeIndex) -> np.ndarray:
    """Each node's position, and the number of siblings after it, in a child-to-parent forest."""
    places = np.zeros((edges.size, 2), np.int64)
    places[edges.sources, 0] = edges.positions
    places[edges.sources[::-1], 1] = ranks_in_runs(edges.targets[::-1].copy())
    return places


def _place_codes(places: np.ndarray) -> np.ndarray:
    """Each node's two places as numbers between -1 and 1."""
    # Few places differ, unless `positions` has wide gaps.
    is_dense = (highest := places.max(initial=0)) < len(places)
    ranks = (np.arange(highest + 1) if is_dense else places).astype(np.float32)[..., None]
    angles = ranks * _PLACE_FREQUENCIES
    codes = np.concatenate((1 / (1 + ranks), np.sin(angles), np.cos(angles)), -1)
    return (codes.take(places, 0) if is_dense else codes).reshape(-1, _PLACE_SIZE)


def _codes_of(plan: Plan) -> np.ndarray:
    return plan.remember("place codes", lambda: _place_codes(sibling_places(plan.edges)))
