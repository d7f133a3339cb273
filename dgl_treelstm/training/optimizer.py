"""Adam that touches only the rows that have a gradient, and keeps a running average of the weights."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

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


class LazyAdam:
    """Adam with L2 `weight_decay`. Rows that a sparse gradient leaves out stand still, clocks and all."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float = 1e-3, weight_decay: float = 0.0
    ) -> None:
        self.parameters = list(parameters)
        self.learning_rate, self.weight_decay = float(learning_rate), float(weight_decay)
        self._states = []
        for parameter in self.parameters:
            weight = parameter.detach().view(len(parameter) if parameter.dim() > 1 else 1, -1)
            moments = torch.zeros_like(weight), torch.zeros_like(weight)
            self._states.append(_State(weight, *moments, weight.clone(), weight.new_zeros(len(weight), 1)))
        self._arrays = [
            _State(*(part.numpy() for part in state))
            if state.weight.is_cpu and state.weight.dtype == torch.float32 and state.weight.is_contiguous()
            else None
            for state in self._states
        ]

    def step(self) -> None:
        """Apply the gradients, and clear them."""
        threads, settings = thread_count(), (self.learning_rate, self.weight_decay)
        for parameter, state, arrays in zip(self.parameters, self._states, self._arrays, strict=True):
            if (gradient := parameter.grad) is None:
                continue
            parameter.grad, (height, width) = None, state.weight.shape
            rows, values = rows_and_values(gradient, height)
            if arrays is None:
                _update_rows_in_torch(state, rows, values.reshape(-1, width), *settings)
                continue
            update = (
                arrays,
                np.ascontiguousarray(rows.numpy()),
                np.ascontiguousarray(values.numpy()).reshape(-1, width),
                *settings,
            )
            if threads > 1 and values.numel() >= _THREADED_WEIGHTS:
                _update_rows_on_threads(*update, threads)
            else:
                _update_rows_alone(*update, 0, rows.shape[0])

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block the parameters hold their running averages, which predict better."""
        for parameter, state in zip(self.parameters, self._states, strict=True):
            parameter.data = state.average.view_as(parameter)
        try:
            yield
        finally:
            for parameter, state in zip(self.parameters, self._states, strict=True):
                parameter.data = state.weight.view_as(parameter)

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, weights included. Copy into these tensors to restore it."""
        return {
            f"{name}.{number}": part
            for number, state in enumerate(self._states)
            for name, part in state._asdict().items()
        }


def rows_and_values(gradient: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The distinct rows that a gradient holds, out of `rows`, and its values there."""
    if not gradient.is_sparse:
        return _all_rows(rows, gradient.device), gradient
    indices = gradient._indices()[0].tolist()
    # Autograd forgets that a gradient was coalesced, and coalescing copies it.
    if len(set(indices)) < len(indices):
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
