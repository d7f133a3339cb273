"""What every section is given."""

import math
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

    def budget(self, seconds: float, allowance: float = math.inf) -> Budget:
        return self.size(Budget(seconds, 3, allowance), quick=Budget(0, 1))
