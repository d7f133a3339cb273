"""A number, or several, for each tree or pair of trees."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sklearn.utils import RegressorTags, Tags
from torch import Tensor

from .encoding.encoder import TreeEncoder
from .encoding.examples import Examples
from .estimator import Trees
from .network import TreeNetwork
from .quantities import NumberTargets, number_losses
from .whole_tree import WholeTreeEstimator


class RegressorNetwork(TreeNetwork):
    """Scaled numbers for each tree."""

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return number_losses(scores, targets)


@dataclass(kw_only=True, eq=False, repr=False)
class TreeRegressor(NumberTargets, WholeTreeEstimator):
    """Predicts a number, or a row of numbers, for each tree or pair of trees.

    It scales the targets itself, heavy tails included. If they are all positive, so are its predictions.
    """

    verb = "regress"

    def predict(self, X: Trees) -> np.ndarray:
        """Each tree's number, or row of numbers."""
        outputs = self._joined(X, self._scores, lambda: np.empty(0))
        return self._unscaled(outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = True
        return tags

    def _head(self, encoder: TreeEncoder) -> RegressorNetwork:
        return RegressorNetwork(encoder, self.scaling_.mean.size, self.readout, self.vectorizer_.paired)

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        return self._sum_errors(self._unscaled(decisions), examples.references, examples.whole.weights)
