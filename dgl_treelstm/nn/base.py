"""What all layers share."""

from typing import Any, Literal, overload

import numpy as np
import torch
from dgl import DGLGraph
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .edge_index import Direction, EdgeIndex, edge_index_of
from .plan import Plan

States = tuple[Tensor, Any]  # h, and c if it was asked for
InitialState = tuple[Tensor, Tensor]
Positions = Tensor | ArrayLike | None

_CANNOT_FOLLOW = (
    "a tree layer's steps depend on its graph, so torch.func's transforms, torch.jit and torch.export "
    "cannot follow them: use torch.autograd, dgl.batch and torch.compile, which can"
)
_RECORDER = torch._C._TorchDispatchModeKey.PROXY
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
        return_memory: Literal[False] = False, *, initial_state: tuple[Tensor, Tensor | None] | None = None,
    ) -> Tensor: ...  # fmt: skip

    @overload
    def forward(
        self, graph: DGLGraph | Plan, feat: Tensor, positions: Positions = None, *,
        return_memory: Literal[True], initial_state: tuple[Tensor, Tensor | None] | None = None,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip

    def forward(
        self, graph: DGLGraph | Plan, feat: Tensor, positions: Positions = None,
        return_memory: bool = False, *, initial_state: tuple[Tensor, Tensor | None] | None = None,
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
        if _is_being_transformed():
            raise ValueError(_CANNOT_FOLLOW)
        plan = self._plan_of(graph, positions)
        if isinstance(feat, Tensor) and plan.rows is not None and len(feat) > plan.feature_rows:
            feat = feat[: plan.feature_rows]
        if not isinstance(feat, Tensor) or feat.shape != (plan.feature_rows, self.input_size):
            raise unfit_features(feat, plan, self.input_size)
        if feat.layout != torch.strided:
            raise ValueError("feat is a sparse tensor: convert it with .to_dense()")
        start = None if initial_state is None else _checked_pair(initial_state)
        h, c = self.run(plan, feat, return_memory, start)
        return (h, c) if return_memory else h

    def plan(self, graph: DGLGraph | Plan, positions: Positions = None) -> Plan:
        """Check and schedule a graph ahead, such as in a DataLoader's collate function. It uses no device.

        Pass the result in place of the graph, to this layer and any other of the same direction. Given
        another layer's plan, this adds its own schedule to that.
        """
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(Layer.plan)(self, graph, positions)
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

    def __prepare_scriptable__(self) -> None:
        raise ValueError(_CANNOT_FOLLOW)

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


def _is_being_transformed() -> bool:
    """Whether torch is recording or rewriting operations. It cannot see into the kernels."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_dispatch_mode(_RECORDER) is not None
    )


def unfit_features(feat: Any, plan: Plan, width: int) -> ValueError:
    found = f"shape {tuple(feat.shape)}" if isinstance(feat, Tensor) else f"type {type(feat).__name__}"
    return ValueError(
        f"feat must be a tensor of shape ({plan.feature_rows}, {width}), a row of input_size for each node, "
        f"but has {found}"
    )


def _checked_pair(state: Any) -> InitialState:
    h, c = state if isinstance(state, tuple | list) and len(state) == 2 else (None, None)
    if not isinstance(h, Tensor) or not isinstance(c, Tensor | None):
        raise ValueError("initial_state must be a pair of tensors, (h, c), where c may be None for zeros")
    return h, torch.zeros_like(h) if c is None else c
