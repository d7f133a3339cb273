"""What every section is given."""

from dataclasses import dataclass
from typing import TypeVar

import torch

from .measuring import Budget
from .workloads import Workloads

Size = TypeVar("Size")


@dataclass(frozen=True)
class Settings:
    workloads: Workloads
    device: torch.device

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.workloads.quick else full

    def budget(self, seconds: float, rounds: int = 3) -> Budget:
        return self.size(Budget(seconds, rounds), quick=Budget(0, 1))
