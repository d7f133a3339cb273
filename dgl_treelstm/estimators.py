"""The tasks as scikit-learn estimators over lists of `Tree`. docs/tasks.md lists their keywords."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

from .streams import PathLike
from .tasks import Classification, Embedding, Pruning, Regression, Relabelling, load_task


class _TreeEstimator(BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class _ScoresOwnTargets:
    def score(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy or R². As in `fit`, the targets are by default the trees' own."""
        return super().score(*self._paired(X, y), sample_weight)  # type: ignore[misc]


class TreeClassifier(Classification, _ScoresOwnTargets, ClassifierMixin, _TreeEstimator):
    """Classifies trees. Without `y`, a tree's class is its `target`, or else its root's label.

    >>> from dgl_treelstm import Tree
    >>> trees = [Tree([-1, 0, 0], ["pair", *words]) for words in ("ab", "ba")]
    >>> TreeClassifier().fit(trees, ["sorted", "reversed"]).predict(trees).tolist()
    ['sorted', 'reversed']
    """


class TreeRegressor(Regression, _ScoresOwnTargets, RegressorMixin, _TreeEstimator):
    """Predicts a number, or a row of numbers, for each tree."""


class NodeLabeler(Relabelling, _TreeEstimator):
    """Labels nodes.

    `fit(trees)` learns the trees' `node_targets` if they have any, and otherwise their inner labels, which
    it never reads as input. `fit(trees, y)` takes a list for each tree, with `None` for unlabelled nodes.
    """


class TreePruner(Pruning, _TreeEstimator):
    """Prunes trees. `fit(trees, kept_words)` takes for each tree the words that stay, in order."""


class TreeEmbedder(Embedding, TransformerMixin, _TreeEstimator):
    """Learns a vector for each tree, without labels. `similar` finds the nearest trees."""


def load(path: PathLike, device: Any = "cpu") -> Any:
    """The estimator that `save` wrote. Loading runs no code from the file."""
    return load_task(path, (TreeClassifier, TreeRegressor, NodeLabeler, TreePruner, TreeEmbedder), device)
