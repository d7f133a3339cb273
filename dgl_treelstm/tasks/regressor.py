"""A number, or several, for each tree."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import mean_squared_error, r2_score
from torch import Tensor

from ..trees.tree import Tree
from .encoding.encoder import TreeEncoder
from .encoding.examples import Batch
from .network import TaskNetwork
from .whole_tree import WholeTreeEstimator


class RegressorNetwork(TaskNetwork):
    """Standardised numbers for each tree."""

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        return (scores - torch.as_tensor(batch.targets).to(scores)).square().mean(1).sum()


class TreeRegressor(RegressorMixin, WholeTreeEstimator):
    """Predicts a number, or a row of numbers, for each tree."""

    verb = "regress"
    _metric = "r2"
    _learned = ("target_mean_", "target_scale_")

    score = WholeTreeEstimator.score

    def predict(self, X: Iterable[Tree]) -> np.ndarray:
        """Each tree's number, or row of numbers."""
        return self._rescaled(self._outputs(X)[2])

    def _rescaled(self, outputs: np.ndarray) -> np.ndarray:
        shaped = outputs.reshape(len(outputs), *np.shape(self.target_mean_)).astype(np.float64)
        return shaped * self.target_scale_ + self.target_mean_

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        try:
            numbers = np.asarray(target, np.float64)
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if numbers.ndim > 1 or not numbers.size or not np.isfinite(numbers).all():
            raise ValueError(f"a target must be a finite number or a list of them, not {target!r}")
        return numbers.tolist()

    def _learn_targets(self, trees: list[Tree], targets: list[Any]) -> None:
        values = _stacked(targets, np.shape(targets[0]))
        spread = values.std(0)
        self.target_mean_, self.target_scale_ = (
            values.mean(0).tolist(),
            np.where(spread > 0, spread, 1).tolist(),
        )

    def _encode_targets(self, trees: list[Tree], targets: list[Any]) -> np.ndarray:
        values = _stacked(targets, np.shape(self.target_mean_))
        return ((values - self.target_mean_) / self.target_scale_).reshape(len(trees), -1).astype(np.float32)

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        return RegressorNetwork(encoder, np.size(self.target_mean_))

    def _metrics(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> dict[str, float]:
        predicted = self._rescaled(outputs)
        # R² is undefined for one tree, and then the error alone must decide.
        r2 = r2_score(targets, predicted) if len(targets) > 1 else 0.0
        return {"r2": float(r2), "mean_squared_error": float(mean_squared_error(targets, predicted))}


def _stacked(targets: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    for number, target in enumerate(targets, 1):
        if np.shape(target) != shape:
            raise ValueError(
                f"tree {number} has a target of shape {np.shape(target)}, where {shape} is expected"
            )
    return np.array(targets, np.float64)
