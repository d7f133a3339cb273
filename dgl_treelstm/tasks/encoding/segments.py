"""Sums and maxima over segments of a matrix's rows. Segment `s` has the `rows` from `starts[s]` to the next.

On the CPU these are kernels of our own: torch's `embedding_bag` wakes all threads even for one small tree.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...native.jit import inner_kernel
from ...native.simd import LANES, load, store, where_greater, zeros
from ...transfer import to_device


def weighted_sums(matrix: Tensor, starts: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Tensor:
    if _is_native(matrix):
        return _call(_WeightedSums, matrix, starts, rows, weights)
    items, segments = _items(matrix, starts, rows)
    factors = to_device(weights, matrix.device).to(matrix.dtype)[:, None]
    return matrix.new_zeros(len(starts) - 1, matrix.shape[1]).index_add(0, segments, items * factors)


def pooled(matrix: Tensor, starts: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> Tensor:
    """For each segment, none of them empty: its `chosen` row, its maximum and its mean, side by side."""
    if _is_native(matrix):
        return _call(_Pooled, matrix, starts, rows, chosen)
    (items, segments), own = (
        _items(matrix, starts, rows),
        matrix.index_select(0, to_device(chosen, matrix.device)),
    )
    index, blank = segments[:, None].expand_as(items), torch.zeros_like(own)
    pools = (blank.scatter_reduce(0, index, items, how, include_self=False) for how in ("amax", "mean"))
    return torch.cat((own, *pools), 1)


def _items(matrix: Tensor, starts: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """The rows of all segments, and each one's segment."""
    segments = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return matrix.index_select(0, to_device(rows, matrix.device)), to_device(segments, matrix.device)


def _is_native(matrix: Tensor) -> bool:
    return matrix.is_cpu and matrix.dtype == torch.float32


def _call(function: Any, matrix: Tensor, *tables: np.ndarray) -> Tensor:
    if matrix.requires_grad and torch.is_grad_enabled():
        return function.apply(matrix, *tables)
    return torch.from_numpy(function.compute(_array(matrix), *tables)[0])


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _WeightedSums(torch.autograd.Function):
    @staticmethod
    def compute(matrix: np.ndarray, starts: np.ndarray, *tables: np.ndarray) -> tuple[np.ndarray]:
        sums = np.empty((len(starts) - 1, matrix.shape[1]), np.float32)
        _sum_rows(sums, matrix, starts, *tables)
        return (sums,)

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, *tables: np.ndarray) -> Tensor:
        ctx.shape, ctx.tables = matrix.shape, tables
        return torch.from_numpy(_WeightedSums.compute(_array(matrix), *tables)[0])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        d_matrix = np.zeros(ctx.shape, np.float32)
        _spread_rows(d_matrix, _array(d_sums), *ctx.tables)
        return torch.from_numpy(d_matrix), None, None, None


class _Pooled(torch.autograd.Function):
    @staticmethod
    def compute(matrix: np.ndarray, starts: np.ndarray, *tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, size = len(starts) - 1, matrix.shape[1]
        pools, winners = np.empty((3 * count, size), np.float32), np.empty((count, size), np.float32)
        _pool_rows(pools, winners, matrix, starts, *tables)
        return pools.reshape(count, 3 * size), winners

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, *tables: np.ndarray) -> Tensor:
        pools, winners = _Pooled.compute(_array(matrix), *tables)
        ctx.shape, ctx.tables = matrix.shape, (winners, *tables)
        return torch.from_numpy(pools)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_pools: Tensor) -> tuple[Tensor | None, ...]:
        d_matrix = np.zeros(ctx.shape, np.float32)
        _unpool_rows(d_matrix, _array(d_pools).reshape(-1, ctx.shape[1]), *ctx.tables)
        return torch.from_numpy(d_matrix), None, None, None


@inner_kernel
def _sum_rows(
    sums: np.ndarray, matrix: np.ndarray, starts: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> None:
    for segment in range(len(sums)):
        for column in range(0, sums.shape[1], LANES):
            total = zeros()
            for item in range(starts[segment], starts[segment + 1]):
                total += weights[item] * load(matrix, rows[item], column)
            store(sums, segment, column, total)


@inner_kernel
def _spread_rows(
    d_matrix: np.ndarray, d_sums: np.ndarray, starts: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> None:
    for segment in range(len(d_sums)):
        for item in range(starts[segment], starts[segment + 1]):
            for column in range(0, d_sums.shape[1], LANES):
                share = weights[item] * load(d_sums, segment, column)
                store(d_matrix, rows[item], column, load(d_matrix, rows[item], column) + share)


@inner_kernel
def _pool_rows(
    pools: np.ndarray, winners: np.ndarray, matrix: np.ndarray, starts: np.ndarray, rows: np.ndarray,
    chosen: np.ndarray,
) -> None:  # fmt: skip
    """`winners` gets each maximum's place in its segment, which float32 holds exactly for any tree."""
    for segment in range(len(winners)):
        first, end = starts[segment], starts[segment + 1]
        for column in range(0, matrix.shape[1], LANES):
            best, winner, total = load(matrix, rows[first], column), zeros(), zeros()
            for item in range(first, end):
                values = load(matrix, rows[item], column)
                winner = where_greater(values, best, item - first, winner)
                best = where_greater(values, best, values, best)
                total += values
            store(pools, 3 * segment, column, load(matrix, chosen[segment], column))
            store(pools, 3 * segment + 1, column, best)
            store(pools, 3 * segment + 2, column, total / (end - first))
            store(winners, segment, column, winner)


@inner_kernel
def _unpool_rows(
    d_matrix: np.ndarray, d_pools: np.ndarray, winners: np.ndarray, starts: np.ndarray, rows: np.ndarray,
    chosen: np.ndarray,
) -> None:  # fmt: skip
    for segment in range(len(winners)):
        first, end = starts[segment], starts[segment + 1]
        for item in range(first, end):
            for column in range(0, d_matrix.shape[1], LANES):
                share = load(d_pools, 3 * segment + 2, column) * (1 / (end - first))
                store(d_matrix, rows[item], column, load(d_matrix, rows[item], column) + share)
        for column in range(d_matrix.shape[1]):
            d_matrix[chosen[segment], column] += d_pools[3 * segment, column]
            d_matrix[rows[first + int(winners[segment, column])], column] += d_pools[3 * segment + 1, column]
