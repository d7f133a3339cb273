"""The layer around one cell, which chooses an engine for it."""

from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.parallel import DistributedDataParallel

from ..checks import check_choice
from ..fused import engine as fused
from ..fused.choice import backend_for
from ..fused.passes import Call
from ..fused.wiring import Weights
from ..transfer import to_device
from . import plain
from .base import InitialState, Layer, States, unfit_features
from .cells import LSTMCell, TreeCell
from .plan import Plan

Engine = Literal["fused", "plain"]
_HALF = torch.float16, torch.bfloat16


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
        if feat.shape != (plan.feature_rows, cell.input_size):  # The cell may have been replaced.
            raise unfit_features(feat, plan, cell.input_size)
        weight, device = parameters[0] if parameters else feat, feat.device
        is_autocast = torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device.type)
        if is_autocast and feat.is_floating_point():
            # States keep the weights' dtype, as in any of torch's float32 operations under autocast.
            feat = feat.to(weight.dtype)
        if feat.dtype != weight.dtype or device != weight.device:
            raise ValueError(
                f"feat is {feat.dtype} on {device}, but the layer is {weight.dtype} on {weight.device}: "
                "convert one of them with .to()"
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
