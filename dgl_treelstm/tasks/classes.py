"""The user's own class names, and their numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .encoding.examples import UNLABELLED

UNSEEN = -2  # a class that training never saw: it adds no loss, and always counts as wrong


def checked_class(value: Any) -> str | int | float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, str | int) and not (isinstance(value, float) and value.is_integer()):
        raise ValueError(f"a class must be a string or a whole number, not {value!r}. For numbers, regress")
    return value


def class_array(values: Iterable[Any]) -> np.ndarray:
    """The distinct classes, sorted, in an array that keeps their types."""
    classes = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    return np.array(classes, object if len(set(map(type, classes))) > 1 else None)


def class_numbers(values: Iterable[Any], classes: np.ndarray) -> np.ndarray:
    """Each value's index in `classes`. A class is the same whether a file gives it as 3 or as "3"."""
    names = list(enumerate(classes.tolist()))
    numbers = {str(name): at for at, name in names} | {name: at for at, name in names} | {None: UNLABELLED}
    found = (numbers[value] if value in numbers else numbers.get(str(value), UNSEEN) for value in values)
    return np.fromiter(found, np.int64)
