"""Classes as targets: the user's own names, their numbers, their weights and their figures."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..streams import excerpt
from .encoding.examples import UNLABELLED

UNSEEN = -2  # a class that training never saw: it adds no loss, and always counts as wrong
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassTargets:
    """What the tasks that predict classes share.

    It must not derive from `Settings`: as a dataclass, it would put those defaults back over a task's own.
    """

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    """A weight for each class, in the loss and in the validation metric. "balanced" makes all classes
    count alike."""

    def _checked_value(self, value: Any) -> str | int | float:
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if not isinstance(value, str | int) and not (isinstance(value, float) and value.is_integer()):
            raise ValueError(
                f"a class must be a string or a whole number, not {excerpt(value)}. For numbers, regress"
            )
        return value

    def _learn_targets(self, values: list[Any], from_labels: bool) -> None:
        by_spelling: dict[str, Any] = {}
        for value in sorted(dict.fromkeys(values).keys() - {None}, key=_sorting):
            by_spelling.setdefault(_spelling(value), value)
        by_key: dict[str, Any] = {}
        # A treebank's tags, or single letters, may differ in case on purpose.
        for value in () if from_labels else by_spelling.values():
            if (other := by_key.setdefault(class_key(value), value)) != value and len(f"{value}{other}") > 2:
                raise ValueError(
                    f"the classes {excerpt(other)} and {excerpt(value)} differ only in case or spaces: "
                    "spell them alike if they are one class, or give one of them another name"
                )
        self.classes_ = class_array(list(by_spelling.values()))

    def _encode_values(self, values: list[Any]) -> np.ndarray:
        """Each value's index in `classes_`. A class is the same whether a file gives it as 3 or as "3"."""
        names, keys = self.classes_.tolist(), Counter(map(class_key, self.classes_.tolist()))
        exact = {name: at for at, name in enumerate(names)}
        spelled = {_spelling(name): at for at, name in enumerate(names)}
        # Case and spaces are passed over where that leaves one class, unless its name is a single letter.
        loose = {key: at for at, key in enumerate(map(class_key, names)) if keys[key] == 1 and len(key) > 1}
        numbers = {
            value: exact.get(value, spelled.get(_spelling(value), loose.get(class_key(value), UNSEEN)))
            for value in set(values)
        }
        return np.fromiter(map((numbers | {None: UNLABELLED}).__getitem__, values), np.int64, len(values))

    def _target_weights(self, values: list[Any]) -> np.ndarray | None:
        """A weight for each class."""
        if self.class_weight is None:
            return None
        if not isinstance(self.class_weight, Mapping):
            numbers = self._encode_values(values)
            counts = np.bincount(numbers[numbers >= 0], minlength=len(self.classes_))
            return counts.sum() / np.count_nonzero(counts) / counts.clip(1)
        weights = np.ones(len(self.classes_))
        numbers = self._encode_values(list(self.class_weight))
        for number, (name, weight) in zip(numbers, self.class_weight.items(), strict=True):
            if number < 0 or not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
                raise ValueError(
                    f"class_weight must map classes to weights from 0 up, not {name!r} to {weight!r}"
                )
            weights[number] = weight
        return weights

    def _describe_targets(self) -> str:
        names = ", ".join(map(excerpt, self.classes_[:20].tolist()))
        return f"{len(self.classes_):,} classes: {names}" + ", ..." * (len(self.classes_) > 20)

    def _saved_targets(self) -> dict[str, Any]:
        return {"classes": self.classes_}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        self.classes_ = class_array(saved["classes"])

    def _count_confusions(
        self, predicted: np.ndarray, values: list[Any], weights: np.ndarray | None
    ) -> Counter:
        """The weight of each (true class, predicted class). A predicted number of -1 is no class."""
        names = [*self.classes_.tolist(), None]
        tally: Any = Counter()
        true = self._encode_values(values)
        weights = np.ones(len(true), int) if weights is None else weights
        cells, inverse = np.unique(
            (true * len(names) + predicted % len(names))[true >= 0], return_inverse=True
        )
        for cell, weight in zip(
            cells.tolist(), np.bincount(inverse, weights[true >= 0]).tolist(), strict=True
        ):
            tally["confusion", names[cell // len(names)], names[cell % len(names)]] = weight
        for at in np.flatnonzero(true == UNSEEN).tolist():
            tally["confusion", values[at], names[predicted[at]]] += float(weights[at])
        return tally

    def _class_metrics(self, tally: Counter, per_class: bool) -> dict[str, Any]:
        """Accuracy over all targets and macro-F1, and if asked each class's figures and the confusions."""
        cells = {key[1:]: weight for key, weight in tally.items() if key[0] == "confusion"}
        true, predicted = Counter[Any](), Counter[Any]()
        for (name, guess), weight in cells.items():
            true[name] += weight
            predicted[guess] += weight
        if not true.total():
            raise ValueError("nothing has a target to compare with: give trees with their right answers")
        if set(self.classes_.tolist()).isdisjoint(true):
            raise ValueError(
                f"none of these targets, such as {excerpt(next(iter(true)))}, is among the model's "
                f"{self._describe_targets()}. Check where they come from"
            )
        names = sorted((true + predicted).keys() - {None}, key=_sorting)
        figures = {
            name: {
                "precision": cells.get((name, name), 0) / (predicted[name] or 1),
                "recall": cells.get((name, name), 0) / (true[name] or 1),
                "f1": 2 * cells.get((name, name), 0) / (true[name] + predicted[name]),
                "support": true[name],
            }
            for name in names
        }
        metrics: dict[str, Any] = {
            "accuracy": sum(cells.get((name, name), 0) for name in names) / true.total(),
            "macro_f1": sum(row["f1"] for row in figures.values()) / len(names),
        }
        if per_class:
            metrics["classes"] = figures
            metrics["confusion"] = [[cells.get((name, guess), 0) for guess in names] for name in names]
        return metrics


def class_losses(scores: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(
        scores, targets.clamp(min=UNLABELLED), ignore_index=UNLABELLED, reduction="none"
    )


def class_array(classes: list[Any]) -> np.ndarray:
    """The classes in an array that keeps their types."""
    return np.array(classes, object if len(set(map(type, classes))) > 1 else None)


def class_key(value: Any) -> str:
    """What two spellings of one class have in common."""
    return _spelling(str(value).strip()).casefold()


def _spelling(value: Any) -> str:
    match = _WHOLE_NUMBER.fullmatch(str(value))
    return match[1] if match else str(value)


def _sorting(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value
