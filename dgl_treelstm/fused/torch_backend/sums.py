"""Sums of listed rows, which stand in for every gather and scatter of the torch back end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...native.indexing import group_values


class Lists(NamedTuple):
    """For each owner, some rows of a matrix. `starts` bounds the owners' entries in `rows`."""

    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, rows: np.ndarray, count: int) -> "Lists":
        return cls(*group_values(owners, rows, count))

    def owners(self) -> np.ndarray:
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    def in_parts(self, bounds: np.ndarray) -> tuple[list[np.ndarray], list[list[int]]]:
        """The device's tables and the host's for `Sums`, where `bounds` cuts the owners into parts."""
        firsts, counts = self.starts[bounds], np.diff(bounds)
        own_starts = self.starts[:-1] - firsts[:-1].repeat(counts)
        return [self.rows, self.starts[:-1], own_starts], [np.diff(firsts).tolist(), counts.tolist()]


class Sums:
    """`Lists` on a device. A sum is one operation, and adds in a fixed order."""

    def __init__(self, tables: Iterator[Tensor], sizes: list[list[int]]) -> None:
        self.rows, self.starts, own_starts = next(tables), next(tables), next(tables)
        self.parts = list(zip(self.rows.split(sizes[0]), own_starts.split(sizes[1]), strict=True))

    def part(self, number: int, matrix: Tensor) -> Tensor:
        return _sums(matrix, *self.parts[number])

    def whole(self, matrix: Tensor) -> Tensor:
        return _sums(matrix, self.rows, self.starts)


def _sums(matrix: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
    if not rows.shape[0]:
        return matrix.new_zeros(starts.shape[0], matrix.shape[1])
    return torch.embedding_bag(matrix, rows, starts)[0]
