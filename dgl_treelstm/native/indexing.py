"""Linear-time grouping of small whole numbers.

Kernels allocate through these, since numba compiles numpy's functions anew for each way of calling it.
"""

import numpy as np

from .jit import kernel


@kernel
def empty(count: int) -> np.ndarray:
    return np.empty(count, np.int64)


@kernel
def filled(count: int, value: int) -> np.ndarray:
    values = empty(count)
    for item in range(count):
        values[item] = value
    return values


@kernel
def numbered(count: int) -> np.ndarray:
    values = empty(count)
    for item in range(count):
        values[item] = item
    return values


@kernel
def take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`values[indices]`, which numba compiles and runs more slowly."""
    taken = empty(len(indices))
    for item in range(len(indices)):
        taken[item] = values[indices[item]]
    return taken


@kernel
def bound(keys: np.ndarray) -> int:
    """The lowest number, from 0 up, that is above all the keys."""
    highest = -1
    for item in range(len(keys)):
        highest = max(highest, keys[item])
    return highest + 1


@kernel
def group_values(keys: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort `values` stably by keys below `count`. First comes where each key starts, and the last ends."""
    starts, grouped = filled(count + 1, 0), empty(len(keys))
    for item in range(len(keys)):
        starts[keys[item]] += 1
    end = 0
    for key in range(count + 1):
        end += starts[key]
        starts[key] = end
    for item in range(len(keys) - 1, -1, -1):
        place = starts[keys[item]] - 1
        starts[keys[item]], grouped[place] = place, values[item]
    return starts, grouped


@kernel
def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort keys below `count` stably. Returns where each key starts (and the last ends), and the order."""
    return group_values(keys, numbered(len(keys)), count)


@kernel
def distinct(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys below `count` as they first appear, and each item's number among them."""
    numbers, values, inverse = filled(count, 0), empty(len(keys)), empty(len(keys))
    found = 0
    for item in range(len(keys)):
        key = keys[item]
        if numbers[key] == 0:
            values[found] = key
            found += 1
            numbers[key] = found
        inverse[item] = numbers[key] - 1
    return values[:found], inverse


@kernel
def ranks_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each item's distance from the start of its run of equal keys."""
    ranks = filled(len(keys), 0)
    for item in range(1, len(keys)):
        if keys[item] == keys[item - 1]:
            ranks[item] = ranks[item - 1] + 1
    return ranks
