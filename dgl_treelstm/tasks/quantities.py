"""Numbers as targets: their scaling, their loss and their figures."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..streams import excerpt
from .encoding.scaling import Scaling

# How far, in standard deviations, a heavy-tailed prediction may pass the training targets.
_LARGEST_EXCESS = 2.0


@dataclass(kw_only=True, eq=False, repr=False)
class NumberTargets:
    """What the tasks that predict numbers share."""

    _numeric: ClassVar[bool] = True
    _score_metric: ClassVar[str] = "r2"

    metric: Literal["loss", "r2", "mean_squared_error", "mean_absolute_error"] = "loss"
    """What decides when to stop. The loss is the error on scaled targets, where no outlier outweighs
    the rest."""

    def _checked_value(self, value: Any) -> Any:
        try:
            numbers = np.asarray(value, np.float64)
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if numbers.ndim > 1 or not numbers.size or not np.isfinite(numbers).all():
            raise ValueError(f"a target must be a finite number or a list of them, not {excerpt(value)}")
        return numbers.tolist()

    def _learn_targets(self, values: list[Any], from_labels: bool) -> None:
        values = [value for value in values if value is not None]
        numbers = _stacked(values, np.shape(values[0]))
        self.scaling_ = scaling = Scaling.learn(numbers)
        lowest, highest = numbers.min(0), numbers.max(0)
        # Undoing a logarithm would blow a stray output up, and no target's sign may be invented.
        excess = np.where(scaling.knee > 0, _LARGEST_EXCESS, np.inf)
        with np.errstate(invalid="ignore"):
            low, high = (
                scaling.invert(scaling.apply(end) + step)
                for end, step in ((lowest, -excess), (highest, excess))
            )
        self.bounds_ = np.array(
            [np.where(lowest >= 0, lowest / 2, low), np.where(highest <= 0, highest / 2, high)]
        )

    def _encode_values(self, values: list[Any]) -> np.ndarray:
        return self.scaling_.apply(self._stacked(values)).astype(np.float32)

    def _stacked(self, values: list[Any]) -> np.ndarray:
        return _stacked([np.nan if value is None else value for value in values], self.scaling_.mean.shape)

    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        shaped = outputs.reshape(len(outputs), *self.scaling_.mean.shape).astype(np.float64)
        with np.errstate(over="ignore"):
            return self.scaling_.invert(shaped).clip(*self.bounds_)

    def _describe_targets(self) -> str:
        return "numbers, on a logarithmic scale" if self.scaling_.knee.any() else "numbers"

    def _saved_targets(self) -> dict[str, Any]:
        return {"scaling": asdict(self.scaling_), "bounds": self.bounds_}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        self.scaling_, self.bounds_ = Scaling(**saved["scaling"]), np.array(saved["bounds"])

    def _sum_errors(self, predicted: np.ndarray, values: list[Any], weights: np.ndarray | None) -> Counter:
        true = self._stacked(values)
        # Counted from the middle, so that a large offset costs no precision.
        middle = self.scaling_.invert(np.zeros(self.scaling_.mean.shape))
        errors, centred = ((part).reshape(len(true), -1) for part in (predicted - true, true - middle))
        known = ~np.isnan(centred[:, 0])
        errors, centred = errors[known], centred[known]
        weights = np.ones(len(errors)) if weights is None else weights[known].astype(float)
        terms = {"absolute": abs(errors), "squared": errors**2, "targets": centred, "squares": centred**2}
        return Counter({name: weights @ term for name, term in terms.items()} | {"weight": weights.sum()})

    def _metrics(self, tally: Any) -> dict[str, float]:
        if not tally["weight"]:
            raise ValueError("nothing has a target to compare with: give trees with their right answers")
        variation = tally["squares"] - tally["targets"] ** 2 / tally["weight"]
        varies = variation > 1e-12 * tally["squares"]
        # As in scikit-learn, R² for constant targets is 1 without an error, and else 0.
        r2 = np.where(varies, 1 - tally["squared"] / np.where(varies, variation, 1), tally["squared"] == 0)
        return {
            "r2": float(r2.mean()),
            "mean_squared_error": float(tally["squared"].mean() / tally["weight"]),
            "mean_absolute_error": float(tally["absolute"].mean() / tally["weight"]),
        }


def number_losses(scores: Tensor, targets: Tensor) -> Tensor:
    """Squared error near the target and absolute error far from it, so that outliers do not steer."""
    targets = targets.to(scores.dtype).view_as(scores)
    known = targets.isfinite()
    losses = functional.smooth_l1_loss(scores, targets.nan_to_num(), reduction="none", beta=0.3)
    return (losses * known).mean(1)


def _stacked(values: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    if shape == (1,) or not shape:  # A column vector and a plain one are the same targets.
        values = [value[0] if isinstance(value, list) and len(value) == 1 else value for value in values]
    for number, value in enumerate(values, 1):
        if (found := (len(value),) if isinstance(value, list) else ()) != (() if shape == (1,) else shape):
            raise ValueError(f"tree {number} has a target of shape {found}, where {shape} is expected")
    return np.array(values, np.float64).reshape(len(values), *shape)
