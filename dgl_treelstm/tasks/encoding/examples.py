"""Trees turned into numbers once, and the batches cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...native.indexing import distinct, empty, filled
from ...native.jit import kernel
from ...trees.forest import Forest
from ...trees.tree import Tree
from .vocabulary import OWN, PRETRAINED, UNKNOWN

UNLABELLED = -1
# A token seen n times is shown as unknown with probability a / (a + n), which trains the unknown entry.
_UNKNOWN_WEIGHT = 0.25


class Bags(NamedTuple):
    """The distinct node inputs, as a sparse matrix: bag `b` has the items from `starts[b]` to the next."""

    starts: np.ndarray
    tokens: np.ndarray
    weights: np.ndarray


class Batch(NamedTuple):
    """What a task network takes. An example is one tree, or two that follow each other."""

    forest: Forest
    rows: np.ndarray  # per node: its bag
    bags: Bags
    entries: np.ndarray  # per token, as from `Vocabulary.entries`
    hashes: np.ndarray  # per token: a name that needs no vocabulary
    features: np.ndarray | None  # per node
    targets: Any = None  # per example, or per node
    weights: np.ndarray | None = None  # per target
    inner_targets: np.ndarray | None = None  # per node: further targets of the examples' kind


@dataclass(kw_only=True, eq=False)
class Examples:
    """A whole set: all of it as one batch, and what it was made from."""

    whole: Batch
    trees: list[Tree]
    references: list[Any] = field(default_factory=list)  # each example's target, as the user gave it
    paired: bool = False
    per_node: bool = False

    def __len__(self) -> int:
        return len(self.trees) // (1 + self.paired)

    def batch(self, examples: Sequence[int] | np.ndarray) -> Batch:
        """The batch of the examples with these numbers."""
        examples, whole = np.asarray(examples, np.int64), self.whole
        if len(examples) and not 0 <= examples.min() <= examples.max() < len(self):
            raise IndexError(f"tree numbers must run from 0 to {len(self) - 1}")
        trees = (2 * examples[:, None] + (0, 1)).ravel() if self.paired else examples
        forest, nodes = whole.forest.select(trees)
        rows, *bags, tokens = _select_bags(whole.rows[nodes], *whole.bags, len(whole.entries))
        targeted = nodes if self.per_node else examples
        return Batch(
            forest,
            rows,
            Bags(*bags),
            whole.entries[tokens],
            whole.hashes[tokens],
            _rows_if_any(whole.features, nodes),
            _rows_if_any(whole.targets, targeted),
            _rows_if_any(whole.weights, targeted),
            _rows_if_any(whole.inner_targets, nodes),
        )

    def batches(self, max_nodes: int, examples: np.ndarray | None = None) -> Iterator[Batch]:
        """These examples, by default all, in order and at most `max_nodes` nodes at a time."""
        if examples is None and 0 < len(self.whole.rows) <= max_nodes:
            return iter([self.whole])
        return map(self.batch, self.split(np.arange(len(self)) if examples is None else examples, max_nodes))

    def split(self, examples: np.ndarray, max_nodes: int) -> Iterator[np.ndarray]:
        """Runs of these examples with at most `max_nodes` nodes each. A larger example goes alone."""
        ends = np.cumsum(self.node_counts(examples))
        first = 0
        while first < len(examples):
            end = max(
                first + 1, int(ends.searchsorted(max_nodes + (first and ends[first - 1]), side="right"))
            )
            yield examples[first:end]
            first = end

    def node_counts(self, examples: np.ndarray) -> np.ndarray:
        """How many nodes each of these examples brings into a batch."""
        starts = self.whole.forest.starts[:: 1 + self.paired]
        return starts[examples + 1] - starts[examples]

    def target_counts(self) -> np.ndarray:
        """How many terms each example adds to the loss."""
        if not self.per_node:
            return np.ones(len(self), np.int64)
        return np.bincount(
            self.whole.forest.tree_numbers[is_labelled(self.whole.targets)], minlength=len(self)
        )

    def for_epoch(self, rng: np.random.Generator) -> "Examples":
        """The examples to train on for one epoch: rare tokens are sometimes shown as unknown."""
        _, rows, bags, entries, *_ = self.whole
        uses = np.repeat(np.bincount(rows, minlength=len(bags.starts) - 1), np.diff(bags.starts))
        counts, entries = np.bincount(bags.tokens, uses, len(entries)), entries.copy()
        masked = rng.random(len(counts)) * (_UNKNOWN_WEIGHT + counts) < _UNKNOWN_WEIGHT
        entries[masked, PRETRAINED], entries[masked, OWN] = 0, UNKNOWN
        return replace(self, whole=self.whole._replace(entries=entries))

    def arrays(self) -> list[np.ndarray]:
        """All the numbers that a run learns from."""
        parts = (part if isinstance(part, tuple) else [part] for part in self.whole)
        return [array for part in parts for array in part if array is not None]


def is_labelled(targets: np.ndarray) -> np.ndarray:
    """Which nodes have a target. A missing class is `UNLABELLED`, and a missing number NaN."""
    return targets != UNLABELLED if targets.dtype.kind == "i" else ~np.isnan(targets)


def _rows_if_any(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


@kernel
def _select_bags(
    rows: np.ndarray, starts: np.ndarray, tokens: np.ndarray, weights: np.ndarray, token_count: int
) -> tuple[np.ndarray, ...]:
    """The rows and their bags, without what they do not use, and the old numbers of the tokens."""
    bags, new_rows = distinct(rows, len(starts) - 1)
    new_starts = filled(len(bags) + 1, 0)
    for number in range(len(bags)):
        bag = bags[number]
        new_starts[number + 1] = new_starts[number] + starts[bag + 1] - starts[bag]
    kept, new_weights = empty(new_starts[-1]), np.empty(new_starts[-1], np.float32)
    for number in range(len(bags)):
        bag = bags[number]
        shift = new_starts[number] - starts[bag]
        for item in range(starts[bag], starts[bag + 1]):
            kept[item + shift], new_weights[item + shift] = tokens[item], weights[item]
    used, new_tokens = distinct(kept, token_count)
    return new_rows, new_starts, new_tokens, new_weights, used
