"""Adam that touches only the rows that have a gradient, and keeps a running average of the weights."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.optim import Optimizer

from ..native import simd
from ..native.jit import fixed_types, inlined, inner_kernel, parallel_kernel
from ..native.simd import LANES, flush, load, store
from ..native.threads import thread_count

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
# The average leans on the last 1 / _AVERAGE_POWER or so of the steps, however many there have been.
_AVERAGE_POWER = 5.0
_THREADED_WEIGHTS = 60_000


class _State(NamedTuple):
    """One parameter's matrices, with a row for each index of its first axis."""

    weight: Any
    mean: Any
    square: Any
    average: Any
    steps: Any  # (rows, 1)


class _Views(NamedTuple):
    address: int  # of the parameter's data, which `Module.to` and the like replace
    tensors: _State
    arrays: _State | None  # the same memory, if the kernels can work on it


def _adam(sqrt: Callable[[Any], Any]) -> Callable[..., Any]:
    """The update, for torch tensors or SIMD vectors."""

    def update(
        weight: Any, mean: Any, square: Any, average: Any, gradient: Any, rates: Any, decay: Any
    ) -> Any:
        step_size, square_correction, share = rates
        gradient = gradient + decay * weight
        mean = _BETA_1 * mean + (1 - _BETA_1) * gradient
        square = _BETA_2 * square + (1 - _BETA_2) * gradient * gradient
        weight = weight - step_size * mean / (sqrt(square * square_correction) + _EPSILON)
        return weight, mean, square, average + share * (weight - average)

    return update


def _rates(step: Any, learning_rate: float) -> tuple[Any, Any, Any]:
    share = _AVERAGE_POWER / (step + _AVERAGE_POWER - 1)
    return learning_rate / (1 - _BETA_1**step), 1 / (1 - _BETA_2**step), share


_update_tensors, _update_vectors, _row_rates = _adam(torch.sqrt), inlined(_adam(simd.sqrt)), inlined(_rates)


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
        self._views: dict[Tensor, _Views] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._views = {}

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply the gradients, and clear them."""
        with torch.enable_grad():
            loss = closure() if closure else None
        threads = thread_count()
        for group in self.param_groups:
            settings = float(group["lr"]), float(group["weight_decay"])
            for parameter in group["params"]:
                if (gradient := parameter.grad) is not None:
                    parameter.grad = None
                    _update(self._views_of(parameter), gradient.detach(), settings, threads)
                    increment_version(parameter)
        return loss

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block the parameters hold their running averages, which predict better."""
        weights = {parameter: parameter.data for parameter, state in self.state.items() if state}
        for parameter in weights:
            parameter.data = self.state[parameter]["average"].view_as(parameter)
        try:
            yield
        finally:
            for parameter, weight in weights.items():
                parameter.data = weight

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, weights included. Copy into these tensors to restore it."""
        return {
            f"{name}.{number}": part
            for number, parameter in enumerate(self.parameters)
            for name, part in self._views_of(parameter).tensors._asdict().items()
        }

    def _views_of(self, parameter: Tensor) -> _Views:
        views = self._views.get(parameter)
        if views is None or views.address != parameter.data_ptr():
            weight = parameter.detach().view(len(parameter) if parameter.dim() > 1 else 1, -1)
            state = self.state[parameter]
            if not state:
                state.update(mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
                state.update(average=weight.clone(), step=weight.new_zeros(len(weight), 1))
            for name, part in state.items():
                state[name] = part.to(weight.device, torch.float32 if name == "step" else weight.dtype)
            tensors = _State(weight, state["mean"], state["square"], state["average"], state["step"])
            native = weight.is_cpu and all(t.dtype == torch.float32 and t.is_contiguous() for t in tensors)
            arrays = _State(*(part.numpy() for part in tensors)) if native else None
            views = self._views[parameter] = _Views(parameter.data_ptr(), tensors, arrays)
        return views


def _update(views: _Views, gradient: Tensor, settings: tuple[float, float], threads: int) -> None:
    height, width = views.tensors.weight.shape
    rows, values = rows_and_values(gradient, height)
    if views.arrays is None:
        return _update_rows_in_torch(views.tensors, rows, values.reshape(-1, width), *settings)
    arrays = np.ascontiguousarray(rows.numpy()), np.ascontiguousarray(values.numpy()).reshape(-1, width)
    if threads > 1 and values.numel() >= _THREADED_WEIGHTS:
        _update_rows_on_threads(views.arrays, *arrays, *settings, threads)
    else:
        _update_rows_alone(views.arrays, *arrays, *settings, 0, rows.shape[0])


def rows_and_values(gradient: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The distinct rows that a gradient holds, out of `rows`, and its values there."""
    if not gradient.is_sparse:
        return _all_rows(rows, gradient.device), gradient
    # Autograd forgets that a gradient was coalesced, and coalescing copies it.
    if not gradient.is_cpu or not np.diff(np.sort(gradient._indices().numpy()[0])).all():
        gradient = gradient.coalesce()
    return gradient._indices()[0], gradient._values()


@lru_cache(64)
def _all_rows(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device)


def _update_rows_in_torch(state: _State, rows: Tensor, values: Tensor, rate: float, decay: float) -> None:
    state.steps[rows] += 1
    rates = [part.to(values.dtype) for part in _rates(state.steps[rows].double(), rate)]
    updated = _update_tensors(*(part[rows] for part in state[:4]), values, rates, decay)
    for part, new in zip(state[:4], updated, strict=True):
        part[rows] = new


@inner_kernel
def _update_rows(
    state: _State, rows: np.ndarray, values: np.ndarray, rate: float, decay: float, first: int, end: int
) -> None:
    for item in range(first, end):
        row = rows[item]
        state.steps[row, 0] += 1
        rates = _row_rates(np.float64(state.steps[row, 0]), rate)
        for column in range(0, values.shape[1], LANES):
            weight, mean, square, average = _update_vectors(
                load(state.weight, row, column),
                load(state.mean, row, column),
                load(state.square, row, column),
                load(state.average, row, column),
                load(values, item, column),
                rates,
                decay,
            )
            store(state.weight, row, column, flush(weight))
            store(state.mean, row, column, flush(mean))
            store(state.square, row, column, flush(square))
            store(state.average, row, column, flush(average))


_update_rows_alone = fixed_types(_update_rows)


@fixed_types
@parallel_kernel
def _update_rows_on_threads(
    state: _State, rows: np.ndarray, values: np.ndarray, rate: float, decay: float, parts: int
) -> None:
    for part in prange(parts):
        first, end = len(rows) * np.int64(part) // parts, len(rows) * np.int64(part + 1) // parts
        _update_rows(state, rows, values, rate, decay, first, end)
