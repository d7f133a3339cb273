"""The weighted tokens that stand for a label, or for a field's value. A node's input is their sum."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .scaling import Scaling

Tokens = list[tuple[str, float]]

# Between a field's name and its value. A label's tokens have no such prefix.
SEPARATOR = "\x1f"
# Longer text is known by its subwords alone.
_LONGEST_VALUE = 60
_KNOTS = 8
# In standard deviations. A value far outside the training range must not drown the node's other inputs.
LARGEST_INPUT = 8.0

_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese and Japanese: a character each
_SUBWORD = re.compile(
    rf"[{_UNSPACED}]|[A-Z]+(?![^\W\d_A-Z{_UNSPACED}])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+|\d+|[<>=!?%$@&|*+]+"
)


def subwords(text: str) -> list[str]:
    """The words, numbers and operators in a text or an identifier, in lower case.

    >>> subwords("parseHTTPHeader2(max_size >= 10)")
    ['parse', 'http', 'header', '2', 'max', 'size', '>=', '10']
    """
    return [piece.lower() for piece in _SUBWORD.findall(text)]


@lru_cache(2**14)
def text_tokens(text: str, prefix: str = "") -> Tokens:
    """The text as a whole, and its subwords, which together weigh as much."""
    pieces = subwords(text)
    whole = [(prefix + text, 1.0)] if len(text) <= _LONGEST_VALUE or not pieces else []
    if whole and pieces == [text]:
        return whole
    return whole + [(prefix + piece, len(pieces) ** -0.5) for piece in pieces]


def as_number(value: Any) -> float | None:
    """A field's value as a number, also where a file gave it as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(value, bool) else None


@dataclass
class NumberField:
    """A number becomes one token weighted by its scaled value, and a mix of the two knots around it.

    The first gives the trend, and the knots let the network bend it.
    """

    knee: float
    mean: float
    scale: float
    knots: list[float]

    @classmethod
    def learn(cls, numbers: np.ndarray) -> "NumberField":
        scaling = Scaling.learn(numbers)
        knots = np.unique(np.quantile(scaling.apply(numbers), np.linspace(0, 1, _KNOTS)))
        return cls(float(scaling.knee), float(scaling.mean), float(scaling.scale), knots.tolist())

    def tokens(self, number: float, prefix: str) -> Tokens:
        value = ((math.asinh(number / self.knee) if self.knee else number) - self.mean) / self.scale
        trend = prefix + "#", min(max(value, -LARGEST_INPUT), LARGEST_INPUT)
        above = bisect_right(self.knots, value)
        if above in (0, len(self.knots)):
            return [trend, (f"{prefix}#{max(above - 1, 0)}", 1.0)]
        share = (value - self.knots[above - 1]) / (self.knots[above] - self.knots[above - 1])
        return [trend, (f"{prefix}#{above - 1}", 1 - share), (f"{prefix}#{above}", share)][
            : 3 if share else 2
        ]
