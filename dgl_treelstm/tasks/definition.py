"""What a task defines. `estimator` and `fitting` call these steps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ..trees.tree import Tree
from .dataset import Dataset, name_of
from .encoding.encoder import TreeEncoder
from .encoding.examples import Batch, Examples
from .encoding.vectorizer import Shown, Vectorizer
from .guard import Hidden, may_be_annotated
from .network import TaskNetwork
from .settings import Settings
from .sklearn_bases import BaseEstimator


@dataclass(kw_only=True, eq=False, repr=False)
class TaskDefinition(Settings, BaseEstimator):
    """A task says what its targets are, which network learns them, and how to score the result.

    `ClassTargets` and `NumberTargets` have the steps that depend on the kind of value, and
    `WholeTreeEstimator` and `PerNodeEstimator` those that depend on what has a target.
    """

    _per_node: ClassVar[bool] = False
    _takes_pairs: ClassVar[bool] = False
    _numeric: ClassVar[bool] = False  # whether the targets are numbers
    _score_metric: ClassVar[str] = "accuracy"

    def _set_inputs(self, vectorizer: Vectorizer, hidden: Hidden, source: str, networks: int) -> None:
        """Start the fitted state."""
        self.vectorizer_, self.hidden_inputs_, self.target_source_ = vectorizer, hidden, source
        self.settings_: dict[str, Any] = self.get_params(deep=False)  # `set_params` cannot reach these.
        self.networks_ = networks
        self.history_: list[dict[str, float]] = []
        self.network_: TaskNetwork

    def _own_targets(self, items: list[Any]) -> tuple[list[Any], str]:
        """The targets when the caller gives none, and their source."""
        for number, item in enumerate(items):
            if item.target is None:
                cause = item.source and item.source.missing_target
                if not cause and isinstance(item, Tree) and not may_be_annotated(item):
                    cause = (
                        f"its root's label is {'a word' if item.dependency else 'a node type'}, not a class"
                    )
                repair = 'Pass y, or a "target" in jsonl, or put the files in a subfolder for each class'
                raise ValueError(
                    f"{name_of(item, number)} has no target{f': {cause}' if cause else ''}. {repair}"
                )
        return [item.target for item in items], "the trees' targets"

    def _checked_target(self, tree: Any, target: Any) -> Any:
        return self._checked_value(target)

    def _checked_value(self, value: Any) -> Any:
        return value

    def _values(self, targets: list[Any]) -> list[Any]:
        """The targets in one flat list."""
        return targets

    def _strata(self, targets: list[Any]) -> list[Any]:
        """The groups that the validation split keeps in proportion."""
        return [0] * len(targets)

    def _learn_targets(self, values: list[Any], from_labels: bool) -> None:
        """Settle how values are encoded."""

    def _target_weights(self, values: list[Any]) -> np.ndarray | None:
        return None

    def _describe_targets(self) -> str:
        raise NotImplementedError

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        """The inputs that do not give the targets away."""
        raise NotImplementedError

    def _encode_values(self, values: list[Any]) -> np.ndarray:
        raise NotImplementedError

    def _encode_targets(self, dataset: Dataset) -> np.ndarray | None:
        return self._encode_values(self._values(dataset.targets))

    def _training_examples(self, examples: Examples) -> Examples:
        """The examples with whatever else training learns from."""
        return examples

    def _network_count(self, dataset: Dataset) -> int:
        return 1

    def _encoder_name(self) -> Any:
        if self.encoder != "auto":
            return self.encoder
        return "nary" if self.vectorizer_.binary else "cross"

    def _layer_options(self) -> dict[str, Any]:
        if self._encoder_name() != "nary":
            return {}
        return {
            "max_children": self.vectorizer_.max_children,
            "forget": self.forget,
            "overflow": "share",
            "sparse": True,
        }

    @property
    def _embedding_scale(self) -> float:
        """The size of the noise that tokens start from."""
        return 1.0

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        raise NotImplementedError

    def _epochs(self, examples: Examples) -> int:
        return self.epochs

    def _finish(self, examples: Examples, validation: Examples | None, was_split: bool) -> None:
        """Learn what comes after the network. If `was_split`, `validation` came from the training trees."""

    def _scores(self, batch: Batch) -> Tensor:
        return self.network_(batch)

    def _decide(self, scores: Tensor) -> Tensor:
        """As little of the scores as `_tally` needs."""
        return scores

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        """Sums that the metrics follow from, so that a set can be scored a part at a time."""
        raise NotImplementedError

    def _metrics(self, tally: Counter) -> dict[str, float]:
        raise NotImplementedError

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        """What early stopping maximises."""
        metric = getattr(self, "metric", "loss")
        if metric == "loss":
            return -loss
        return self._chosen(self._metrics(self._tally(decisions, examples)), metric) * (
            -1 if "error" in metric else 1
        )

    def _chosen(self, metrics: dict[str, float], name: str) -> float:
        if name not in metrics:
            raise ValueError(f"these trees have no targets to measure {name} on: choose another metric")
        return metrics[name]

    def _saved_targets(self) -> dict[str, Any]:
        return {}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        """Take back what `_saved_targets` gave."""

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What else the file holds: entries of its header, and tensors."""
        return {}, {}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Take those back, removing them from `tensors`."""
