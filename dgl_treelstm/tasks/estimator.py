"""Predicting and evaluating: the steps that all tasks share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from torch import Tensor

from ..streams import PathLike
from ..trees.cleaning import clean_treebank
from ..trees.pair import Pair
from ..trees.tree import Tree
from . import fitting, saving
from .dataset import Dataset, Item, as_list, checked_weights, chunks, iter_items, name_of, trees_of
from .definition import TaskDefinition
from .encoding.examples import Batch, Examples
from .guard import INNER_LABELS, LABEL_SOURCES, LEAF_LABELS
from .settings import available_device

Self = TypeVar("Self", bound="TreeEstimator")
Trees = Iterable[Tree] | Iterable[tuple[Tree, Tree]]
# With many classes, a batch is cut down until its scores are no more than this many numbers.
_MOST_SCORES = 2**23


@dataclass(kw_only=True, eq=False, repr=False)
class TreeEstimator(TaskDefinition):
    """The methods that all tasks share."""

    def fit(
        self: Self, X: Trees, y: Any = None, sample_weight: Any = None, *, validation: Any = None
    ) -> Self:
        """Train on the trees `X`. If that fails, the model stays as it was.

        Args:
            y: one target for each tree. By default the trees' own.
            sample_weight: how much each tree counts.
            validation: trees, or `(trees, y)`, that decide when to stop. By default a share of `X`.
        """
        fitting.fit(self, X, y, sample_weight, validation)
        return self

    def prepare(self, X: Trees, y: Any = None) -> Examples:
        """Set up an untrained `network_` for a training loop of your own, and return its examples."""
        return fitting.prepare(self, X, y)

    def evaluate(self, X: Trees, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        """All of the task's metrics, over the whole set. `X` may be an iterator that outgrows memory."""
        return self._metrics(self._tally_of(X, y, sample_weight))

    def score(self, X: Trees, y: Any = None, sample_weight: Any = None) -> float:
        """The main one of `evaluate`'s figures: accuracy, or R² for numbers."""
        return self.evaluate(X, y, sample_weight)[self._score_metric]

    def summary(self) -> str:
        """Where the targets came from, what they are, and which inputs are read, or hidden and why."""
        self._check_fitted()
        shown, features = self.vectorizer_.shown, self.vectorizer_.features.size
        inputs = ["the shape"]
        if shown.leaves or shown.inner:
            inputs.append(
                "all labels"
                if shown.leaves and shown.inner
                else LEAF_LABELS
                if shown.leaves
                else INNER_LABELS
            )
        if features:
            inputs.append(f"{features} features")
        inputs += [f"field {name!r}" for name in shown.fields[:20]] + ["..."] * (len(shown.fields) > 20)
        by_reason: dict[str, list[str]] = {}
        for name, why in self.hidden_inputs_.items():
            by_reason.setdefault(why, []).append(name)
        return "\n".join(
            [
                f"Targets: from {self.target_source_}; {self._describe_targets()}",
                f"Reads: {', '.join(inputs)}",
                *(f"Hidden: {', '.join(names)} ({why})" for why, names in by_reason.items()),
            ]
        )

    def save(self, path: PathLike) -> None:
        """Write the model as it was fitted to one safetensors file. Only another model is ever replaced."""
        self._check_fitted()
        saving.save(self, path)

    def to(self: Self, device: str | torch.device) -> Self:
        """Move the model to a device."""
        checked = available_device(device)
        self.device = device
        if hasattr(self, "network_"):
            self.network_.to(checked)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array = False, True
        tags.no_validation = True
        return tags

    def __sklearn_clone__(self) -> Any:
        clone = super().__sklearn_clone__()
        clone._is_clone = True  # Clones train side by side, so each needs a checkpoint of its own.
        return clone

    # The one way from a user's trees to the network's answers.

    def _check_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _preprocessed(self, items: list[Any]) -> list[Any]:
        fitted = hasattr(self, "vectorizer_")
        paired = self.vectorizer_.paired if fitted else self._takes_pairs and isinstance(items[0], Pair)
        for number, item in enumerate(items):
            if isinstance(item, Pair) != paired:
                kind = "pairs of trees" if paired else "single trees"
                raise ValueError(f"{name_of(item, number)} does not fit: this model takes {kind}")
        if not (self.settings_["clean"] if fitted else self.clean):
            return items
        if paired:
            return [
                Pair(clean_treebank(pair[0]), clean_treebank(pair[1]), pair.name, pair.target, pair.source)
                for pair in items
            ]
        return list(map(clean_treebank, items))

    def _dataset(
        self, items: list[Any], y: list[Any] | None, weights: np.ndarray | None, first: int = 0
    ) -> Dataset:
        """The items, preprocessed, with their checked targets. `first` is the first one's index."""
        if not items:
            raise ValueError("there are no trees: give at least one")
        for name, values in ("targets", y), ("weights", weights):
            if values is not None and len(values) != len(items):
                raise ValueError(
                    f"{first + len(items)} trees but {first + len(values)} {name}: give one for each tree"
                )
        items, targets, source = self._with_targets(items, y)
        if source in LABEL_SOURCES and getattr(self, "target_source_", source) != source:
            raise ValueError(
                f"these trees have no targets, and the model's came from {self.target_source_}, not from the "
                f"{source}: give the targets in the same way"
            )
        for number, item in enumerate(items):
            try:
                targets[number] = self._checked_target(item, targets[number])
            except ValueError as error:
                raise ValueError(f"{name_of(item, first + number)}: {error}") from None
        return Dataset(items, targets, weights, source)

    def _with_targets(self, items: list[Any], y: list[Any] | None) -> tuple[list[Any], list[Any], str]:
        items = self._preprocessed(items)
        return (items, *self._own_targets(items)) if y is None else (items, y, "y")

    def _examples(self, dataset: Dataset, class_weights: np.ndarray | None = None) -> Examples:
        examples = self.vectorizer_.encode(trees_of(dataset.items))
        targets, weights = self._encode_targets(dataset), dataset.weights
        if weights is not None and self._per_node:
            weights = np.repeat(weights, examples.whole.forest.sizes)
        if class_weights is not None and targets is not None:
            by_class = np.where(targets >= 0, class_weights[targets.clip(0)], 1)
            weights = by_class if weights is None else by_class * weights
        whole = examples.whole._replace(
            targets=targets, weights=None if weights is None else weights.astype(np.float32)
        )
        return replace(examples, whole=whole, references=dataset.targets, per_node=self._per_node)

    def _tally_of(self, X: Trees, y: Any, sample_weight: Any) -> Counter:
        self._check_fitted()
        y, weights = None if y is None else as_list(y, "y"), checked_weights(sample_weight)
        tally, first, parts = Counter[Any](), 0, chunks(iter_items(X))
        items: list[Item] | None = next(parts, [])
        while items is not None:
            following = next(parts, None)
            # The last part takes all the remaining targets, so that a surplus is noticed.
            part = slice(first, following and first + len(items))
            dataset = self._dataset(items, y and y[part], None if weights is None else weights[part], first)
            examples = self._examples(dataset)
            tally.update(self._tally(self._run(examples, self._decisions), examples))
            first, items = first + len(items), following
        return tally

    def _decisions(self, batch: Batch) -> Tensor:
        return self._decide(self._scores(batch))

    def _outputs(
        self, X: Trees, function: Callable[[Batch], Tensor]
    ) -> Iterator[tuple[Examples, np.ndarray]]:
        """`function`'s results on the trees, a part at a time."""
        self._check_fitted()
        for items in chunks(iter_items(X)):
            examples = self.vectorizer_.encode(trees_of(self._preprocessed(items)))
            yield examples, self._run(examples, function)

    def _joined(
        self, X: Trees, function: Callable[[Batch], Tensor], empty: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """`function`'s row for each tree."""
        parts = [outputs for _, outputs in self._outputs(X, function)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts) if parts else empty()

    def _by_tree(self, X: Trees, function: Callable[[Batch], Tensor]) -> Iterator[tuple[Tree, np.ndarray]]:
        """Each tree, with `function`'s row for each of its nodes."""
        parts = self._outputs(X, function)
        return chain.from_iterable(
            zip(examples.trees, examples.whole.forest.by_tree(outputs), strict=True)
            for examples, outputs in parts
        )

    def _batch_nodes(self, examples: Examples) -> int:
        """The most nodes to compute at once."""
        nodes_per_row = 1 if self._per_node else len(examples.whole.rows) // len(examples)
        return min(self.max_nodes, nodes_per_row * (1 + _MOST_SCORES // self.network_.head.out_features))

    def _run(self, examples: Examples, function: Callable[[Batch], Tensor]) -> np.ndarray:
        if self.network_.training:
            self.network_.eval()
        with torch.no_grad():
            parts = [
                function(batch).numpy(force=True) for batch in examples.batches(self._batch_nodes(examples))
            ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
