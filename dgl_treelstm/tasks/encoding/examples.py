"""Trees turned into numbers once, and the batches cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...native.indexing import distinct
from ...trees.forest import Forest
from ...trees.tree import Tree
from .vocabulary import OWN, PRETRAINED, UNKNOWN

UNLABELLED = -1
# A label seen n times is shown as unknown with probability a / (a + n), which trains the unknown entry.
_UNKNOWN_WEIGHT = 0.25


class Batch(NamedTuple):
    """What a task network takes."""

    forest: Forest
    rows: np.ndarray  # per node: its row of `entries`, or -1 where its label is hidden
    entries: np.ndarray  # per distinct label, as from `Vocabulary.entries`
    features: np.ndarray | None
    targets: np.ndarray | None  # per tree or per node


@dataclass
class Examples:
    """A whole set of trees, with the fields of `Batch`."""

    forest: Forest
    rows: np.ndarray
    entries: np.ndarray
    features: np.ndarray | None
    targets: np.ndarray | None = None
    per_node: bool = False

    def __len__(self) -> int:
        return len(self.forest.starts) - 1

    def batch(self, trees: Sequence[int] | np.ndarray) -> Batch:
        """The batch of the trees with these numbers."""
        trees = np.asarray(trees, np.int64)
        if len(trees) and not 0 <= trees.min() <= trees.max() < len(self):
            raise IndexError(f"tree numbers must run from 0 to {len(self) - 1}")
        forest, nodes = self.forest.select(trees)
        rows = self.rows[nodes]
        shown = rows >= 0
        labels, rows[shown] = distinct(rows[shown], len(self.entries))
        features = None if self.features is None else self.features[nodes]
        targets = None if self.targets is None else self.targets[nodes if self.per_node else trees]
        return Batch(forest, rows, self.entries[labels], features, targets)

    def target_counts(self) -> np.ndarray:
        """How many terms each tree adds to the loss."""
        if not self.per_node:
            return np.ones(len(self), np.int64)
        return np.bincount(self.forest.tree_numbers[self.targets != UNLABELLED], minlength=len(self))

    def node_counts(self, trees: np.ndarray) -> np.ndarray:
        """How many nodes each of these trees brings into a batch."""
        return self.forest.starts[trees + 1] - self.forest.starts[trees]

    def split(self, trees: np.ndarray, max_nodes: int) -> Iterator[np.ndarray]:
        """Runs of these trees with at most `max_nodes` nodes each. A larger tree goes alone."""
        ends = np.cumsum(self.node_counts(trees))
        first = 0
        while first < len(trees):
            end = max(
                first + 1, int(ends.searchsorted(max_nodes + (first and ends[first - 1]), side="right"))
            )
            yield trees[first:end]
            first = end

    def for_epoch(self, rng: np.random.Generator) -> "Examples":
        """The examples to train on for one epoch: rare labels are sometimes shown as unknown."""
        counts = np.bincount(self.rows + 1)[self.rows + 1]
        masked = (rng.random(len(counts)) * (_UNKNOWN_WEIGHT + counts) < _UNKNOWN_WEIGHT) & (self.rows >= 0)
        unknown = self.entries.copy()
        unknown[:, [PRETRAINED, OWN]] = 0, UNKNOWN
        entries = np.concatenate((self.entries, unknown))
        return replace(self, rows=self.rows + len(unknown) * masked, entries=entries)


def number_labels(trees: Sequence[Tree], shown: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct labels of the nodes that are shown, and each node's number among them (-1: hidden)."""
    labels = list(chain.from_iterable(tree.labels for tree in trees))
    if len(labels) != len(shown):
        raise ValueError("a tree's labels were changed and no longer match its nodes: build a new Tree")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    rows = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    used, rows[shown] = distinct(rows[shown], len(numbers))
    rows[~shown] = -1
    names = list(numbers)
    return [names[number] for number in used.tolist()], rows
