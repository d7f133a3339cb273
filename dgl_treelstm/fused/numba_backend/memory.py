"""The memory that one pass hands to the kernels by address."""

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

    def __init__(self, is_training: bool) -> None:
        self.is_training = is_training
        self.held: list[Tensor] = []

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

    def buffer(self, rows: int, columns: int) -> tuple[Tensor, int]:
        """Like `tensor`, for a matrix that the caller never sees."""
        if not self.is_training or 4 * rows * columns < _MALLOC_BYTES:
            return self.tensor(rows, columns)
        tensor = torch.from_numpy(spares.lend(rows * columns)).view(rows, columns)
        return tensor, self.address(tensor)

    def scratch(self, *counts: int) -> list[int]:
        """The addresses of new buffers with so many floats. Each starts on a cache line."""
        address, addresses = self.buffer(1, sum(counts) + 16 * len(counts))[1], []
        for count in counts:
            address += -address % 64
            addresses.append(address)
            address += 4 * count
        return addresses
