"""Compute each distinct subtree, or each distinct path from a root, once.

A state depends only on the node's input and on the states that flow into it. Nodes that agree in both are
merged, which changes no value and no gradient. Nothing is kept from one batch to the next.
"""

import numpy as np

from ...native.indexing import distinct, empty, filled, group
from ...native.jit import kernel
from ...nn.edge_index import EdgeIndex


def merge_repeats(edges: EdgeIndex, rows: np.ndarray) -> tuple[EdgeIndex, np.ndarray, np.ndarray]:
    """The edges among the distinct nodes, their rows of the input, and each node's number among them."""
    kept, numbers = _distinct_nodes(edges.size, edges.sources, edges.targets, rows)
    if len(kept) == edges.size:
        return edges, rows, numbers
    into_kept = np.flatnonzero(kept[numbers[edges.targets]] == edges.targets)
    sources, targets = numbers[edges.sources[into_kept]], numbers[edges.targets[into_kept]]
    return EdgeIndex(len(kept), sources, targets, edges.positions[into_kept]), rows[kept], numbers


@kernel
def _distinct_nodes(
    size: int, sources: np.ndarray, targets: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first node of each kind, in order, and each node's kind."""
    capacity = 16
    while capacity < 2 * (size + len(sources)):
        capacity *= 2
    pairs = filled(2 * capacity, -2)
    starts, names = group(targets, size)[0], filled(size, -1)
    followed, waiting = filled(size, 0), empty(size)
    for first in range(size):
        # Depth first, so that a node is named after all its sources.
        waiting[0], depth = first, int(names[first] < 0)
        while depth:
            node = waiting[depth - 1]
            if starts[node] + followed[node] < starts[node + 1]:
                source = sources[starts[node] + followed[node]]
                followed[node] += 1
                if names[source] < 0:
                    waiting[depth] = source
                    depth += 1
                continue
            name = _intern(pairs, -1, rows[node])
            for edge in range(starts[node], starts[node + 1]):
                name = _intern(pairs, name, names[sources[edge]])
            names[node] = name
            depth -= 1
    kinds, numbers = distinct(names, capacity)
    kept = empty(len(kinds))
    for node in range(size - 1, -1, -1):
        kept[numbers[node]] = node
    return kept, numbers


@kernel
def _intern(pairs: np.ndarray, left: int, right: int) -> int:
    """The pair's place in an open-addressed table, which names it exactly."""
    mask = len(pairs) // 2 - 1
    place = ((left * 0x2545F4914F6CDD1D + right) * 0x2545F4914F6CDD1D >> 32) & mask
    while pairs[2 * place] != -2 and (pairs[2 * place] != left or pairs[2 * place + 1] != right):
        place = (place + 1) & mask
    pairs[2 * place], pairs[2 * place + 1] = left, right
    return place
