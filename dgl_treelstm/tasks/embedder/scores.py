"""How good the neighbours of a set of vectors are, seen from evenly spaced trees."""

import math

import numpy as np

from .similarity import Similarity

_MOST_QUERIES, _NEIGHBOURS = 200, 10
# A mean over groups varies more from tree to tree, so it takes more of them.
_MOST_GROUP_QUERIES = 5_000
_QUERIES_AT_ONCE = 25


def recall(vectors: np.ndarray, similarity: Similarity) -> dict[str, float]:
    """How well the vectors keep the trees' similarity."""
    if len(vectors) < 2:
        raise ValueError("an embedding is scored by comparing trees with each other: give at least two")
    trees, k = np.arange(len(vectors)), min(_NEIGHBOURS, len(vectors) - 1)
    queries, recalls, errors = _spaced(trees, _MOST_QUERIES), [], []
    for rows in np.array_split(queries, math.ceil(len(queries) / _QUERIES_AT_ONCE)):
        for row, wanted in zip(rows, similarity.between(rows, trees), strict=True):
            wanted, products = np.delete(wanted, row), np.delete(vectors @ vectors[row], row)
            found = wanted[np.argpartition(products, -k)[-k:]]
            recalls.append(np.mean(found >= np.partition(wanted, -k)[-k]))
            errors.append(np.abs(products - wanted).mean())
    return {"recall": float(np.mean(recalls)), "mean_absolute_error": float(np.mean(errors))}


def mean_average_precision(vectors: np.ndarray, groups: np.ndarray) -> float:
    """How near the top a search finds the rest of a tree's group. A group of -1 is none."""
    precisions = []
    for row in _spaced(np.flatnonzero(groups >= 0), _MOST_GROUP_QUERIES):
        products = np.delete(vectors @ vectors[row], row)
        wanted = np.sort(products[np.delete(groups, row) == groups[row]])
        # Trees that tie with a find count as ahead of it, so the order of the set cannot flatter.
        found = len(wanted) - wanted.searchsorted(wanted)
        precisions.append(np.mean(found / (len(products) - np.sort(products).searchsorted(wanted))))
    return float(np.mean(precisions))


def _spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / most)]
