"""A class for each node."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from torch import Tensor

from ..trees.tree import Tree
from .classes import ClassTargets, class_losses
from .encoding.encoder import TreeEncoder
from .encoding.examples import UNLABELLED, Examples
from .estimator import Trees
from .guard import INNER_LABELS
from .network import NodeNetwork
from .per_node import NODE_TARGETS, PerNodeEstimator


class LabelerNetwork(NodeNetwork):
    """Class scores for each node."""

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return class_losses(scores, targets)


@dataclass(kw_only=True, eq=False, repr=False)
class NodeLabeler(ClassTargets, PerNodeEstimator):
    """Predicts a class for each node.

    `fit(trees)` learns the trees' `node_targets` if they have any, and otherwise their inner labels, which
    it then never reads. `fit(trees, y)` takes a list for each tree, with `None` for unlabelled nodes.
    """

    verb = "relabel"

    metric: Literal["accuracy", "node_accuracy", "root_accuracy", "macro_f1", "loss"] = "accuracy"
    """What decides when to stop, and what `score` gives. "accuracy" is that within each tree, averaged."""

    def predict(self, X: Trees) -> list[Tree]:
        """The trees, in the same shape and numbering, with the predicted classes as their `node_targets`.

        The predictions replace the labels too, except where those are the input beside the targets: a
        sentence's words, or a page's tags. If training had no leaf with a target, the leaves get none.
        """
        results = []
        for tree, best in self._by_tree(X, self._decisions):
            classes, inner = self.classes_[best].tolist(), set(tree.parents)
            if self.inner_only_:
                classes = [name if node in inner else None for node, name in enumerate(classes)]
            labels = [old if new is None else new for old, new in zip(tree.labels, classes, strict=True)]
            source = tree.source
            if source and source.column and self.column_:
                source = replace(source, column=self.column_)  # So that they are written where they belong.
            labels = tree.labels if self.keeps_labels(tree) else labels
            results.append(replace(tree, labels=labels, node_targets=classes, source=source))
        return results

    def predict_proba(self, X: Trees) -> list[np.ndarray]:
        """For each tree, (nodes, classes) probabilities. A leaf that gets no class has equal ones."""
        return [part for _, part in self._by_tree(X, lambda batch: self._scores(batch).softmax(1))]

    def evaluate(
        self, X: Trees, y: Any = None, sample_weight: Any = None, *, per_class: bool = False
    ) -> dict[str, Any]:
        """`accuracy` within each tree, averaged, `node_accuracy`, `root_accuracy` and `macro_f1`.

        If only inner nodes are labelled, also `pos_accuracy`, of those above leaves only, and
        `phrase_accuracy`, of the others. `per_class` is as in `TreeClassifier.evaluate`.
        """
        return self._metrics(self._tally_of(X, y, sample_weight), per_class)

    def score(self, X: Trees, y: Any = None, sample_weight: Any = None) -> float:
        """The figure that `metric` names: by default the accuracy within each tree, averaged."""
        return self._chosen(
            self.evaluate(X, y, sample_weight), "accuracy" if self.metric == "loss" else self.metric
        )

    def keeps_labels(self, tree: Tree) -> bool:
        """Whether `predict` leaves this tree's labels as they are."""
        if tree.dependency:
            return True
        is_parsed = tree.source is not None and tree.source.format not in ("brackets", "inex")
        were_input = self.vectorizer_.shown.inner and self.target_source_ != INNER_LABELS
        return were_input and (is_parsed or bool(tree.fields) or self.target_source_ == NODE_TARGETS)

    def _head(self, encoder: TreeEncoder) -> LabelerNetwork:
        return LabelerNetwork(encoder, len(self.classes_), self.inner_only_)

    def _decide(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        forest, targets, weights = examples.whole.forest, examples.whole.targets, examples.whole.weights
        inner, trees = forest.is_inner, forest.tree_numbers
        decisions = np.where(inner | (not self.inner_only_), decisions, UNLABELLED)
        tally = self._count_confusions(decisions, self._values(examples.references), weights)
        scored = (targets != UNLABELLED) * (1 if weights is None else weights)
        right = scored * (decisions == targets)
        groups = {"root_accuracy": forest.parents < 0}
        if self.inner_only_:
            phrase = np.isin(np.arange(len(inner)), forest.parents[inner])
            groups |= {"pos_accuracy": inner & ~phrase, "phrase_accuracy": phrase}
        for name, nodes in groups.items():
            tally["right", name], tally["scored", name] = right[nodes].sum(), scored[nodes].sum()
        counts = examples.target_counts().clip(1)
        tally["right", "accuracy"], tally["scored", "accuracy"] = (
            (part / counts[trees]).sum() for part in (right, scored)
        )
        return tally

    def _metrics(self, tally: Counter, per_class: bool = False) -> dict[str, Any]:
        overall = self._class_metrics(tally, per_class)
        names = "accuracy", "root_accuracy", "pos_accuracy", "phrase_accuracy"
        parts = {
            name: float(tally["right", name] / tally["scored", name])
            for name in names
            if tally["scored", name]
        }
        return {"accuracy": parts.pop("accuracy"), "node_accuracy": overall.pop("accuracy")} | parts | overall
