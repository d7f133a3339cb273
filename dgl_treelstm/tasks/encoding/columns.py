"""Columns that the model works out for itself, and reads like fields: word order, and a pair's overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...trees.tree import Tree
from .tokens import SEPARATOR, subwords

Columns = dict[str, list[Any]]
# Comparing every word with every other must stay cheap.
_MOST_COMPARED = 2_000


def word_order(tree: Tree) -> Columns:
    """Where each word of a dependency tree stands from its head, which the edges alone do not say."""
    offsets = (0 if parent < 0 else node - parent for node, parent in enumerate(tree.parents))
    sides = ["root" if not offset else "left" if offset < 0 else "right" for offset in offsets]
    return {SEPARATOR + "side": sides}


def overlap(own: Columns, other: Columns, trees: tuple[Tree, Tree], vectors_of: Callable | None) -> Columns:
    """For each node of a pair's tree, how much of its text the other tree has too.

    `own` and `other` hold the trees' text columns, the labels under "". `vectors_of` gives unit vectors.
    """
    columns: Columns = {}
    for name, values in own.items():
        theirs = {piece for value in set(other.get(name, ())) for piece in _pieces(value)}
        shares = {value: _share(_pieces(value), theirs) for value in set(values)}
        columns[f"{SEPARATOR}shared {name}"] = list(map(shares.__getitem__, values))
    labels, others = ([label and label.lower() for label in side[""]] for side in (own, other))
    edges, other_edges = _edges(labels, trees[0]), set(_edges(others, trees[1]))
    columns[SEPARATOR + "shared edge"] = [edge in other_edges for edge in edges]
    known = set(others)
    columns[SEPARATOR + "unshared"] = [None if label in known else label for label in labels]
    if vectors_of is not None:
        for name, pool in ("nearest", known), ("nearest unshared", known - set(labels)):
            words = sorted(filter(None, pool))[:_MOST_COMPARED]
            cosines = (vectors_of(labels) @ vectors_of(words).T).max(1, initial=0).round(2).tolist()
            columns[SEPARATOR + name] = [
                None if label in known else cosine for label, cosine in zip(labels, cosines, strict=True)
            ]
    return columns


def _pieces(value: Any) -> list[str]:
    return [] if value is None else subwords(str(value)) or [str(value)]


def _share(pieces: list[str], theirs: set[str]) -> float | None:
    return sum(piece in theirs for piece in pieces) / len(pieces) if pieces else None


def _edges(labels: list[Any], tree: Tree) -> list[tuple[Any, Any]]:
    return [
        (label, labels[parent] if parent >= 0 else "")
        for label, parent in zip(labels, tree.parents, strict=True)
    ]


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
