"""What classification and regression share: one target for a whole tree."""

from typing import Any

from sklearn.metrics import accuracy_score, r2_score

from ..trees.tree import Tree
from .encoding.vectorizer import gives_away, has_scores_over_words
from .estimator import TreeEstimator


class WholeTreeEstimator(TreeEstimator):
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy or R². As in `fit`, the targets are by default the trees' own."""
        trees, targets = self._paired(X, y)
        metric = accuracy_score if self._metric == "accuracy" else r2_score
        return float(metric(targets, self.predict(trees), sample_weight=sample_weight))  # type: ignore[attr-defined]

    def _own_targets(self, trees: list[Tree]) -> list[Any]:
        if all(tree.target is None for tree in trees):
            return _root_labels(trees)
        return super()._own_targets(trees)

    def _safe_labels(self, trees: list[Tree], targets: list[Any]) -> tuple[bool, bool]:
        leaks = gives_away(_root_labels(trees), targets, has_scores_over_words(trees), renamed=True)
        return True, not leaks


def _root_labels(trees: list[Tree]) -> list[str]:
    return [tree.labels[tree.root] for tree in trees]
