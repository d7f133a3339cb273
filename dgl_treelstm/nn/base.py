"""What all layers share, and the layer around one cell."""

from functools import partial
from typing import Any, Literal, overload

import numpy as np
import torch
from dgl import DGLGraph
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.parallel import DistributedDataParallel

from ..checks import check_choice
from ..fused import engine as fused
from ..fused.choice import backend_for
from ..fused.passes import Call
from ..fused.wiring import Weights
from ..transfer import to_device
from . import plain
from .cells import LSTMCell, TreeCell
from .edge_index import Direction, EdgeIndex, edge_index_of
from .plan import Plan

Engine = Literal["fused", "plain"]
States = tuple[Tensor, Any]  # h, and c if it was asked for
InitialState = tuple[Tensor, Tensor]
Positions = Tensor | ArrayLike | None

_HALF = torch.float16, torch.bfloat16
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)


class Layer(nn.Module):
    """What all layers share: the call, and the checks on its arguments."""

    direction: Direction
    input_size: int
    output_size: int
    one_way = False  # whether a node's state depends only on the nodes that its edges come from

    @overload
    def forward(
        self, graph: DGLGraph | Plan, feat: Tensor, positions: Positions = None,
        return_memory: Literal[False] = False, *, initial_state: InitialState | None = None,
    ) -> Tensor: ...  # fmt: skip

    @overload
    def forward(
        self, graph: DGLGraph | Plan, feat: Tensor, positions: Positions = None, *,
        return_memory: Literal[True], initial_state: InitialState | None = None,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip

    def forward(
        self, graph: DGLGraph | Plan, feat: Tensor, positions: Positions = None,
        return_memory: bool = False, *, initial_state: InitialState | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
        """Run over every tree in `graph`, which stays untouched.

        Args:
            graph: a DGLGraph of one tree or many, or its `plan`. It may stay on the CPU, wherever `feat` is.
            feat: (nodes, input_size), in the graph's node order.
            positions: each edge's child position, from 0. By default, its rank by edge id.
            return_memory: whether to return `(h, c)` rather than `h`.
            initial_state: the `(h, c)` that each node without incoming edges goes on from, as from one child
                or parent. Each is (output_size,), or has a row for every node, or one for every such node.

        Returns:
            `h`, shaped (nodes, output_size), or `(h, c)`.
        """
        if torch.compiler.is_dynamo_compiling() and not _is_exporting():
            # `torch.compile` must go around the layer. As a decorator, this would slow down the import.
            eager: Any = torch.compiler.disable(Layer.forward)
            return eager(self, graph, feat, positions, return_memory, initial_state=initial_state)
        if (
            torch.compiler.is_compiling()
            or torch._C._is_tracing()
            or torch._C._are_functorch_transforms_active()
        ):
            raise ValueError(
                "a tree layer's steps depend on the graph, so torch.func's transforms, torch.jit and "
                "torch.export cannot follow them: use torch.autograd, dgl.batch and torch.compile, which can"
            )
        plan = self._plan_of(graph, positions)
        rows = plan.feature_rows
        if isinstance(feat, Tensor) and plan.rows is not None and len(feat) > rows:
            feat = feat[:rows]
        if not isinstance(feat, Tensor) or feat.shape != (rows, self.input_size):
            found = (
                f"shape {tuple(feat.shape)}" if isinstance(feat, Tensor) else f"type {type(feat).__name__}"
            )
            raise ValueError(
                f"feat must be a tensor of shape ({rows}, {self.input_size}), a row of input_size for each "
                f"node, but has {found}"
            )
        if initial_state is not None and not (
            isinstance(initial_state, tuple | list)
            and [isinstance(s, Tensor) for s in initial_state] == [True] * 2
        ):
            raise ValueError("initial_state must be a pair of tensors, (h, c)")
        h, c = self.run(plan, feat, return_memory, initial_state)
        return (h, c) if return_memory else h

    def plan(self, graph: DGLGraph | Plan, positions: Positions = None) -> Plan:
        """Check and schedule a graph ahead, such as in a DataLoader's collate function. It uses no device.

        Pass the result in place of the graph, to this layer and any other of the same direction. Given
        another layer's plan, this adds its own schedule to that.
        """
        plan = self._plan_of(graph, positions)
        self.prepare(plan)
        return plan

    def propagate(
        self, edges: EdgeIndex | Plan, feat: Tensor, rows: np.ndarray | None = None, with_memory: bool = False
    ) -> States:
        """`(h, c)` on checked edges, where node `u` reads row `rows[u]` of `feat` (-1: zeros)."""
        plan = edges if isinstance(edges, Plan) else Plan(edges, rows)
        states: Any = Layer.forward(self, plan, feat, None, with_memory)  # type: ignore[call-overload]
        return states if with_memory else (states, None)

    def prepare(self, plan: Plan) -> None:
        """Leave in the plan what `run` will ask of it."""

    def run(self, plan: Plan, feat: Tensor, with_memory: bool, initial_state: InitialState | None) -> States:
        """`(h, c)` from checked arguments."""
        raise NotImplementedError

    def equation_weights(self) -> dict[str, Tensor]:
        """The weights under their names in the equations, differentiable with respect to the parameters."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """Draw new weights."""
        for child in self.children():
            child.reset_parameters()  # type: ignore[operator]

    def _plan_of(self, graph: DGLGraph | Plan, positions: Positions) -> Plan:
        if not isinstance(graph, Plan):
            return Plan(edge_index_of(graph, self.direction, positions), None, self.direction)
        if positions is not None:
            raise ValueError("a plan has its positions already: give them to layer.plan(graph, positions)")
        if graph.direction not in (None, self.direction):
            raise ValueError(
                f"the plan's edges run {graph.direction!r}, and this layer's {self.direction!r}: make one "
                "with this layer's plan()"
            )
        return graph


class TreeLayer(Layer):
    """A layer around any `TreeCell`.

    Args:
        cell: the weights and the equations.
        engine: "plain" runs the cell's DGL functions. The built-in cells also have the faster "fused", which
            gives way to "plain" in a subclass that overrides one of those functions.
    """

    one_way = True

    def __init__(self, cell: TreeCell, engine: Engine = "plain") -> None:
        super().__init__()
        check_choice("engine", engine, ("fused", "plain") if isinstance(cell, LSTMCell) else ("plain",))
        self.cell: Any = cell
        self.engine = engine
        self.direction = cell.direction
        self.input_size = cell.input_size
        self.hidden_size = self.output_size = cell.hidden_size

    def prepare(self, plan: Plan) -> None:
        cell = self.cell
        cell.check(plan.edges)
        if self._is_fused(cell, plan):
            blocks = cell.blocks
            blocks = blocks.float() if blocks.dtype in _HALF and blocks.is_cpu else blocks
            cell.checked_parameters()
            plan.prepared(cell, backend_for(blocks), blocks)

    def run(self, plan: Plan, feat: Tensor, with_memory: bool, initial_state: InitialState | None) -> States:
        cell = self.cell
        propagation = partial(self._run_cell, cell, plan, feat, with_memory, initial_state)
        # Calling the cell fires its hooks, which may compute its weights. So does its own `forward`.
        return cell(propagation) if type(cell).forward is TreeCell.forward else propagation()

    def _is_fused(self, cell: Any, plan: Plan) -> bool:
        return (
            self.engine == "fused" and plan.edges.size > 0 and isinstance(cell, LSTMCell) and cell.is_wired()
        )

    def _run_cell(
        self, cell: Any, plan: Plan, feat: Tensor, with_memory: bool, initial_state: InitialState | None
    ) -> States:
        cell.check(plan.edges)
        parameters = cell.checked_parameters()
        weight, device = parameters[0] if parameters else feat, feat.device
        is_autocast = torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device.type)
        if is_autocast and feat.is_floating_point():
            # States keep the weights' dtype, as in any of torch's float32 operations under autocast.
            feat = feat.to(weight.dtype)
        if feat.dtype != weight.dtype or device != weight.device or feat.layout != torch.strided:
            raise ValueError(
                f"feat is {feat.dtype} on {device}, but the layer is {weight.dtype} on {weight.device}: "
                "convert one of them with .to(), and sparse features with .to_dense()"
            )
        start = None if initial_state is None else self._first_states(plan, initial_state, feat)
        if not is_autocast:
            return self._run_engine(cell, plan, feat, with_memory, start, None)
        with torch.autocast(device.type, enabled=False):
            return self._run_engine(
                cell, plan, feat, with_memory, start, torch.get_autocast_dtype(device.type)
            )

    def _run_engine(
        self, cell: Any, plan: Plan, feat: Tensor, with_memory: bool, start: Tensor | None,
        autocast: torch.dtype | None,
    ) -> States:  # fmt: skip
        # The fused engine has no rule for forward-mode tangents.
        if self._is_fused(cell, plan) and forward_ad._current_level < 0:
            return _run_fused(cell, plan, feat, with_memory, start, autocast)
        edges, state = plan.edges, cell.initial_state(plain.rows_of(feat, plan.rows))
        if start is not None:
            edges, state = cell.started(edges, state, plan.first_nodes(), *start)
        state = plain.propagate_state(cell, edges, state)
        if with_memory and "c" not in state:
            raise ValueError(f'{type(cell).__name__} has no memory "c": leave out return_memory')
        return state["h"][: plan.edges.size], state["c"][: plan.edges.size] if with_memory else None

    def _first_states(self, plan: Plan, initial_state: InitialState, feat: Tensor) -> Tensor:
        """`h` above `c`, with a row for each node that no edge enters."""
        nodes, size, states = plan.first_nodes(), self.cell.hidden_size, []
        for state in initial_state:
            shapes = (size,), (1, size), (len(nodes), size), (plan.edges.size, size)
            if state.shape not in shapes or state.device != feat.device or not state.is_floating_point():
                raise ValueError(
                    f"an initial state must hold floats on {feat.device}, shaped {shapes[0]}, or "
                    f"{shapes[3]} for all nodes, or {shapes[2]} for those without incoming edges, but is "
                    f"{state.dtype} on {state.device}, shaped {tuple(state.shape)}"
                )
            if state.shape == shapes[3]:
                state = state.index_select(0, to_device(nodes, feat.device))
            states.append(state.to(feat.dtype).expand(len(nodes), size))
        return torch.stack(states)

    def equation_weights(self) -> dict[str, Tensor]:
        return self.cell.equation_weights()

    def extra_repr(self) -> str:
        return f"engine={self.engine!r}"


def _run_fused(
    cell: LSTMCell,
    plan: Plan,
    feat: Tensor,
    with_memory: bool,
    start: Tensor | None,
    autocast: torch.dtype | None,
) -> States:
    weights, keep, dtype = cell.weights(), cell.dropout_mask(feat, plan.edges.size), feat.dtype
    if start is not None:
        weights = weights._replace(
            start=start if weights.start is None else torch.cat((weights.start[:, None], start), 1)
        )
    if dtype in _HALF:
        # The memory adds up over a whole tree, which needs float32.
        wide: Any = [part if part is None else part.float() for part in (feat, keep, *weights)]
        feat, keep, weights = wide[0], wide[1], Weights(*wide[2:])
    passes = plan.passes(cell, weights.blocks, autocast, start is not None)
    # DistributedDataParallel takes sparse gradients only from torch's own embeddings.
    sparse = cell.sparse and DistributedDataParallel._get_active_ddp_module() is None
    h, c = fused.propagate(passes, Call(with_memory, sparse, keep, torch.is_grad_enabled()), feat, weights)
    return (h.to(dtype), c if c is None else c.to(dtype)) if dtype in _HALF else (h, c)
