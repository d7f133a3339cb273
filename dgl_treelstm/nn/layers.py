"""The Tree-LSTM layers: torch modules that are called like those of `dgl.nn`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..checks import check_choice
from ..fused import engine as fused
from ..native.indexing import ranks_in_runs
from . import plain
from .cells import ChildSumCell, CrossCell, LSTMCell, NaryCell, TopDownCell, TreeCell
from .edge_index import Direction, EdgeIndex, edge_index_of

States = tuple[Tensor, Any]


class Layer(nn.Module):
    """What all layers share: the call, and the checks on its arguments."""

    direction: Direction
    input_size: int
    output_size: int

    def forward(self, graph: Any, feat: Tensor, positions: Any = None, return_memory: bool = False) -> Any:
        """Run over every tree in `graph`, which stays untouched.

        Args:
            graph: a DGLGraph of one tree or many. It may stay on the CPU when `feat` is on a GPU.
            feat: (nodes, input_size), in the graph's node order.
            positions: each edge's child position, from 0. By default, its rank by edge id.
            return_memory: whether to return `(h, c)` rather than `h`.

        Returns:
            `h`, shaped (nodes, output_size), or `(h, c)`.
        """
        if torch.compiler.is_dynamo_compiling():
            # `torch.compile` must go around the layer. As a decorator, this would slow down the import.
            return torch.compiler.disable(Layer.forward)(self, graph, feat, positions, return_memory)
        edges = edge_index_of(graph, self.direction, positions)
        if not isinstance(feat, Tensor) or feat.shape != (edges.size, self.input_size):
            found = (
                f"shape {tuple(feat.shape)}" if isinstance(feat, Tensor) else f"type {type(feat).__name__}"
            )
            raise ValueError(
                f"feat must be a tensor of shape ({edges.size}, {self.input_size}), a row of input_size for "
                f"each node, but has {found}"
            )
        h, c = self.propagate(edges, feat, None, return_memory)
        return (h, c) if return_memory else h

    def propagate(
        self, edges: EdgeIndex, feat: Tensor, rows: np.ndarray | None = None, with_memory: bool = False
    ) -> States:
        """`(h, c)` on checked edges, where node `u` reads row `rows[u]` of `feat` (-1: zeros)."""
        raise NotImplementedError


class TreeLayer(Layer):
    """A layer around any `TreeCell`. Cells with `wiring` can use `engine="fused"`."""

    def __init__(self, cell: TreeCell, engine: str = "plain") -> None:
        super().__init__()
        check_choice("engine", engine, ("fused", "plain") if isinstance(cell, LSTMCell) else ("plain",))
        self.cell: Any = cell
        self.engine = engine
        self.direction = cell.direction
        self.input_size = cell.input_size
        self.hidden_size = self.output_size = cell.hidden_size

    def propagate(
        self, edges: EdgeIndex, feat: Tensor, rows: np.ndarray | None = None, with_memory: bool = False
    ) -> States:
        self.cell.check(edges)
        weight, device = next(self.cell.parameters(), feat), feat.device.type
        if not torch.is_autocast_enabled(device):
            return self._run(edges, feat, weight, rows, with_memory, None)
        # States keep the weights' dtype, as in any of torch's float32 operations under autocast.
        feat = feat.to(weight.dtype) if feat.is_floating_point() else feat
        with torch.autocast(device, enabled=False):
            return self._run(edges, feat, weight, rows, with_memory, torch.get_autocast_dtype(device))

    def _run(
        self, edges: EdgeIndex, feat: Tensor, weight: Tensor, rows: Any, with_memory: bool, autocast: Any
    ) -> States:
        if feat.dtype != weight.dtype or feat.device != weight.device:
            raise ValueError(
                f"feat is {feat.dtype} on {feat.device}, but the layer is {weight.dtype} on {weight.device}: "
                "convert one of them with .to()"
            )
        if self.engine == "fused" and edges.size:
            wiring = self.cell.wiring(edges, np.arange(edges.size) if rows is None else rows)
            job = fused.Job(wiring, edges.size, self.cell.sparse, with_memory, autocast)
            return fused.propagate(job, feat, self.cell.weights())
        state = plain.propagate(self.cell, edges, feat, rows)
        if with_memory and "c" not in state:
            raise ValueError(f'{type(self.cell).__name__} has no memory "c": leave out return_memory')
        return state["h"], state.get("c")

    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.cell.reset_parameters()

    def equation_weights(self) -> dict[str, Tensor]:
        """The weights under their names in the equations, differentiable with respect to the parameters."""
        return self.cell.equation_weights()

    def extra_repr(self) -> str:
        return f"engine={self.engine!r}"


class ChildSumTreeLSTM(TreeLayer):
    """The Child-Sum Tree-LSTM of Tai, Socher and Manning, on child-to-parent edges.

    For g in i, o, r, and each child k::

        a_g = W_g x + U_g Σ_k h_k + b_g        f_k = σ(W_f x + U_f h_k + b_f)
        c = σ(a_i) * tanh(a_r) + Σ_k f_k * c_k        h = σ(a_o) * tanh(c)

    >>> import dgl
    >>> ChildSumTreeLSTM(8, 16)(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(self, input_size: int, hidden_size: int, *, engine: str = "fused") -> None:
        super().__init__(ChildSumCell(input_size, hidden_size), engine)


class TopDownTreeLSTM(TreeLayer):
    """An LSTM along every path from the root, on parent-to-child edges.

    With the parent p, whose state is zero at the root, and g in i, o, r, f::

        a_g = W_g x + U_g h_p + b_g
        c = σ(a_i) * tanh(a_r) + σ(a_f) * c_p        h = σ(a_o) * tanh(c)

    >>> import dgl
    >>> TopDownTreeLSTM(8, 16)(dgl.graph(([0, 0], [1, 2])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(self, input_size: int, hidden_size: int, *, engine: str = "fused") -> None:
        super().__init__(TopDownCell(input_size, hidden_size), engine)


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
            touched, as `torch.nn.Embedding(sparse=True)` does. Fused engine only.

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
        forget: str = "full",
        overflow: str = "error",
        *,
        sparse: bool = False,
        engine: str = "fused",
    ) -> None:
        super().__init__(NaryCell(input_size, hidden_size, max_children, forget, overflow, sparse), engine)


class CrossTreeLSTM(TreeLayer):
    """Jialin Lu's Cross Tree LSTM, for ordered trees of any width, on child-to-parent edges.

    Two LSTM steps with separate weights, and a learned START state::

        s = START;  for each child k in order: s = sibling_step(h_k, s)
        (h, c) = node_step(x, s)

    >>> import dgl
    >>> CrossTreeLSTM(8, 16)(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(self, input_size: int, hidden_size: int, *, engine: str = "fused") -> None:
        super().__init__(CrossCell(input_size, hidden_size), engine)


BOTTOM_UP_LAYERS: dict[str, Any] = {
    "child-sum": ChildSumTreeLSTM,
    "nary": NaryTreeLSTM,
    "cross": CrossTreeLSTM,
}
_PLACE_FREQUENCIES = np.array([1.5, 0.5, 0.1], np.float32)
_PLACE_SIZE = 2 * (1 + 2 * len(_PLACE_FREQUENCIES))


class BidirectionalTreeLSTM(Layer):
    """A bottom-up pass, then a top-down one, so that every node sees its whole tree.

    The top-down pass reads a node's input, its bottom-up state, and its place among its siblings,
    counted from both ends. The output joins the two states. Edges run from child to parent.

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
        bottom_up: str = "cross",
        *,
        reread_input: bool = True,
        engine: str = "fused",
        **options: Any,
    ) -> None:
        super().__init__()
        check_choice("bottom_up", bottom_up, BOTTOM_UP_LAYERS)
        self.up = BOTTOM_UP_LAYERS[bottom_up](input_size, hidden_size, engine=engine, **options)
        down_size = reread_input * input_size + hidden_size + _PLACE_SIZE
        self.down = TopDownTreeLSTM(down_size, hidden_size, engine=engine)
        self.input_size, self.hidden_size, self.output_size = input_size, hidden_size, 2 * hidden_size
        self.reread_input = reread_input

    def propagate(
        self, edges: EdgeIndex, feat: Tensor, rows: np.ndarray | None = None, with_memory: bool = False
    ) -> States:
        h_up, c_up = self.up.propagate(edges, feat, rows, with_memory)
        h_down, c_down = self.descend(edges.reversed(), feat, rows, h_up, sibling_places(edges), with_memory)
        return torch.cat((h_up, h_down), 1), torch.cat((c_up, c_down), 1) if with_memory else None

    def descend(
        self,
        edges: EdgeIndex,
        feat: Tensor,
        rows: np.ndarray | None,
        h_up: Tensor,
        places: np.ndarray,
        with_memory: bool = False,
    ) -> States:
        """The top-down pass alone, on parent-to-child edges."""
        ranks = places.astype(np.float32)[..., None]
        angles = ranks * _PLACE_FREQUENCIES
        code = np.concatenate((1 / (1 + ranks), np.sin(angles), np.cos(angles)), 2).reshape(-1, _PLACE_SIZE)
        x = [plain.rows_of(feat, rows).to(h_up.dtype)] if self.reread_input else []
        joined = torch.cat((*x, h_up, torch.from_numpy(code).to(h_up)), 1)
        return self.down.propagate(edges, joined, None, with_memory)

    def reset_parameters(self) -> None:
        """Draw new weights for both passes."""
        self.up.reset_parameters()
        self.down.reset_parameters()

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
