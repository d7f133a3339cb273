"""A class for each tree, or for each pair of trees."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
from sklearn.utils import ClassifierTags, Tags
from torch import Tensor, nn

from ..transfer import to_device
from .classes import ClassTargets, class_losses
from .dataset import Dataset
from .encoding.encoder import TreeEncoder, take
from .encoding.examples import UNLABELLED, Batch, Examples
from .encoding.vectorizer import Shown
from .estimator import Trees
from .guard import INNER_LABELS, ROOT_LABELS, Hidden
from .leaks import relation
from .network import TreeNetwork
from .whole_tree import WholeTreeEstimator

# Inner labels are further targets when at least this share of them are labels that roots have too.
_INNER_SHARE = 0.25


class ClassifierNetwork(TreeNetwork):
    """Class scores for each tree. In training, a batch with `inner_targets` gets its nodes' scores too."""

    def forward(self, batch: Batch) -> Tensor:
        encoded = self.encoder(batch)
        scores = self.score(self.vectors(batch, encoded))
        if batch.inner_targets is None or not self.training:
            return scores
        # A node is scored as a root would be, by the head's weights for the root's state.
        states = self.encoder.dropout(encoded.states)
        of_nodes = nn.functional.linear(states, self.head.weight[:, : states.shape[1]], self.head.bias)
        return torch.cat((scores, take(of_nodes, encoded.rows)))

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        trees = len(batch.targets)
        loss = super().loss(scores[:trees], batch)
        if batch.inner_targets is None or len(scores) == trees:
            return loss
        losses = class_losses(scores[trees:], to_device(batch.inner_targets, scores.device))
        if batch.weights is not None:
            losses = losses * to_device(np.repeat(batch.weights, batch.forest.sizes), scores.device)
        return loss + losses.sum()

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return class_losses(scores, targets)


@dataclass(kw_only=True, eq=False, repr=False)
class TreeClassifier(ClassTargets, WholeTreeEstimator):
    """Predicts a class for each tree, or for each pair of trees.

    Without `y`, a tree's class is its `target`, or else its root's label. `summary()` says what was read.

    >>> from dgl_treelstm import Tree
    >>> trees = [Tree([-1, 0, 0], ["pair", *words]) for words in ("ab", "ba")]
    >>> TreeClassifier().fit(trees, ["sorted", "reversed"]).predict(trees).tolist()
    ['sorted', 'reversed']
    """

    verb = "classify"

    metric: Literal["accuracy", "macro_f1", "loss"] = "accuracy"
    """What decides when to stop."""

    def predict(self, X: Trees) -> np.ndarray:
        """Each tree's most probable class."""
        best = self._joined(X, self._decisions, lambda: np.empty(0, int))
        return self.classes_[best]

    def predict_proba(self, X: Trees) -> np.ndarray:
        """(trees, classes) probabilities, in the order of `classes_`."""
        return self._joined(
            X, lambda batch: self._scores(batch).softmax(1), lambda: np.empty((0, len(self.classes_)))
        )

    def evaluate(
        self, X: Trees, y: Any = None, sample_weight: Any = None, *, per_class: bool = False
    ) -> dict[str, Any]:
        """`accuracy` and `macro_f1`, over the whole set. `X` may be an iterator that outgrows memory.

        With `per_class`, also `classes`, each one's precision, recall, F1 and support, and `confusion`, with
        a row for each true class and a column for each predicted one, in that order.
        """
        return self._class_metrics(self._tally_of(X, y, sample_weight), per_class)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _checked_target(self, tree: Any, target: Any) -> Any:
        return self._checked_value(target[0] if isinstance(target, list) and len(target) == 1 else target)

    def _strata(self, targets: list[Any]) -> list[Any]:
        return targets

    def _learn_targets(self, values: list[Any], from_labels: bool) -> None:
        super()._learn_targets(values, from_labels)
        repair = (
            "Classes come from y, the trees' targets, one subfolder for each class, or else the roots' labels"
        )
        if len(self.classes_) < 2:
            raise ValueError(
                f"every tree has the class {values[0]!r}, so there is nothing to learn. {repair}"
            )
        if from_labels and len(self.classes_) > max(len(values) / 2, 20):
            raise ValueError(
                f"the trees have no targets, and their roots' labels are mostly unique. {repair}"
            )

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        shown, hidden = super()._guard(dataset)
        self.inner_classes_: dict[str, int] = {}
        if not shown.inner and not isinstance(dataset.items[0], tuple) and self.readout == "pooled":
            self.inner_classes_ = self._classes_of_inner_labels(dataset)
        if self.inner_classes_:
            hidden[INNER_LABELS] = (
                hidden.get(INNER_LABELS, "as asked") + "; they are learned as further targets"
            )
        return shown, hidden

    def _classes_of_inner_labels(self, dataset: Dataset) -> dict[str, int]:
        """The class that each root label stands for, if the inner labels are of the roots' kind."""
        trees, roots = dataset.items, [tree.labels[tree.root] for tree in dataset.items]
        if dataset.source != ROOT_LABELS and not relation(roots, dataset.targets, numeric=False):
            return {}
        votes = Counter(zip(roots, self._encode_values(dataset.targets).tolist(), strict=True))
        classes = dict(pair for pair, _ in reversed(votes.most_common()))
        inner = [tree.labels[node] for tree in trees[:1000] for node in set(tree.parents) - {-1, tree.root}]
        return classes if sum(label in classes for label in inner) > _INNER_SHARE * len(inner) else {}

    def _training_examples(self, examples: Examples) -> Examples:
        if not self.inner_classes_:
            return examples
        forest, labels = examples.whole.forest, chain.from_iterable(tree.labels for tree in examples.trees)
        targets = np.array([self.inner_classes_.get(label, UNLABELLED) for label in labels])
        targets[~forest.is_inner | (forest.parents < 0)] = UNLABELLED
        return replace(examples, whole=examples.whole._replace(inner_targets=targets))

    def _head(self, encoder: TreeEncoder) -> ClassifierNetwork:
        return ClassifierNetwork(encoder, len(self.classes_), self.readout, self.vectorizer_.paired)

    def _decide(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        return self._count_confusions(decisions, examples.references, examples.whole.weights)

    def _metrics(self, tally: Counter) -> dict[str, float]:
        return self._class_metrics(tally, per_class=False)

    def _saved_targets(self) -> dict[str, Any]:
        return super()._saved_targets() | {"inner_classes": self.inner_classes_}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        super()._restore_targets(saved)
        self.inner_classes_ = saved["inner_classes"]
