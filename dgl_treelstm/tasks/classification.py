"""A class for each tree."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..networks import ClassifierNetwork, TaskNetwork, TreeEncoder
from ..trees.tree import Tree
from .classes import checked_class, class_array, class_numbers
from .whole_tree import WholeTreeTask


class Classification(WholeTreeTask):
    verb = "classify"
    _learned = ("classes_",)

    def predict_proba(self, X: Iterable[Tree]) -> np.ndarray:
        """(trees, classes) probabilities, in the order of `classes_`."""
        return self._outputs(X)[2]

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
