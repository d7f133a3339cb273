"""Whether an input gives the targets away. All tests allow for noise in the targets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from scipy.stats import rankdata

from ..trees.tree import Tree
from .classes import class_key
from .encoding.tokens import as_number

Relation = Literal["copies", "decides"] | None

# An input decides the targets when knowing it leaves at most this share of the error of a blind guess.
_ERROR_LEFT = 1 / 3
# An honest measurement often follows a number closely, so one number must follow another far more closely.
_ERROR_LEFT_BY_A_NUMBER = 0.1
# Cohen's kappa from which values count as a copy, even if they may agree by accident.
_CLEAR_AGREEMENT = 0.7
_FEW_VALUES = 20
_SAMPLE = 20_000


def relation(
    values: Sequence[Any], targets: Sequence[Any], numeric: bool, by_accident: bool = False
) -> Relation:
    """How an input's values, None where missing, stand to the targets beside them.

    Args:
        numeric: whether the targets are numbers, or rows of them, rather than classes.
        by_accident: whether honest values may well be spelled like classes, as a page's tags may.
    """
    order = np.random.default_rng(0).permutation(len(values))[:_SAMPLE].tolist()
    values, targets = [values[at] for at in order], [targets[at] for at in order]
    if not values:
        return None
    if not numeric:
        return _relation_to_classes(values, targets, by_accident)
    columns = np.reshape(targets, (len(targets), -1)).T
    return strongest(_relation_to_numbers(values, column) for column in columns)


def strongest(relations: Iterable[Relation]) -> Relation:
    found = set(relations)
    return "copies" if "copies" in found else "decides" if "decides" in found else None


def has_scores_over_words(trees: Sequence[Tree]) -> bool:
    """Whether the inner labels are numbers and the leaves words, as in the Stanford Sentiment Treebank."""
    is_number: dict[bool, list[bool]] = {True: [], False: []}
    for tree in trees[:: 1 + len(trees) // 200]:
        inner = set(tree.parents)
        for node, label in enumerate(tree.labels):
            is_number[node in inner].append(as_number(label) is not None)
    return 2 * sum(is_number[True]) > len(is_number[True]) and 2 * sum(is_number[False]) < len(
        is_number[False]
    )


def _relation_to_classes(values: list[Any], targets: list[Any], by_accident: bool) -> Relation:
    keys, classes = (_mapped(class_key, column) for column in (values, targets))
    present = [
        (key, target) for key, target, value in zip(keys, classes, values, strict=True) if value is not None
    ]
    # Small numbers and truth values are many things' names.
    by_accident |= all(name in ("true", "false") or as_number(name) is not None for name in set(classes))
    if _agree(present, by_accident):
        return "copies"
    numbers = _numbers_in(values)
    if numbers is not None:
        return "decides" if _class_error(_binned(numbers), classes) <= _ERROR_LEFT_BY_A_NUMBER else None
    return "decides" if _class_error(keys, classes) <= _ERROR_LEFT else None


def _relation_to_numbers(values: list[Any], targets: np.ndarray) -> Relation:
    spread = np.median(abs(targets - np.median(targets)))
    gaps = abs(np.array(_mapped(as_number, values), float) - targets)
    gaps = gaps[~np.isnan(gaps)]
    if spread and 2 * len(gaps) > len(targets) and np.median(gaps) <= 0.05 * spread:
        return "copies"
    if not spread or len(np.unique(targets)) <= min(_FEW_VALUES, len(targets) // 2):
        return _relation_to_classes(values, targets.tolist(), by_accident=True)
    numbers = _numbers_in(values)
    if len(targets) < _FEW_VALUES:
        return None
    # The rows are in random order, so neighbours' targets are close only after sorting by what decides them.
    ranks = rankdata(targets)
    order = np.argsort(_mapped(str, values) if numbers is None else numbers, kind="stable")
    left = np.median(abs(np.diff(ranks[order]))) - 1
    limit = _ERROR_LEFT if numbers is None else _ERROR_LEFT_BY_A_NUMBER
    return "decides" if left < limit * np.median(abs(np.diff(ranks))) else None


def _agree(pairs: list[tuple[str, str]], by_accident: bool) -> bool:
    """Whether the two sides are equal clearly more often than by chance."""
    equal, size = sum(left == right for left, right in pairs), len(pairs)
    lefts, rights = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    chance = sum(uses * rights[key] for key, uses in lefts.items()) / max(size, 1) ** 2
    if chance == 1 or not equal:
        return False
    kappa = (equal / size - chance) / (1 - chance)
    significant = equal - size * chance > 3 * (1 + size * chance * (1 - chance)) ** 0.5
    # A few functions are named after their module, but a copy has no other values than the classes.
    are_classes = 2 * sum(uses for key, uses in lefts.items() if key in rights) > size
    return kappa >= _CLEAR_AGREEMENT or (significant and are_classes and not by_accident)


def _class_error(keys: Sequence[Any], classes: Sequence[Any]) -> float:
    """The errors of guessing each class from the other rows with its key, over those of a blind guess."""
    commonest, most = Counter(classes).most_common(1)[0]
    by_key: dict[Any, list[tuple[int, Any]]] = {}
    for (key, name), uses in Counter(zip(keys, classes, strict=True)).most_common():
        by_key.setdefault(key, []).append((uses, name))
    right = 0
    for (uses, name), *others in by_key.values():
        if uses == 1:
            right += name == commonest and not others
        elif uses - 1 > (others[0][0] if others else 0):
            right += uses
    return (len(classes) - right) / (len(classes) - most) if most < len(classes) else 1.0


def _numbers_in(values: list[Any]) -> np.ndarray | None:
    """The values as numbers, with NaN for the missing ones, if they are many different numbers."""
    numbers = np.array(_mapped(as_number, values), float)
    known = numbers[~np.isnan(numbers)]
    return numbers if 2 * len(known) > len(values) and len(np.unique(known)) > _FEW_VALUES else None


def _binned(numbers: np.ndarray) -> list[int]:
    return np.digitize(
        numbers, np.nanquantile(numbers, np.linspace(0, 1, 2 * round(len(numbers) ** 0.5)))
    ).tolist()


def _mapped(function: Any, values: list[Any]) -> list[Any]:
    results = {value: function(value) for value in set(values)}
    return [results[value] for value in values]
