"""The trees' `features`: dense ones are scaled and joined to the input, and sparse ones become tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...trees.tree import Tree
from .scaling import Scaling
from .tokens import LARGEST_INPUT, SEPARATOR, Tokens

# Many features, such as a transformer's, together weigh no more than this many.
_FULL_WEIGHT_FEATURES = 16
_SAMPLED_TREES = 2_000


@dataclass
class FeatureReader:
    size: int
    scaling: Scaling | None = None  # of dense features
    units: dict[str, float] | None = None  # of sparse features: the usual size of each column in use

    @classmethod
    def learn(cls, trees: Sequence[Tree]) -> "FeatureReader":
        reader = cls(_size(trees[0]))
        reader.check(trees)
        if any(sparse.issparse(tree.features) for tree in trees):
            table = sparse.vstack([sparse.coo_array(tree.features) for tree in trees], "coo")
            table.eliminate_zeros()
            columns, inverse, counts = np.unique(table.col, return_inverse=True, return_counts=True)
            units = np.exp(np.bincount(inverse, np.log(abs(table.data))) / counts)
            reader.units = dict(zip(map(str, columns.tolist()), units.tolist(), strict=True))
        elif reader.size:
            reader.scaling = Scaling.learn(_stacked(trees[:: -(-len(trees) // _SAMPLED_TREES)]))
            reader.scaling.scale *= max(1, reader.size / _FULL_WEIGHT_FEATURES) ** 0.5
        return reader

    @property
    def dense_size(self) -> int:
        return self.size if self.units is None else 0

    def check(self, trees: Sequence[Tree]) -> None:
        for number, tree in enumerate(trees, 1):
            if _size(tree) != self.size:
                raise ValueError(
                    f"tree {number} has {_size(tree)} features for each node, but the first training tree "
                    f"had {self.size}: give all trees the same"
                )

    def dense(self, trees: Sequence[Tree]) -> np.ndarray | None:
        """A row for each node."""
        if not self.dense_size or not trees:
            return None
        if self.scaling is None:
            return _stacked(trees)
        scaled = (self.scaling.apply(_stacked([tree])).clip(-LARGEST_INPUT, LARGEST_INPUT) for tree in trees)
        return np.concatenate([part.astype(np.float32) for part in scaled])

    def column(self, tree: Tree) -> list[tuple[Any, ...]]:
        """Each node's sparse features, as pairs of a column and a value."""
        table = sparse.csr_array(tree.features)
        items, starts = (
            list(zip(table.indices.tolist(), table.data.tolist(), strict=True)),
            table.indptr.tolist(),
        )
        return [tuple(items[starts[node] : starts[node + 1]]) for node in range(len(tree))]

    def tokens(self, items: tuple[tuple[int, float], ...]) -> Tokens:
        units = self.units or {}
        known = [(str(column), value) for column, value in items if str(column) in units]
        weights = np.arcsinh([value / units[column] for column, value in known]) / max(1, len(known)) ** 0.5
        return [
            (SEPARATOR + column, weight) for (column, _), weight in zip(known, weights.tolist(), strict=True)
        ]


def _size(tree: Tree) -> int:
    return 0 if tree.features is None else np.shape(tree.features)[1]


def _stacked(trees: Sequence[Tree]) -> np.ndarray:
    parts: list[Any] = [tree.features for tree in trees]
    return np.concatenate([part.toarray() if sparse.issparse(part) else part for part in parts])
