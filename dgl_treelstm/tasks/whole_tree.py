"""What classification and regression share: one target for a whole tree, or for a pair."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.utils import Tags, TransformerTags
from torch import Tensor

from ..transfer import to_device
from ..trees.pair import Pair
from ..trees.tree import Tree
from .dataset import Dataset, trees_of
from .encoding.examples import Batch, Examples
from .encoding.vectorizer import Shown
from .estimator import TreeEstimator, Trees
from .guard import ROOT_LABELS, Hidden, may_be_annotated, whole_tree_inputs
from .linear import LinearModel, fit_linear
from .network import ensemble_size


@dataclass(kw_only=True, eq=False, repr=False)
class WholeTreeEstimator(TreeEstimator):
    _takes_pairs = True

    readout: Literal["pooled", "root"] = "pooled"
    """What stands for a tree. "root" is the published model, which reads the root's state alone. "pooled"
    adds the maximum and the mean of all nodes' states."""
    linear: bool | None = None
    """Mix in a linear model on TF-IDF of the same inputs, as far as validation shows it to help. By default
    with the pooled readout."""
    networks: int | None = None
    """How many networks train side by side and are averaged. By default three for numbers and for pairs,
    where that gains most, with the pooled readout and up to 500,000 nodes. Otherwise one."""

    def transform(self, X: Trees) -> np.ndarray:
        """A vector for each tree or pair: what the network's last layer reads."""
        self._check_fitted()
        network: Any = self.network_
        return self._joined(
            X, network.vectors, lambda: np.empty((0, self.networks_ * network.head.in_features), np.float32)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.transformer_tags = True, TransformerTags(preserves_dtype=[])
        return tags

    def _own_targets(self, items: list[Any]) -> tuple[list[Any], str]:
        if all(item.target is None and _root_may_be_meant(item) for item in items):
            return [tree.labels[tree.root] for tree in items], ROOT_LABELS
        return super()._own_targets(items)

    def _set_inputs(self, *parts: Any) -> None:
        super()._set_inputs(*parts)
        self.linear_: LinearModel | None = None

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        return whole_tree_inputs(dataset, self.inputs, self.fields, self._numeric)

    def _network_count(self, dataset: Dataset) -> int:
        gains = self.readout == "pooled" and (self._numeric or isinstance(dataset.items[0], Pair))
        return self.networks or (ensemble_size(trees_of(dataset.items)) if gains else 1)

    @property
    def _embedding_scale(self) -> float:
        # Pooling passes on the noise of every rare token, so it must be small.
        return 0.1 if self.readout == "pooled" else 1.0

    def _finish(self, examples: Examples, validation: Examples | None, was_split: bool) -> None:
        self.linear_ = None
        if self.linear or (self.linear is None and self.readout == "pooled"):
            network_scores = partial(self._run, function=self.network_)
            outputs = self.network_.head.out_features
            self.linear_ = fit_linear(examples, validation, network_scores, outputs, refit=was_split)

    def _scores(self, batch: Batch) -> Tensor:
        scores = self.network_(batch)
        if self.linear_ is None:
            return scores
        linear = to_device(self.linear_.scores(batch, self.vectorizer_.paired), scores.device)
        return linear.to(scores.dtype).add_(scores, alpha=1 - self.linear_.share)

    def summary(self) -> str:
        text = super().summary()
        return text + (f"\nA linear model has {self.linear_.share:.0%} of the say" if self.linear_ else "")

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        if self.linear_ is None:
            return {"linear": None}, {}
        return {"linear": {"share": self.linear_.share, "tfidf": self.linear_.tfidf}}, self.linear_.tensors()

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if header["linear"] is not None:
            self.linear_ = LinearModel.taken_from(tensors, **header["linear"])


def _root_may_be_meant(item: Any) -> bool:
    """Whether a user can have meant the root's label as the target."""
    return (
        isinstance(item, Tree) and may_be_annotated(item) and not (item.source and item.source.missing_target)
    )
