"""How alike trees are: what an embedder learns to reproduce. It is a weighted mean over views of them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize

from ..encoding.examples import Examples
from .characters import in_common_use
from .shapes import Font, shapes
from .structure import Emphasis, mean_features, profiles
from .topics import Topics

# Each view's weight, beside 1 for the structure.
_SHAPE, _TOPICS, _FEATURES, _GROUP = 1.0, 9.0, 0.5, 2.0
_OF_SEQUENCES = Emphasis(parts=0.42, placed_parts=0.1, layout=0.12, complexity=0.36)
_BESIDE_SHAPE = Emphasis(parts=0.5, placed_parts=0.12, layout=0.14, complexity=0.24)
_OF_ANY_TREES = Emphasis(parts=0.5, placed_parts=0.1, layout=0.3, complexity=0.1)
# People confuse shapes that are nearly the same, however their sequences differ. This says how nearly.
_CONFUSION_POWER = 8
# Rare parts have more directions than a vector has, and would blur all its products. Raising the
# similarities leaves less of its length to them.
_STRETCH = 1.35
_CANDIDATES, _NEAREST, _POOL, _ROWS_AT_ONCE = 6, 10, 12_000, 1_000


@dataclass(eq=False)
class View:
    """A row of length 1 for each tree, or of zeros where the view says nothing about it."""

    table: Any
    weight: float

    @cached_property
    def present(self) -> np.ndarray:
        return abs(self.table).sum(1) > 0

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The cosines, as a matrix."""
        raise NotImplementedError

    def relatives(self, trees: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of these present trees, another that is much like it."""
        raise NotImplementedError


class SparseView(View):
    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rows = self.table[np.concatenate((first, second))]
        # Without the empty columns, the product's cost follows these trees and not the whole set.
        columns, renumbered = np.unique(rows.indices, return_inverse=True)
        rows = sparse.csr_array((rows.data, renumbered, rows.indptr), (rows.shape[0], len(columns)))
        return (rows[: len(first)] @ rows[len(first) :].T).toarray()

    def relatives(self, trees: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        entries = _draw(self.table, np.tile(trees, (_CANDIDATES, 1)), rng)
        candidates, rows = _draw(self.table.T.tocsr(), entries, rng), self.table[trees]
        similarity = np.stack([rows.multiply(self.table[others]).sum(1) for others in candidates])
        return np.where(candidates == trees, -1, similarity).argmax(0).choose(candidates)


@dataclass(eq=False)
class DenseView(View):
    favoured: np.ndarray | bool = True  # a mask of the trees to look for relatives among

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # numpy's threads would compete with torch's between the steps of training.
        return (torch.from_numpy(self.table[first]) @ torch.from_numpy(self.table[second]).T).numpy()

    def relatives(self, trees: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        favoured = self.present & self.favoured
        pool = rng.permutation(np.flatnonzero(favoured if favoured.sum() > _NEAREST else self.present))[
            :_POOL
        ]
        distinct, rows = np.unique(trees, return_inverse=True)
        count = min(1 + _NEAREST, len(pool))
        nearest = [
            torch.from_numpy(self.between(distinct[first : first + _ROWS_AT_ONCE], pool)).topk(count)[1]
            for first in range(0, len(distinct), _ROWS_AT_ONCE)
        ]
        # The very nearest is mostly the tree itself.
        return pool[torch.cat(nearest).numpy()[rows, rng.integers(count > 1, count, len(trees))]]


@dataclass(eq=False)
class Similarity:
    views: list[View]
    shape: DenseView | None = None  # also among `views`

    @classmethod
    def of_characters(cls, examples: Examples, font: Font | None) -> "Similarity":
        # The nodes' inputs would not do, since they tell characters with one sequence apart.
        numbers: dict[str, int] = {}
        labels = chain.from_iterable(tree.labels for tree in examples.trees)
        rows = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        structure = profiles(examples.whole.forest, rows, _BESIDE_SHAPE if font else _OF_SEQUENCES)
        views, shape = list[View]([SparseView(structure, 1)]), None
        if font:
            names = [tree.name for tree in examples.trees]
            common = in_common_use(names)
            views.append(shape := DenseView(shapes(font, names, common), _SHAPE, common))
        return cls(_with_features_and_groups(views, examples), shape)

    @classmethod
    def of_trees(cls, examples: Examples, topics: Topics | None) -> "Similarity":
        whole = examples.whole
        views: list[View] = [SparseView(profiles(whole.forest, whole.rows, _OF_ANY_TREES), 1)]
        if topics:
            with torch.no_grad():
                views.append(DenseView(topics(whole).numpy(force=True), _TOPICS))
        return cls(_with_features_and_groups(views, examples))

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A matrix. A view counts for a pair only if it has both trees."""
        total, weights = np.zeros((2, len(first), len(second)), np.float32)
        for view in self.views:
            cosines = view.between(first, second)
            total += view.weight * cosines
            weights += np.outer(view.weight * view.present[first], view.present[second])
            if view is self.shape:
                confusion = cosines.clip(0) ** _CONFUSION_POWER
        mean = total / weights
        return 1 - (1 - confusion) * (1 - mean).clip(0) ** _STRETCH if self.shape else mean

    def companions(self, trees: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each tree a relative, in one of the views that have it."""
        chosen = np.argmax([rng.uniform(1, 2, len(trees)) * view.present[trees] for view in self.views], 0)
        companions = trees.copy()
        for number in np.unique(chosen):
            companions[chosen == number] = self.views[number].relatives(trees[chosen == number], rng)
        return companions


def group_numbers(groups: Sequence[Hashable]) -> np.ndarray:
    """A number for each tree's group, or -1 if it has none or is alone in it."""
    shared = [group for group, size in Counter(groups).items() if size > 1 and group is not None]
    numbers = {group: number for number, group in enumerate(shared)}
    return np.array([numbers.get(group, -1) for group in groups], np.int64)


def _with_features_and_groups(views: list[View], examples: Examples) -> list[View]:
    """The weights of these two follow the other views' sum."""
    whole, total = examples.whole, sum(view.weight for view in views)
    if whole.features is not None:
        table = normalize(mean_features(whole.forest, whole.features)).astype(np.float32)
        views = [*views, DenseView(table, _FEATURES * total)]
    groups = group_numbers(examples.references)
    if len(members := np.flatnonzero(groups >= 0)):
        entries = np.ones(len(members), np.float32), (members, groups[members])
        table = sparse.csr_array(entries, (len(groups), groups.max() + 1))
        views = [*views, SparseView(table, _GROUP * total)]
    return views


def _draw(table: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column for each of these rows, with a chance in proportion to its squared value."""
    totals = np.concatenate(([0], np.cumsum(np.square(table.data, dtype=np.float64))))
    first, end = table.indptr[rows], table.indptr[rows + 1]
    drawn = totals.searchsorted(rng.uniform(totals[first], totals[end])) - 1
    return table.indices[drawn.clip(first, end - 1)].astype(np.int64)
