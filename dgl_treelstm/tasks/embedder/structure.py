"""How alike two trees are in structure.

Each tree gets a long, sparse profile of length 1. The product of two profiles is the trees' similarity.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ...nn.edge_index import EdgeIndex, ordered_edges
from ...trees.forest import Forest
from ..encoding.sharing import merge_repeats

# On a logarithmic scale, so trees whose complexity differs by a factor of 2 are about half alike in it.
_COMPLEXITY_STEP = 0.42
# About one node's information. It keeps the very simplest trees from lying far apart on that scale.
_BASE_INFORMATION = 5.0


class Emphasis(NamedTuple):
    """How much each side of the structure counts."""

    parts: float  # shared subtrees, of which large and rare ones count for more
    placed_parts: float  # subtrees in the same place
    layout: float  # labels in the same place
    complexity: float  # the information in the labels


def profiles(forest: Forest, labels: np.ndarray, emphasis: Emphasis) -> sparse.csr_array:
    """A row for each tree. `labels` has a number from 0 for each node. Rarity is judged in this forest."""
    trees, up = forest.tree_numbers, ordered_edges(len(labels), *forest.edges())
    subtrees, places, shares = merge_repeats(up, labels)[2], _places(forest, up, labels), _shares(forest)
    holders = np.bincount(_table(trees, subtrees, shares + 1).indices)[subtrees]
    # A part that only one tree has makes no two trees alike. A whole tree counts as much as a half.
    weights = np.minimum(shares, 0.5) * np.log1p(len(forest.sizes) / holders) ** 2 * (holders > 1)
    sides = (
        _table(trees, subtrees, weights).sqrt(),
        _table(trees, _pairs(subtrees, places), weights * (forest.parents >= 0)).sqrt(),
        _table(trees, _pairs(labels, places), shares),
        sparse.csr_array(_complexity(trees, labels)),
    )
    weighted = [weight**0.5 * normalize(side) for weight, side in zip(emphasis, sides, strict=True)]
    return normalize(sparse.hstack(weighted, "csr")).astype(np.float32)


def mean_features(forest: Forest, features: np.ndarray) -> np.ndarray:
    """Each tree's standardised features, where nodes near the root count for more."""
    standard = (features - features.mean(0, np.float64)) / (features.std(0, np.float64) + 1e-12)
    return _table(forest.tree_numbers, np.arange(len(features)), _shares(forest)) @ standard


def bumps(levels: np.ndarray) -> np.ndarray:
    """A row for each number. The cosine of two rows falls as their numbers part, to a half at 1.7."""
    heights = np.exp(-0.5 * (levels[:, None] - np.arange(levels.min() // 1 - 3, levels.max() + 4)) ** 2)
    return heights * (heights > 0.01)


def _shares(forest: Forest) -> np.ndarray:
    """Each node's share of its tree, when every parent divides its own equally among its children."""
    # Each pass doubles the ancestors that are counted. The last entry stands for "no ancestor".
    above = np.append(forest.parents, -1)
    shares = np.where(above < 0, 1, 1 / np.bincount(above + 1)[above + 1])
    while (above >= 0).any():
        shares, above = shares * shares[above], above[above]
    return shares[:-1]


def _places(forest: Forest, up: EdgeIndex, labels: np.ndarray) -> np.ndarray:
    """A number for the way to each node from its root: the labels passed, and the turns taken."""
    turns = np.zeros(len(labels), np.int64)
    turns[up.sources] = 1 + _pairs(labels[up.targets], up.positions)
    return merge_repeats(up.reversed(), turns)[2]


def _complexity(trees: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A bump around the information in each tree's labels, where a rare label holds more."""
    information = np.log1p(len(labels) / np.bincount(labels)[labels])
    return bumps(np.log(_BASE_INFORMATION + np.bincount(trees, information)) / _COMPLEXITY_STEP)


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each distinct pair."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def _table(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """The values summed by row and column."""
    table = sparse.csr_array((values, (rows, columns)))
    table.eliminate_zeros()
    return table
