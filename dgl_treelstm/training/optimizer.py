"""Adam that touches only the rows that have a gradient, and keeps a running average of the weights."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.optim import Optimizer

from .adam import State, in_numba, in_torch


class _Bound:
    """A parameter's state, and how it can be updated."""

    def __init__(self, parameter: Tensor, saved: dict[str, Tensor]) -> None:
        weight, self.place = parameter.detach(), _place(parameter)
        self.height, is_new = len(weight) if weight.dim() > 1 else 1, not saved
        if is_new:
            saved.update(
                mean=torch.zeros_like(weight), square=torch.zeros_like(weight), average=weight.clone()
            )
            saved["step"] = weight.new_zeros(self.height, dtype=torch.int64)
        for name in State._fields[1:]:
            shape, dtype = ((self.height,), torch.int64) if name == "step" else (weight.shape, weight.dtype)
            if name not in saved or saved[name].shape != shape:
                raise ValueError(
                    f"the optimiser's state does not fit a parameter of shape {tuple(weight.shape)}: load a "
                    "state that LazyAdam saved for this model, or make a new optimiser"
                )
            saved[name] = saved[name].to(weight.device, dtype).contiguous()
        self.state = state = State(weight, **saved)
        native = weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous()
        self.addresses = in_numba.addresses_of(state) if native else None
        # The step that all rows are at, if torch can update them in one call. Only here is it read back.
        self.clock = None
        if not native and weight.is_contiguous() and weight.device.type in ("cpu", "cuda"):
            steps = [0] if is_new else state.step.cpu().unique()
            self.clock = int(steps[0]) if len(steps) == 1 else None

    def update_rows(self, gradient: Tensor, lr: float, decay: float) -> None:
        if self.addresses is not None:
            rows, values = rows_and_values(gradient, 0) if gradient.is_sparse else (self.height, gradient)
            return in_numba.update_rows(self.addresses, rows, values, lr, decay)
        self.clock, state = None, self.state
        if gradient.is_sparse:
            return in_torch.update_rows(state, gradient._indices()[0], gradient._values(), lr, decay)
        if gradient.dim() < 2:
            state, gradient = State._make([*(part[None] for part in state[:-1]), state.step]), gradient[None]
        in_torch.update_rows(state, *rows_and_values(gradient, self.height), lr, decay)


class LazyAdam(Optimizer):
    """Adam for dense and sparse gradients. Rows that a sparse gradient leaves out stand still.

    Args:
        params: Tensors, or groups of them with settings of their own, as for any torch optimiser.
        lr: The learning rate.
        weight_decay: The L2 penalty.
    """

    # torch's wrapper of this method imports its compiler, which takes seconds.
    add_param_group = inspect.unwrap(Optimizer.add_param_group)

    def __init__(self, params: Iterable[Any], lr: float = 1e-3, weight_decay: float = 0.0) -> None:
        if not (lr >= 0 and weight_decay >= 0):
            raise ValueError(f"lr and weight_decay must be 0 or more, not {lr} and {weight_decay}")
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self._bound: dict[Tensor, _Bound] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._bound = {}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply the gradients, and clear them."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            self._step_group(group["params"], float(group["lr"]), float(group["weight_decay"]))
        return loss

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block the parameters hold their running averages, which predict better."""
        weights = {parameter: parameter.data for parameter, state in self.state.items() if state}
        for parameter in weights:
            parameter.data = self.state[parameter]["average"]
        try:
            yield
        finally:
            for parameter, weight in weights.items():
                parameter.data = weight

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, weights included. To restore it, copy into these tensors before the next step."""
        self._bound = {}
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        return {
            f"{name}.{number}": part
            for number, parameter in enumerate(parameters)
            for name, part in _Bound(parameter, self.state[parameter]).state._asdict().items()
        }

    def _step_group(self, parameters: list[Tensor], lr: float, decay: float) -> None:
        together: dict[tuple, tuple[list[State], list[Tensor]]] = defaultdict(lambda: ([], []))
        for parameter in parameters:
            if (gradient := parameter.grad) is None:
                continue
            parameter.grad, bound = None, self._bound.get(parameter)
            if bound is None or bound.place != _place(parameter):
                bound = self._bound[parameter] = _Bound(parameter, self.state[parameter])
            if gradient.requires_grad:
                gradient = gradient.detach()
            if gradient.is_sparse and not gradient.sparse_dim() == 1 < gradient.dim():
                gradient = gradient.to_dense()  # It lists single numbers, not rows.
            if bound.clock is None or gradient.is_sparse:
                bound.update_rows(gradient, lr, decay)
            else:
                bound.clock += 1
                states, gradients = together[bound.clock, parameter.dtype, parameter.device]
                states.append(bound.state)
                gradients.append(gradient.contiguous())
            increment_version(parameter)
        for (step, *_), (states, gradients) in together.items():
            in_torch.update_together(states, gradients, step, lr, decay)


def _place(parameter: Tensor) -> tuple:
    """What changes when `Module.to` or the like replaces a parameter's data."""
    return parameter.data_ptr(), parameter.shape


def rows_and_values(gradient: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The distinct rows that a gradient holds, out of `rows`, and its values there."""
    if not gradient.is_sparse:
        return torch.arange(rows, device=gradient.device), gradient
    # Autograd forgets that a gradient was coalesced, and coalescing copies it.
    if not gradient.is_cpu or not np.diff(np.sort(gradient._indices().numpy()[0])).all():
        gradient = gradient.coalesce()
    return gradient._indices()[0], gradient._values()
