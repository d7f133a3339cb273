"""How alike two trees are in structure: what an embedder learns to reproduce.

Each tree gets a long, sparse profile of length 1. The product of two profiles is the trees' similarity.
"""

import numpy as np
from scipy import sparse

from ...nn.edge_index import EdgeIndex, ordered_edges
from ...trees.forest import Forest
from ..encoding.sharing import merge_repeats

# How much each view of a tree counts.
_PARTS, _PLACED_PARTS, _LAYOUT, _COMPLEXITY, _FEATURES = 0.42, 0.1, 0.12, 0.36, 0.5
# On a logarithmic scale, so trees whose complexity differs by a factor of 2 are about half alike in it.
_COMPLEXITY_STEP = 0.42
# About one node's information. It keeps the very simplest trees from lying far apart on that scale.
_BASE_INFORMATION = 5.0


def profiles(forest: Forest, labels: np.ndarray, features: np.ndarray | None = None) -> sparse.csr_array:
    """A row for each tree. `labels` has a number from -1 for each node. Rarity is judged in this forest."""
    trees, labels = forest.tree_numbers, labels + 1
    up = ordered_edges(len(labels), *forest.edges())
    subtrees, places, shares = merge_repeats(up, labels)[2], _places(forest, up, labels), _shares(forest)
    holders = np.bincount(_table(trees, subtrees, shares + 1).indices)[subtrees]
    # A part that only one tree has makes no two trees alike. A whole tree counts as much as a half.
    weights = np.minimum(shares, 0.5) * np.log1p(len(forest.sizes) / holders) ** 2 * (holders > 1)
    views = [
        (_PARTS, _table(trees, subtrees, weights).sqrt()),
        (_PLACED_PARTS, _table(trees, _pairs(subtrees, places), weights * (forest.parents >= 0)).sqrt()),
        (_LAYOUT, _table(trees, _pairs(labels, places), shares)),
        (_COMPLEXITY, _complexity(trees, labels)),
    ]
    if features is not None:
        standard = (features - features.mean(0, np.float64)) / (features.std(0, np.float64) + 1e-12)
        views.append((_FEATURES, sparse.csr_array(_table(trees, np.arange(len(trees)), shares) @ standard)))
    joined = sparse.hstack([weight**0.5 * _unit_rows(view) for weight, view in views], "csr")
    return _unit_rows(joined).astype(np.float32)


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


def _complexity(trees: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
    """A bump around the information in each tree's labels, where a rare label holds more."""
    information = np.log1p(len(labels) / np.bincount(labels)[labels])
    level = np.log(_BASE_INFORMATION + np.bincount(trees, information))[:, None] / _COMPLEXITY_STEP
    steps = np.arange(level.max() + 4)
    bumps = np.exp(-0.5 * (level - steps) ** 2)
    return sparse.csr_array(bumps * (bumps > 0.01))


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each distinct pair."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def _table(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """The values summed by row and column."""
    table = sparse.csr_array((values, (rows, columns)))
    table.eliminate_zeros()
    return table


def _unit_rows(table: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(table.multiply(table).sum(1))
    return sparse.csr_array(table.multiply(1 / np.maximum(lengths, 1e-12)[:, None]))
