"""What users hand to an estimator, checked: trees or pairs, their targets and their weights."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ..streams import excerpt
from ..trees.forest import as_trees, not_a_tree
from ..trees.pair import Pair
from ..trees.tree import Tree

Item = Tree | Pair
_STREAMED_NODES = 100_000


class Dataset(NamedTuple):
    items: list[Any]  # trees, or pairs
    targets: list[Any]
    weights: np.ndarray | None
    source: str  # where the targets came from

    def where(self, mask: np.ndarray) -> "Dataset":
        kept = np.flatnonzero(mask).tolist()
        weights = None if self.weights is None else self.weights[mask]
        return Dataset(
            [self.items[at] for at in kept], [self.targets[at] for at in kept], weights, self.source
        )


def iter_items(X: Any) -> Iterator[Item]:
    """The trees or pairs in `X`, or an error that says what came instead."""
    if hasattr(X, "columns"):  # A data frame would give its columns' names.
        X = [row[0] if len(row) == 1 else row for row in np.asarray(X, object).tolist()]
    elif not (type(X) in (list, tuple) or isinstance(X, Iterator) or hasattr(X, "dtype")):
        X = X if isinstance(X, Collection) and isinstance(next(iter(X), None), tuple) else as_trees(X)
    for number, item in enumerate(X):
        if isinstance(item, Tree | Pair):
            yield item
        elif type(item) in (tuple, list, np.ndarray) and len(item) == 2 and isinstance(item[0], Tree):
            yield Pair(item[0], item[1])
        else:
            raise not_a_tree(item, number)


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Runs of the items, small enough that memory does not grow with their number."""
    chunk, nodes = [], 0
    for item in items:
        chunk.append(item)
        nodes += len(item) if isinstance(item, Tree) else sum(map(len, item))
        if nodes >= _STREAMED_NODES:
            yield chunk
            chunk, nodes = [], 0
    if chunk:
        yield chunk


def trees_of(items: list[Any]) -> list[Tree]:
    """All the trees. A pair's two follow each other."""
    return [tree for pair in items for tree in pair] if items and isinstance(items[0], Pair) else items


def as_list(values: Any, name: str) -> list[Any]:
    """A sequence, array, tensor or data frame as a list of Python values, or of its rows."""
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list, not {excerpt(values)}")
    values = np.asarray(values, object) if hasattr(values, "columns") else values
    return list(values.tolist() if hasattr(values, "tolist") else values)


def checked_weights(sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.array(as_list(sample_weight, "sample_weight"), float)
    if weights.ndim != 1 or not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise ValueError(
            "sample_weight must have a finite number from 0 up for each tree, and not only zeros"
        )
    return weights


def name_of(item: Item, number: int) -> str:
    """How a message refers to the tree or pair at this index."""
    known_as = item.name or (item.source and item.source.file and item.source)
    kind = "pair" if isinstance(item, Pair) else "tree"
    return f"{kind} {number + 1} ({known_as})" if known_as else f"{kind} {number + 1}"


def held_out(strata: list[Any], fraction: float, seed: int) -> np.ndarray:
    """A mask of `fraction` of each stratum. One of each always trains, and a tiny set keeps them all."""
    rng, members = np.random.default_rng(seed), dict[Any, list[int]]()
    for number in rng.permutation(len(strata)).tolist():
        members.setdefault(strata[number], []).append(number)
    held, owed = np.zeros(len(strata), bool), 0.0
    for numbers in members.values():
        # What rounding denies one stratum goes to the next, so that many small classes still get a share.
        owed += fraction * len(numbers)
        taken = min(max(round(owed), 0), len(numbers) - 1)
        held[numbers[:taken]], owed = True, min(owed - taken, 0.5)
    return held & (held.sum() >= 5)
