"""Cut a batch into groups of whole trees, and deal those out to lanes that run side by side."""

from bisect import bisect
from itertools import pairwise

import numba
from torch import Tensor
from torch.utils.data import get_worker_info

from ...native.threads import part_count

# Larger groups fall out of the cache, and smaller ones read the weights too often.
_GROUP_STEPS = 400
# Lanes must be nearly even, or else gain more than sharing out a group's phases is likely to.
_IMBALANCE, _SHARING_GAIN = 1.3, 3


def group_count(steps: int, blocks: Tensor) -> int:
    if 2 * steps < _GROUP_STEPS:
        return 1
    # Every lane needs a gradient of its own, so large weights call for large groups.
    group_steps = max(_GROUP_STEPS, blocks.shape[0] * blocks.shape[1] // 6)
    # A DataLoader's worker has one thread, but plans for a process that has all.
    threads = numba.config.NUMBA_NUM_THREADS if get_worker_info() else part_count()
    lanes = max(1, min(threads, 4 * steps // group_steps))
    return lanes * max(1, round(steps / (lanes * group_steps)))


def divide(node_starts: list[int]) -> tuple[list[int], int]:
    """Where each lane's groups start and the last ends, and into how many parts to cut a large phase."""
    groups, parts, nodes = len(node_starts) - 1, part_count(), node_starts[-1]
    if (lanes := min(groups, parts)) > 1:
        middles = [(first + end) / 2 for first, end in pairwise(node_starts)]
        starts = sorted({bisect(middles, nodes * lane / lanes) for lane in range(lanes + 1)})
        gain = nodes / max(node_starts[end] - node_starts[first] for first, end in pairwise(starts))
        if gain >= min(parts / _IMBALANCE, _SHARING_GAIN):
            return starts, 1
    return [0, groups], parts
