"""Linear-time grouping of small whole numbers."""

import numpy as np

from .jit import kernel


@kernel
def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort keys below `count` stably. Returns where each key starts (and the last ends), and the order."""
    starts = np.zeros(count + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(count):
        starts[key + 2] += starts[key + 1]
    order = np.empty(len(keys), np.int64)
    for item, key in enumerate(keys):
        order[starts[key + 1]] = item
        starts[key + 1] += 1
    return starts[:-1], order


@kernel
def distinct(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys below `count` as they first appear, and each item's number among them."""
    numbers = np.zeros(count, np.int64)
    values, inverse = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    found = 0
    for item, key in enumerate(keys):
        if numbers[key] == 0:
            values[found] = key
            found += 1
            numbers[key] = found
        inverse[item] = numbers[key] - 1
    return values[:found], inverse


@kernel
def ranks_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each item's distance from the start of its run of equal keys."""
    ranks = np.zeros(len(keys), np.int64)
    for item in range(1, len(keys)):
        if keys[item] == keys[item - 1]:
            ranks[item] = ranks[item - 1] + 1
    return ranks
