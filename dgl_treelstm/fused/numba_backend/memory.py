"""The memory that one pass hands to the kernels by address."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import spares

_MALLOC_BYTES = 31 * 2**20
# glibc gives freed memory back to the system until it has seen a larger block freed, up to 32 MiB. New pages
# for every call would cost as much as the arithmetic, so show it one. No page of it is touched.
np.empty(_MALLOC_BYTES, np.uint8)


class Memory:
    """Keeps alive all that it has given an address for."""

    def __init__(self) -> None:
        self.held: list[Any] = []

    def address(self, tensor: Tensor | None) -> int:
        """Where the tensor's numbers lie in order, or 0 for None."""
        if tensor is None:
            return 0
        tensor = tensor.contiguous().resolve_neg()
        self.held.append(tensor)
        try:
            address = tensor.data_ptr()
        except RuntimeError:
            address = 0
        if address == 0 and tensor.numel():
            raise ValueError(
                'the fused engine takes only ordinary tensors, and no batched gradients: use engine="plain"'
            )
        return address

    def tensor(self, rows: int, columns: int) -> tuple[Tensor, int]:
        """A new float32 matrix, and its address."""
        # numpy asks for huge pages, so a large fresh buffer costs a tenth of torch's page faults.
        tensor = torch.from_numpy(np.empty((rows, columns), np.float32))
        self.held.append(tensor)
        return tensor, tensor.data_ptr()

    def saved(self, count: int) -> tuple[Tensor, int]:
        """A buffer for the backward pass to read, and its address."""
        if 4 * count < _MALLOC_BYTES:
            return self.tensor(1, count)
        tensor = torch.from_numpy(spares.lend(count))
        return tensor, self.address(tensor)

    def scratch(self, lanes: int, *counts: int) -> list[list[int]]:
        """For each lane, the addresses of new buffers with so many floats. Each starts on a cache line."""
        address, rooms = self.tensor(lanes, sum(counts) + 16 * len(counts))[1], []
        for _ in range(lanes):
            room = []
            for count in counts:
                room.append(address := address + -address % 64)
                address += 4 * count
            rooms.append(room)
        return rooms
