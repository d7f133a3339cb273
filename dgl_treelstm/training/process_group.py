"""The processes that train one model together. Without a process group, the group is this process."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .optimizer import rows_and_values


class ProcessGroup:
    """Joins the default group of `torch.distributed`, if the caller has set one up."""

    def __init__(self) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)

    def share(self, trees: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """This process's part of `trees`, balanced by nodes: each tree goes to the lightest part."""
        if self.size == 1:
            return trees
        loads, mine = [0] * self.size, []
        for tree in trees[np.argsort(-sizes[trees], kind="stable")].tolist():
            rank = loads.index(min(loads))
            loads[rank] += int(sizes[tree])
            if rank == self.rank:
                mine.append(tree)
        return np.array(mine, np.int64)

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        """Let every exchange end. Gloo can hang if its group is destroyed while one is being freed."""
        if self.size > 1:
            dist.barrier()

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Sum the gradients over the group. Only rows that some process touched travel, and stay sparse."""
        if self.size == 1:
            return
        device, lengths = parameters[0].device, [len(parameter) for parameter in parameters]
        touched = torch.zeros(sum(lengths), dtype=torch.uint8, device=device)
        masks, own = touched.split(lengths), {}
        for number, parameter in enumerate(parameters):
            if parameter.grad is not None:
                own[number] = rows_and_values(parameter.grad, len(parameter))
                masks[number][own[number][0]] = 1
        dist.all_reduce(touched, dist.ReduceOp.MAX)
        rows = [mask.nonzero()[:, 0] for mask in masks]
        shapes = [
            torch.Size((len(kept), *parameter.shape[1:]))
            for kept, parameter in zip(rows, parameters, strict=True)
        ]
        total = parameters[0].new_zeros(sum(shape.numel() for shape in shapes))
        parts = total.split([shape.numel() for shape in shapes])
        sums = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        for number, (own_rows, values) in own.items():
            sums[number].index_copy_(0, torch.searchsorted(rows[number], own_rows), values)
        dist.all_reduce(total)
        for parameter, kept, values in zip(parameters, rows, sums, strict=True):
            if len(kept) < len(parameter):
                with torch.sparse.check_sparse_tensor_invariants(False):
                    values = torch.sparse_coo_tensor(kept[None], values, parameter.shape)
            parameter.grad = values
