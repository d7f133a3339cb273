"""Many trees as flat arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from ..native.indexing import empty, filled
from ..native.jit import kernel
from .converters import converter_for
from .tree import Tree

Direction = Literal["up", "down"]  # of the edges: child to parent, or parent to child


class Forest(NamedTuple):
    """Trees numbered one after another: tree `t` has the nodes from `starts[t]` to `starts[t + 1]`."""

    parents: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Forest":
        if len(trees) == 1 and min(own := trees[0].parents) >= -1 and max(own) < len(own):
            # This spares ten calls of numpy.
            return cls(np.array(own, np.int64), np.array([0, len(own)], np.int64))
        starts = np.zeros(len(trees) + 1, np.int64)
        np.cumsum([len(tree.parents) for tree in trees], out=starts[1:])
        parents = np.fromiter(chain.from_iterable(tree.parents for tree in trees), np.int64, starts[-1])
        sizes = np.diff(starts)
        # The kernels trust these numbers, and a Tree's list can be edited after it was checked.
        if np.any(parents >= np.repeat(sizes, sizes)):
            raise ValueError("a tree's parents were changed and point past its end: build a new Tree")
        return cls(np.where(parents < 0, -1, parents + np.repeat(starts[:-1], sizes)), starts)

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.parents < 0)

    @property
    def tree_numbers(self) -> np.ndarray:
        """The tree that each node belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), self.sizes)

    @property
    def is_inner(self) -> np.ndarray:
        inner = np.zeros(len(self.parents) + 1, bool)
        inner[self.parents] = True
        return inner[:-1]

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node but the roots, and its parent."""
        children = (self.parents >= 0).nonzero()[0]
        return children, self.parents[children]

    def by_tree(self, values: np.ndarray) -> list[np.ndarray]:
        """Values for all nodes, cut into those of each tree."""
        return np.split(values, self.starts[1:])[:-1]

    def select(self, trees: np.ndarray) -> tuple["Forest", np.ndarray]:
        """The forest of these trees, and the number that each of its nodes has here."""
        parents, starts, nodes = _select(self.parents, self.starts, trees)
        return Forest(parents, starts), nodes


@kernel
def _select(parents: np.ndarray, starts: np.ndarray, trees: np.ndarray) -> tuple[np.ndarray, ...]:
    new_starts = filled(len(trees) + 1, 0)
    for number in range(len(trees)):
        tree = trees[number]
        new_starts[number + 1] = new_starts[number] + starts[tree + 1] - starts[tree]
    new_parents, nodes = empty(new_starts[-1]), empty(new_starts[-1])
    for number in range(len(trees)):
        tree = trees[number]
        shift = new_starts[number] - starts[tree]
        for node in range(starts[tree], starts[tree + 1]):
            nodes[node + shift] = node
            new_parents[node + shift] = parents[node] + shift if parents[node] >= 0 else -1
    return new_parents, new_starts, nodes


def as_trees(trees: object) -> list[Tree]:
    """`trees` as a list, or an error that says what came instead."""
    if isinstance(trees, Tree):
        raise ValueError("expected a list of Tree, got one Tree: pass [tree]")
    if isinstance(trees, str | os.PathLike):
        raise ValueError(
            f"expected a list of Tree, got {_kind(trees)}: use read_trees(path), or [Tree.parse(text)]"
        )
    converter = None if isinstance(trees, Iterator) else converter_for(trees)
    if converter or not isinstance(trees, Iterable):
        advice = f"pass [{converter}]" if converter else "use read_trees(path)"
        raise ValueError(f"expected a list of Tree, got {_kind(trees)}: {advice}")
    listed = list(trees)
    for number, tree in enumerate(listed):
        if not isinstance(tree, Tree):
            raise not_a_tree(tree, number)
    return listed


def not_a_tree(item: object, number: int) -> ValueError:
    advice = f". Convert each with {converter}" if (converter := converter_for(item)) else ""
    return ValueError(f"item {number} is a {_kind(item)}: expected a list of Tree{advice}")


def _kind(value: object) -> str:
    """The type's name, with its library's where that is not ours: nltk has a `Tree` too."""
    library = type(value).__module__.partition(".")[0]
    return ("" if library in ("builtins", __name__.partition(".")[0]) else f"{library}.") + type(
        value
    ).__name__
