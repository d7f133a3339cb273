"""Checks on the keywords that users pass."""

from numbers import Integral
from typing import Any


def check_positive(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {size!r}")


def check_choice(name: str, value: Any, choices: Any) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
