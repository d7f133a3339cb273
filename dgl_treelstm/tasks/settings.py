"""The keywords that every task takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch

from ..checks import check_choice, check_positive
from ..networks import ENCODERS


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """docs/tasks.md describes each. A task overrides the defaults that suit it badly."""

    encoder: str = "cross"
    hidden_size: int = 100
    embedding_size: int = 64
    max_children: int | None = None
    forget: str = "full"
    vectors: str | os.PathLike[str] | Mapping[str, Any] | None = None
    tune_vectors: bool = False
    spelling: bool = False
    inputs: str = "auto"
    dropout: float = 0.1
    epochs: int = 40
    patience: int = 5
    batch_size: int | None = None
    max_nodes: int = 20_000
    learning_rate: float = 5e-3
    weight_decay: float = 0.0
    validation_fraction: float = 0.1
    random_state: Any = 0
    device: Any = "cpu"
    checkpoint: str | os.PathLike[str] | None = None
    verbose: bool = False

    def _check_settings(self) -> None:
        check_choice("encoder", self.encoder, ENCODERS)
        check_choice("forget", self.forget, ("full", "diagonal"))
        check_choice("inputs", self.inputs, ("auto", "all", "leaves", "features"))
        sizes = "hidden_size", "embedding_size", "epochs", "patience", "max_nodes"
        check_positive(**{name: getattr(self, name) for name in sizes})
        for name in "batch_size", "max_children":
            if getattr(self, name) is not None:
                check_positive(**{name: getattr(self, name)})
        unbounded = float("inf")
        limits = {
            "dropout": 1,
            "validation_fraction": 1,
            "learning_rate": unbounded,
            "weight_decay": unbounded,
        }
        for name, limit in limits.items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < limit:
                raise ValueError(f"{name} must be at least 0 and below {limit}, not {value!r}")
        if isinstance(self.random_state, Integral):
            if not 0 <= int(self.random_state) < 2**63:
                raise ValueError(f"random_state must be from 0 to 2**63 - 1, not {self.random_state}")
        elif self.checkpoint is not None:
            raise ValueError("a run can resume only with the same seed: give random_state a number")


def available_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}. Try cpu") from None
