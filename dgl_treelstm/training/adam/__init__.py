"""Adam's update of some rows of a parameter: in numba for float32 on the CPU, and otherwise in torch."""

from typing import Any, NamedTuple

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
# The average leans on the last 1 / AVERAGE_POWER or so of the steps, however many there have been.
AVERAGE_POWER = 5.0


class State(NamedTuple):
    """One parameter's tensors. A vector or a scalar counts as one row."""

    weight: Any
    mean: Any
    square: Any
    average: Any
    step: Any  # each row's count of updates, in int64
