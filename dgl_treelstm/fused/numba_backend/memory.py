"""The memory that one pass hands to the kernels by address."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LINE, _HUGE_PAGE = 16, 2**19  # in floats


class Memory:
    """Keeps alive all that it has given an address for."""

    def __init__(self) -> None:
        self.held: list[Any] = []

    def address(self, tensor: Tensor | None) -> int:
        """Where the tensor's numbers lie in order, or 0 for None."""
        if tensor is None:
            return 0
        tensor = tensor.contiguous()
        self.held.append(tensor)
        if (address := tensor.data_ptr()) == 0 and tensor.numel():
            raise ValueError(
                "the fused engine needs tensors whose numbers are in memory, unlike this "
                f"{type(tensor).__name__}"
            )
        return address

    def tensor(self, rows: int, columns: int) -> tuple[Tensor, int]:
        """A new float32 matrix, and its address."""
        # numpy asks for huge pages, so a large fresh buffer costs a tenth of torch's page faults.
        tensor = torch.from_numpy(np.empty((rows, columns), np.float32))
        self.held.append(tensor)
        return tensor, tensor.data_ptr()

    def scratch(self, *counts: int) -> list[int]:
        """The addresses of new buffers with so many floats, each at the start of a cache line."""
        starts = [0, *accumulate([count + -count % _LINE for count in counts])]
        address = self._aligned(starts.pop())[1]
        return [address + 4 * start for start in starts]

    def vector(self, count: int) -> tuple[Tensor, int]:
        """A new buffer for the backward pass, and its address."""
        room, address = self._aligned(count)
        skipped = (address - room.data_ptr()) // 4
        return torch.from_numpy(room.numpy()[0, skipped : skipped + count]), address

    def _aligned(self, count: int) -> tuple[Tensor, int]:
        """Room for `count` floats, and where they start: on a cache line, or if many, on a huge page."""
        unit = _HUGE_PAGE if count >= _HUGE_PAGE else _LINE
        tensor, address = self.tensor(1, count + -count % unit + unit)
        return tensor, address + -address % (4 * unit)
