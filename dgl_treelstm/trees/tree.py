"""The ordered, labelled tree that the readers return and the estimators take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import index, lt
from typing import Any

import numpy as np

MAX_NODES = 10_000_000


@dataclass(init=False)
class Tree:
    """An ordered tree. Two trees are equal when their parents and labels are.

    Args:
        parents: each node's parent, -1 for the root. Siblings are ordered by their numbers.
        labels: each node's label, kept as text.
        name: what to call the tree in results and messages.
        target: what to learn for the whole tree: a class, a number or a list of kept words.
        node_targets: a class to learn for each node, `None` where it is unknown.
        features: a (nodes, size) array, which the estimators read beside the labels.

    >>> Tree([-1, 0, 0], ["NP", "the", "cat"]).leaves()
    ['the', 'cat']
    """

    parents: list[int]
    labels: list[str]
    name: str | None = field(default=None, compare=False)
    target: Any = field(default=None, compare=False)
    node_targets: list[Any] | None = field(default=None, compare=False, repr=False)
    features: np.ndarray | None = field(default=None, compare=False, repr=False)

    def __init__(
        self,
        parents: Iterable[int],
        labels: Iterable[Any],
        name: str | None = None,
        target: Any = None,
        node_targets: Iterable[Any] | None = None,
        features: Any = None,
    ) -> None:
        try:
            self.parents = list(map(index, parents))
        except TypeError as error:
            raise ValueError(f"parents must be whole numbers, with -1 for the root: {error}") from None
        _check_parents(self.parents)
        self.labels = list(map(str, labels))
        self.name = name
        self.target = target
        self.node_targets = None if node_targets is None else list(node_targets)
        self.features = None if features is None else _as_features(features)
        for what in ("labels", "node_targets", "features"):
            values = getattr(self, what)
            if values is not None and len(values) != len(self):
                raise ValueError(f"{len(self)} parents but {len(values)} {what}: give one for each node")

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def root(self) -> int:
        """The root's number."""
        return self.parents.index(-1)

    def children(self) -> list[list[int]]:
        """Each node's children, in order."""
        return _children(self.parents)

    def preorder(self) -> list[int]:
        """The nodes in reading order: each before its children."""
        return _preorder(self.parents)

    def leaf_nodes(self) -> list[int]:
        """The nodes without children, left to right."""
        inner = set(self.parents)
        return [node for node in self.preorder() if node not in inner]

    def leaves(self) -> list[str]:
        """The leaves' labels, left to right."""
        return [self.labels[node] for node in self.leaf_nodes()]

    def with_leaves(self, leaves: Iterable[int]) -> "Tree":
        """The tree cut down to these nodes and their ancestors, numbered in the same order."""
        kept = {-1}
        for node in leaves:
            while node not in kept:
                kept.add(node)
                node = self.parents[node]
        number = {node: new for new, node in enumerate(sorted(kept), -1)}
        nodes = list(number)[1:]
        return replace(
            self,
            parents=[number[self.parents[node]] for node in nodes],
            labels=[self.labels[node] for node in nodes],
            node_targets=self.node_targets and [self.node_targets[node] for node in nodes],
            features=None if self.features is None else self.features[nodes],
        )


def _as_features(features: Any) -> np.ndarray:
    try:
        array = np.asarray(features).astype(np.float32, copy=False)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"features must be an array of numbers: {error}") from None
    if array.ndim != 2:
        raise ValueError(f"features must have shape (nodes, size), not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("features hold NaN or infinity: replace them with numbers")
    return array


def _children(parents: Sequence[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    return children


def _preorder(parents: Sequence[int]) -> list[int]:
    children = _children(parents)
    order, waiting = [], [parents.index(-1)]
    while waiting:
        node = waiting.pop()
        order.append(node)
        waiting.extend(reversed(children[node]))
    return order


def _check_parents(parents: list[int]) -> None:
    size = len(parents)
    if size > MAX_NODES:
        raise ValueError(f"a tree has {size:,} nodes and the limit is {MAX_NODES:,}: split it")
    if (roots := parents.count(-1)) != 1:
        raise ValueError(f"a tree needs exactly one root (parent -1), and this has {roots}")
    if min(parents) == -1 and all(map(lt, parents, range(size))):
        return  # Parents come first, as the readers number them, so there is no cycle.
    for node, parent in enumerate(parents):
        if not -1 <= parent < size:
            raise ValueError(f"node {node} has parent {parent}, but the nodes run from 0 to {size - 1}")
    if stranded := set(range(size)).difference(_preorder(parents)):
        raise ValueError(f"node {min(stranded)} never reaches the root: its parents form a cycle")
