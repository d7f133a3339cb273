"""The update for contiguous float32 on the CPU, in one pass over the rows."""

from functools import cache

import numpy as np
from torch import Tensor

from ...native.addresses import call, call_in_parts, integers_at, record_at
from ...native.jit import address_of, fixed_types, inner_kernel
from ...native.simd import LANES, flush, load, sqrt, store
from ...native.threads import pool_address, thread_count
from . import AVERAGE_POWER, BETA_1, BETA_2, EPSILON, State

_THREADED_WEIGHTS = 60_000


def addresses_of(state: State) -> np.ndarray:
    return np.array([part.data_ptr() for part in state], np.int64)


def update_rows(addresses: np.ndarray, rows: Tensor | int, values: Tensor, lr: float, decay: float) -> None:
    """`rows` lists distinct rows, or counts all of them. `values` is their gradient."""
    values, listed = values.float().contiguous(), None if isinstance(rows, int) else rows.contiguous()
    if size := values.numel():
        count = rows if listed is None else listed.shape[0]
        threads = thread_count() if size >= _THREADED_WEIGHTS else 1
        job = 0 if listed is None else listed.data_ptr(), count, values.data_ptr(), size // count, lr, decay
        _start(pool_address() if threads > 1 else 0, threads, _kernel_address(), addresses, *job)


@cache
def _kernel_address() -> int:
    return address_of(_update_part, *[0] * 9)


@fixed_types
@inner_kernel
def _start(
    pool: int, threads: int, kernel: int, addresses: np.ndarray, rows: int, count: int, values: int,
    width: int, lr: float, decay: float,
) -> None:  # fmt: skip
    # The pool passes on only whole numbers.
    state, lr_bits = np.int64(addresses.ctypes.data), np.float64(lr).view(np.int64)
    decay_bits = np.float64(decay).view(np.int64)
    if pool:
        call_in_parts(pool, threads, threads, kernel, state, rows, count, values, width, lr_bits, decay_bits)
    else:
        call(kernel, state, rows, count, values, width, lr_bits, decay_bits, np.int64(0), np.int64(1))


@inner_kernel
def _update_part(
    addresses: int, rows: int, count: int, values: int, width: int, lr_bits: int, decay_bits: int, part: int,
    parts: int,
) -> None:  # fmt: skip
    state = record_at(State, addresses)
    lr, decay = np.int64(lr_bits).view(np.float64), np.int64(decay_bits).view(np.float64)
    weights, means = (state.weight, width), (state.mean, width)
    squares, averages = (state.square, width), (state.average, width)
    for item in range(count * part // parts, count * (part + 1) // parts):
        row = integers_at(rows)[item] if rows else item
        integers_at(state.step)[row] += 1
        step = np.float64(integers_at(state.step)[row])
        step_size, correction = lr / (1 - BETA_1**step), 1 / (1 - BETA_2**step)
        share = AVERAGE_POWER / (step + AVERAGE_POWER - 1)
        for column in range(0, width, LANES):
            weight, average = load(weights, row, column), load(averages, row, column)
            gradient = load((values, width), item, column) + decay * weight
            mean = BETA_1 * load(means, row, column) + (1 - BETA_1) * gradient
            square = BETA_2 * load(squares, row, column) + (1 - BETA_2) * gradient * gradient
            weight = weight - step_size * mean / (sqrt(square * correction) + EPSILON)
            store(weights, row, column, flush(weight))
            store(means, row, column, flush(mean))
            store(squares, row, column, flush(square))
            store(averages, row, column, flush(average + share * (weight - average)))
