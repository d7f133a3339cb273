"""A class for each tree."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from torch import Tensor
from torch.nn import functional

from ..trees.tree import Tree
from .classes import checked_class, class_array, class_numbers
from .encoding.encoder import TreeEncoder
from .encoding.examples import UNLABELLED, Batch
from .network import TaskNetwork
from .whole_tree import WholeTreeEstimator


class ClassifierNetwork(TaskNetwork):
    """Class scores for each tree. `decode` gives probabilities."""

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        targets = torch.as_tensor(batch.targets, device=scores.device).clamp(min=UNLABELLED)
        return functional.cross_entropy(scores, targets, ignore_index=UNLABELLED, reduction="sum")

    def decode(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)


class TreeClassifier(ClassifierMixin, WholeTreeEstimator):
    """Predicts a class for each tree.

    >>> from dgl_treelstm import Tree
    >>> trees = [Tree([-1, 0, 0], ["pair", *words]) for words in ("ab", "ba")]
    >>> TreeClassifier().fit(trees, ["sorted", "reversed"]).predict(trees).tolist()
    ['sorted', 'reversed']
    """

    verb = "classify"
    _learned = ("classes_",)

    def predict_proba(self, X: Iterable[Tree]) -> np.ndarray:
        """(trees, classes) probabilities, in the order of `classes_`."""
        return self._outputs(X)[2]

    score = WholeTreeEstimator.score

    def predict(self, X: Iterable[Tree]) -> np.ndarray:
        """Each tree's most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        return checked_class(target)

    def _strata(self, targets: list[Any]) -> list[Any]:
        return targets

    def _learn_targets(self, trees: list[Tree], targets: list[Any]) -> None:
        self.classes_ = class_array(targets)
        if len(self.classes_) < 2:
            raise ValueError(
                f"every tree has the class {targets[0]!r}, so there is nothing to learn. Classes come from "
                "y, the trees' targets, one subfolder for each class, or else the roots' labels"
            )

    def _restore(self, name: str, value: Any) -> None:
        self.classes_ = class_array(value)

    def _encode_targets(self, trees: list[Tree], targets: list[Any]) -> np.ndarray:
        return class_numbers(targets, self.classes_)

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        return ClassifierNetwork(encoder, len(self.classes_))

    def _metrics(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> dict[str, float]:
        return {"accuracy": float(np.mean(outputs.argmax(1) == examples.targets))}
