"""A number for each node."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..trees.tree import Tree
from .encoding.encoder import TreeEncoder
from .encoding.examples import Examples
from .network import NodeNetwork
from .per_node import PerNodeEstimator
from .quantities import NumberTargets, number_losses


class NodeRegressorNetwork(NodeNetwork):
    """A scaled number for each node."""

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return number_losses(scores, targets)


@dataclass(kw_only=True, eq=False, repr=False)
class NodeRegressor(NumberTargets, PerNodeEstimator):
    """Predicts a number for each node.

    `fit(trees, y)` takes a list for each tree, with `None` for a node without a number. `fit(trees)` learns
    the trees' `node_targets`, or else their inner labels.
    """

    verb = "regress-nodes"

    def predict(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, its nodes' numbers."""
        return [self._unscaled(outputs) for _, outputs in self._by_tree(X, self._scores)]

    def _checked_value(self, value: Any) -> float | None:
        if isinstance(value, float) and np.isnan(value):
            return None  # An array has no other way to leave a node out.
        if isinstance(number := super()._checked_value(value), list):
            raise ValueError(f"a node's target must be one number, not {value!r}")
        return number

    def _head(self, encoder: TreeEncoder) -> NodeRegressorNetwork:
        return NodeRegressorNetwork(encoder, 1)

    def _layer_options(self) -> dict[str, Any]:
        return {} if self.encoder == "bidirectional" else super()._layer_options()

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        values = self._values(examples.references)
        return self._sum_errors(self._unscaled(decisions), values, examples.whole.weights)
