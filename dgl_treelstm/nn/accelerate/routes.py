"""Which rows each level reads, and from where.

A *level* is one frontier. A *bucket* is a level's nodes of one in-degree, which are reduced together. A
*parcel* is the edges from one level to one later level. Nodes, edges and buckets come in the order in which
stock DGL shows them to a user's functions, so that even seeded dropout gives the same values.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...transfer import to_device


class Rows:
    """Row numbers in consecutive parts, such as one for each level."""

    def __init__(self, rows: np.ndarray, sizes: Any) -> None:
        self.rows, self.sizes = rows.astype(np.int64, copy=False), np.asarray(sizes).tolist()
        starts = _starts(sizes)
        self.starts = starts.tolist()
        misplaced = _starts(rows != np.arange(len(rows)) - starts[:-1].repeat(sizes))
        self._in_order = (np.diff(misplaced[starts]) == 0).tolist()
        self._copies: dict[torch.device, Tensor] = {}

    def on(self, device: torch.device) -> Tensor:
        if device not in self._copies:
            self._copies[device] = to_device(self.rows, device)
        return self._copies[device]

    def part(self, number: int, device: torch.device) -> Tensor:
        return self.on(device)[self.starts[number] : self.starts[number + 1]]

    def parts(self, numbers: list[int], device: torch.device) -> Tensor:
        """These parts joined, for numbers that rise."""
        if numbers[-1] - numbers[0] == len(numbers) - 1:
            return self.on(device)[self.starts[numbers[0]] : self.starts[numbers[-1] + 1]]
        return torch.cat([self.part(number, device) for number in numbers])

    def is_identity(self, number: int, length: int) -> bool:
        """Whether this part lists `length` rows as they are."""
        return self._in_order[number] and self.sizes[number] == length

    def take(self, number: int, data: Tensor) -> Tensor:
        """A copy of this part's rows of `data`."""
        if self.is_identity(number, data.shape[0]):
            return data.clone()
        return data.index_select(0, self.part(number, data.device))

    def deal(self, data: Tensor, first: int) -> dict[int, Tensor]:
        """Copies of the rows of the parts from `first` on.

        The gradient of a gather is as large as `data`, so only a large part can afford one of its own.
        """
        if 4 * self.sizes[first] >= data.shape[0]:
            return {first: self.take(first, data)}
        rows = data.index_select(0, self.on(data.device)[self.starts[first] :])
        return dict(enumerate(cut(rows, self.sizes[first:]), first))


def cut(fresh: Tensor, sizes: list[int]) -> list[Tensor]:
    """Split a tensor that nothing else uses. Unlike those of `split`, the parts may be changed in place."""
    return [fresh] if len(sizes) == 1 else list(fresh.unsafe_split_with_sizes(sizes))


class EdgeOrder(NamedTuple):
    """One order of each level's edges, for the message function."""

    ids: Rows
    sources: Rows
    targets: Rows
    incoming: Rows  # where each edge lies in the level's parcels, joined
    mail: Rows  # the edges of the level's mailboxes, one after another


class Routes:
    """The plan for frontiers that visit no node twice. `visits` lists their nodes, one after another."""

    def __init__(
        self, size: int, sources: np.ndarray, targets: np.ndarray, visits: np.ndarray, level_sizes: list[int]
    ) -> None:
        self.depth = depth = len(level_sizes)
        levels, turns = np.full(size, depth), np.full(size, len(visits))
        levels[visits], turns[visits] = np.arange(depth).repeat(level_sizes), np.arange(len(visits))
        nodes = levels.argsort(kind="stable")[: len(visits)]
        places = np.zeros(size, np.int64)  # each node's row in its level
        places[nodes] = np.arange(len(nodes)) - _starts(level_sizes)[levels[nodes]]
        self.nodes = Rows(nodes, level_sizes)

        edge_counts = np.bincount(levels[targets], minlength=depth + 1)[:depth]
        edges = turns[targets].argsort(kind="stable")[: edge_counts.sum()]
        sources, targets = sources[edges], targets[edges]
        mail = self._plan_buckets(nodes, levels, places, targets)
        incoming = self._plan_parcels(levels, places, sources, targets)
        firsts = _starts(edge_counts)[:-1].repeat(edge_counts)
        stock = edges, sources, targets, incoming - firsts, mail - firsts
        self.stock_order = EdgeOrder(*(Rows(rows, edge_counts) for rows in stock))
        self._mail_tables = *(rows[mail] for rows in stock[:-1]), np.arange(len(edges)) - firsts

    def mailbox_order(self) -> EdgeOrder:
        """The order in which messages need no sorting."""
        return EdgeOrder(*(Rows(rows, self.stock_order.ids.sizes) for rows in self._mail_tables))

    def _plan_buckets(
        self, nodes: np.ndarray, levels: np.ndarray, places: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Returns the edges in the order of the mailboxes."""
        degrees = np.bincount(targets, minlength=len(levels))
        reduced = nodes[degrees[nodes] > 0]
        reduced = reduced[np.lexsort((degrees[reduced], levels[reduced]))]
        firsts, sizes = _runs(levels[reduced], degrees[reduced])
        self.buckets, self.degrees = Rows(reduced, sizes), degrees[reduced[firsts]].tolist()
        self.buckets_of = _by_level(levels[reduced[firsts]], self.depth)
        # Where a level's reduced nodes lie among all its nodes.
        self.bucket_places = Rows(places[reduced], np.bincount(levels[reduced], minlength=self.depth))
        return np.lexsort((targets, degrees[targets], levels[targets]))

    def _plan_parcels(
        self, levels: np.ndarray, places: np.ndarray, sources: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Returns where each edge lies among all the parcels."""
        receivers = levels[targets]
        senders = np.where(levels[sources] < receivers, levels[sources], self.depth)  # `depth`: not yet run
        order = np.lexsort((senders, receivers))
        firsts, sizes = _runs(receivers[order], senders[order])
        self.parcels, self.senders = Rows(sources[order], sizes), senders[order[firsts]].tolist()
        self.parcels_to = _by_level(receivers[order[firsts]], self.depth)
        self.parcels_from = _by_level(senders[order[firsts]], self.depth + 1)
        # The rows that a level sends, parcel by parcel.
        sent = order[senders[order].argsort(kind="stable")]
        self.outgoing = Rows(places[sources[sent]], np.bincount(senders, minlength=self.depth + 1))
        return order.argsort()


def _starts(sizes: Any) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _runs(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal pairs starts, and its length."""
    changes = np.ones(len(major) + 1, bool)
    changes[1:-1] = (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])
    bounds = np.flatnonzero(changes)
    return bounds[:-1], np.diff(bounds)


def _by_level(levels: np.ndarray, depth: int) -> list[list[int]]:
    numbers: list[list[int]] = [[] for _ in range(depth)]
    for number, level in enumerate(levels.tolist()):
        numbers[level].append(number)
    return numbers
