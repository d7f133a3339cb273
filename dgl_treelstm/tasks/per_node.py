"""What the tasks with a target for each node share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from ..trees.tree import Tree
from .dataset import Dataset, as_list, name_of
from .encoding.examples import Examples
from .encoding.vectorizer import Shown
from .estimator import TreeEstimator
from .guard import INNER_LABELS, Hidden
from .node_guard import NodeGuard
from .settings import Encoder

NODE_TARGETS = "the trees' node_targets"


@dataclass(kw_only=True, eq=False, repr=False)
class PerNodeEstimator(TreeEstimator):
    _per_node = True

    encoder: Encoder = "bidirectional"
    spelling: bool = True
    dropout: float = 0.2
    epochs: int = 20
    patience: int = 3

    def transform(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, its nodes' states: what the network's last layer reads."""
        self._check_fitted()
        network: Any = self.network_
        return [states for _, states in self._by_tree(X, network.vectors)]

    def _with_targets(self, items: list[Any], y: list[Any] | None) -> tuple[list[Any], list[Any], str]:
        if y is None:
            return super()._with_targets(items, None)
        # The targets ride on the trees, so that cleaning drops them with their nodes.
        trees = []
        for number, (tree, target) in enumerate(zip(items, y, strict=True)):
            values = (
                _inner_labels(target) if isinstance(target, Tree) else as_list(target, "a tree's targets")
            )
            if isinstance(tree, Tree) and len(values) != len(tree):
                raise ValueError(
                    f"{name_of(tree, number)}: {len(tree)} nodes but {len(values)} targets: "
                    "give one each, None if unknown"
                )
            trees.append(replace(tree, node_targets=values) if isinstance(tree, Tree) else tree)
        trees = self._preprocessed(trees)
        are_own = all(target is tree for tree, target in zip(items, y, strict=True))
        return trees, [tree.node_targets for tree in trees], INNER_LABELS if are_own else "y"

    def _own_targets(self, items: list[Any]) -> tuple[list[Any], str]:
        column = getattr(self, "column_", None)
        if column and all(_column_of(tree) for tree in items):
            return [
                tree.node_targets if _column_of(tree) == column else tree.fields[column] for tree in items
            ], NODE_TARGETS
        if any(tree.node_targets is not None for tree in items):
            return [tree.node_targets or [None] * len(tree) for tree in items], NODE_TARGETS
        for number, tree in enumerate(items):
            if (cause := tree.source and tree.source.missing_node_targets) or tree.dependency:
                repair = 'pass y, or "node_targets" in jsonl'
                raise ValueError(f"{name_of(tree, number)} has no node targets: {cause or repair}")
        return list(items), INNER_LABELS

    def _checked_target(self, tree: Any, target: Any) -> Any:
        values = _inner_labels(target) if isinstance(target, Tree) else target
        if isinstance(target, Tree) and not self._numeric:
            return values
        return [value if value is None else self._checked_value(value) for value in values]

    def _values(self, targets: list[Any]) -> list[Any]:
        values = list(chain.from_iterable(targets))
        if not hasattr(self, "vectorizer_") and values.count(None) == len(values):
            raise ValueError("no node has a target: give trees with inner nodes, or targets for their nodes")
        return values

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        guard = NodeGuard(dataset.items, self._values(dataset.targets), self._numeric)
        self.inner_only_ = guard.inner_only
        self.column_ = _column_of(dataset.items[0]) if dataset.source == NODE_TARGETS else None
        shown, hidden = guard.inputs(self.inputs, self.fields, dataset.source)
        if self.column_ in shown.fields:
            raise ValueError(f"the field {self.column_!r} is the column to learn: leave it out of fields")
        return shown, hidden

    def _layer_options(self) -> dict[str, Any]:
        shown = self.vectorizer_.shown
        if self.encoder == "bidirectional" and self.inner_only_:
            return {"reread_input": shown.inner or bool(shown.fields) or self.vectorizer_.features.size > 0}
        return super()._layer_options()

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        if not examples.target_counts().any():
            return 0.0  # Few nodes are labelled and the split got none, so the last epoch wins.
        return super()._validation_metric(decisions, examples, loss)

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {"inner_only": self.inner_only_, "column": self.column_}, {}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.inner_only_, self.column_ = header["inner_only"], header["column"]


def _inner_labels(tree: Tree) -> list[str | None]:
    inner = set(tree.parents)
    return [label if node in inner else None for node, label in enumerate(tree.labels)]


def _column_of(tree: Tree) -> str | None:
    """The CoNLL-U column that the tree's `node_targets` were read from."""
    return tree.source.column if tree.source else None
