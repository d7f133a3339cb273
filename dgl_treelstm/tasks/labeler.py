"""A class for each node."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..trees.forest import Forest
from ..trees.tree import Tree
from .classes import checked_class, class_array, class_numbers
from .classifier import ClassifierNetwork
from .encoding.encoder import TreeEncoder, take
from .encoding.examples import UNLABELLED, Batch
from .encoding.vectorizer import gives_away, has_scores_over_words
from .estimator import TreeEstimator, as_list
from .network import TaskNetwork
from .settings import Encoder


class LabelerNetwork(ClassifierNetwork):
    """Class scores for each node. With `inner_only`, the leaves' are zeros, and cost nothing."""

    def __init__(self, encoder: TreeEncoder, outputs: int, inner_only: bool = False) -> None:
        super().__init__(encoder, outputs)
        self.inner_only = inner_only

    def forward(self, batch: Batch) -> Tensor:
        wanted = batch.forest.is_inner | (not self.inner_only)
        states, rows = self.encoder(batch, wanted)
        all_rows = np.full(len(wanted), len(states))
        all_rows[wanted] = rows
        return take(functional.pad(self.head(self.encoder.dropout(states)), (0, 0, 0, 1)), all_rows)


@dataclass(kw_only=True, eq=False, repr=False)
class NodeLabeler(TreeEstimator):
    """Predicts a class for each node."""

    verb = "relabel"
    _per_node = True
    _learned = ("classes_", "inner_only_")

    encoder: Encoder = "bidirectional"
    spelling: bool = True
    dropout: float = 0.2
    epochs: int = 20
    patience: int = 3
    metric: Literal["accuracy", "node_accuracy", "root_accuracy"] = "accuracy"
    """What early stopping maximises, and `score` gives."""

    def predict(self, X: Iterable[Tree]) -> list[Tree]:
        """The trees with the predicted labels, in the same shape and numbering.

        `node_targets` holds the predictions under the classes' own types. If training had no leaf with a
        target, the leaves keep their labels.
        """
        trees, examples, outputs = self._outputs(X)
        best = self.classes_.astype(object)[outputs.argmax(1)]
        if self.inner_only_:
            best[~examples.forest.is_inner] = None
        relabelled = []
        for tree, part in zip(trees, examples.forest.by_tree(best), strict=True):
            labels = [
                old if new is None else new for old, new in zip(tree.labels, part.tolist(), strict=True)
            ]
            relabelled.append(replace(tree, labels=labels, node_targets=part.tolist()))
        return relabelled

    def predict_proba(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, (nodes, classes) probabilities. A leaf that keeps its label has equal ones."""
        _, examples, outputs = self._outputs(X)
        return examples.forest.by_tree(outputs)

    def score(self, X: Iterable[Tree], y: Any = None) -> float:
        """The figure that `metric` names: by default the accuracy within each tree, averaged."""
        return self._chosen(self.evaluate(X, y))

    def _own_targets(self, trees: list[Tree]) -> list[Any]:
        if any(tree.node_targets is not None for tree in trees):
            return [tree.node_targets or [None] * len(tree) for tree in trees]
        return list(trees)

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        values: list[Any]
        if isinstance(target, Tree):
            inner = set(target.parents)
            values = [label if node in inner else None for node, label in enumerate(target.labels)]
        else:
            values = [
                value if value is None else checked_class(value) for value in as_list(target, "its targets")
            ]
        if len(values) != len(tree):
            raise ValueError(f"{len(tree)} nodes but {len(values)} targets: give one each, None if unknown")
        return values

    def _learn_targets(self, trees: list[Tree], targets: list[Any]) -> None:
        self.classes_ = class_array(chain.from_iterable(targets))
        if not len(self.classes_):
            raise ValueError("no node has a target: give trees with inner nodes, or targets for their nodes")
        self.inner_only_ = not _labelled(trees, targets, inner=False)[0]

    def _restore(self, name: str, value: Any) -> None:
        setattr(self, name, class_array(value) if name == "classes_" else value)

    def _safe_labels(self, trees: list[Tree], targets: list[Any]) -> tuple[bool, bool]:
        # Where the leaves have targets too, every node is a word, and a word may well decide its tag.
        scores, renamed = has_scores_over_words(trees), self.inner_only_
        return (
            not gives_away(*_labelled(trees, targets, inner=False), scores=False, renamed=False),
            not gives_away(*_labelled(trees, targets, inner=True), scores, renamed),
        )

    def _encode_targets(self, trees: list[Tree], targets: list[Any]) -> np.ndarray:
        return class_numbers(chain.from_iterable(targets), self.classes_)

    def _layer_options(self) -> dict[str, Any]:
        if self.encoder == "bidirectional" and self.inner_only_:
            return {"reread_input": self.vectorizer_.show_inner or self.vectorizer_.feature_size > 0}
        return super()._layer_options()

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        return LabelerNetwork(encoder, len(self.classes_), self.inner_only_)

    def _metrics(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> dict[str, float]:
        forest: Forest = examples.forest
        inner, scored = forest.is_inner, examples.targets != UNLABELLED
        if not scored.any():
            raise ValueError("no node has a target to compare with: give trees with their right labels")
        right = (outputs.argmax(1) == examples.targets) & (inner | (not self.inner_only_))
        counts = examples.target_counts()
        per_tree = np.bincount(forest.tree_numbers, right)[counts > 0] / counts[counts > 0]
        groups = {"node_accuracy": scored, "root_accuracy": scored & (forest.parents < 0)}
        if self.inner_only_:
            phrase = np.isin(np.arange(len(inner)), forest.parents[inner])
            groups |= {"pos_accuracy": scored & inner & ~phrase, "phrase_accuracy": scored & phrase}
        parts = {name: float(right[nodes].mean()) for name, nodes in groups.items() if nodes.any()}
        return {"accuracy": float(per_tree.mean())} | parts

    def _validation_metric(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> float:
        if not examples.target_counts().any():
            return 0.0  # Few nodes are labelled and the split got none, so the last epoch wins.
        return self._chosen(self._metrics(outputs, examples, trees, targets))

    def _chosen(self, metrics: dict[str, float]) -> float:
        if self.metric not in metrics:
            raise ValueError('no root has a target: use metric="accuracy"')
        return metrics[self.metric]


def _labelled(trees: list[Tree], targets: list[Any], inner: bool) -> tuple[list[str], list[Any]]:
    """The labels and targets of the inner nodes, or the leaves, that have a target."""
    values = np.fromiter(chain.from_iterable(targets), object)
    chosen = (Forest.of(trees).is_inner == inner) & np.not_equal(values, np.array(None))
    labels = np.fromiter(chain.from_iterable(tree.labels for tree in trees), object)
    return labels[chosen].tolist(), values[chosen].tolist()
