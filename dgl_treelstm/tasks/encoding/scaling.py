"""Bring numbers to a size that a network can learn from, whatever their unit and their tails."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_SAMPLED_ROWS = 20_000
# A normal distribution's kurtosis is 3, and an exponential one's 9.
_HEAVY_KURTOSIS = 6.0


@dataclass
class Scaling:
    """Standardises columns. A heavy-tailed one first goes through asinh(x / knee), which is a logarithm
    above the knee and takes zeros and negative numbers too. The others have a knee of 0.
    """

    knee: Any
    mean: Any
    scale: Any

    def __post_init__(self) -> None:
        self.knee, self.mean, self.scale = (
            np.asarray(part, float) for part in (self.knee, self.mean, self.scale)
        )

    @classmethod
    def learn(cls, values: np.ndarray) -> "Scaling":
        """The scaling of these values, or of each of their columns."""
        sample = values[:: -(-len(values) // _SAMPLED_ROWS)].astype(float)
        knee = np.apply_along_axis(_knee, 0, sample)
        compressed = cls(knee, 0, 1).apply(sample)
        spread = compressed.std(0)
        return cls(knee, compressed.mean(0), np.where(spread > 1e-12 * abs(compressed).max(0), spread, 1))

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.knee.any():
            values = np.where(
                self.knee > 0, np.arcsinh(values / np.where(self.knee > 0, self.knee, 1)), values
            )
        return (values - self.mean) / self.scale

    def invert(self, scaled: np.ndarray) -> np.ndarray:
        values = scaled * self.scale + self.mean
        return np.where(self.knee > 0, self.knee * np.sinh(values * (self.knee > 0)), values)


def _knee(column: np.ndarray) -> float:
    sizes = np.sort(abs(column[column != 0]))
    if not len(sizes) or column.min() == column.max():
        return 0.0
    small, middle, large = sizes[len(sizes) // 100], sizes[len(sizes) // 2], sizes[-1 - len(sizes) // 100]
    # Values near zero span many magnitudes too, but only where the sign changes or they start at zero.
    knee = small if column.min() > 0 else sizes[len(sizes) // 10]
    spans_magnitudes = large > 10 * middle or (column.min() > 0 and sizes[len(sizes) // 10] * 50 < large)
    has_outliers = _kurtosis(column) > max(_HEAVY_KURTOSIS, 2 * _kurtosis(np.arcsinh(column / knee)))
    return float(knee) if spans_magnitudes or has_outliers else 0.0


def _kurtosis(column: np.ndarray) -> float:
    deviations = column - column.mean()
    squares = np.square(deviations / (abs(deviations).max() or 1))
    return float(np.square(squares).mean() / (squares.mean() ** 2 or 1))
