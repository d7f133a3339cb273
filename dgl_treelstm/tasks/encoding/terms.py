"""A tree as a bag of terms, for a linear model: its tokens, and pairs of labels that stand together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...native.indexing import empty, filled, group
from ...native.jit import inlined, kernel
from .examples import Batch

# A term's lowest bit says whether it is a pair of labels. The next ones say which kind.
_TOKEN, _EDGE, _SIBLINGS, _LEAVES, _PLACED_EDGE = 0, 1, 3, 5, 7


class Terms(NamedTuple):
    """Example `e` has the terms from `starts[e]` to the next, with repeats."""

    starts: np.ndarray
    hashes: np.ndarray

    @classmethod
    def of(cls, batch: Batch, paired: bool) -> "Terms":
        starts, hashes = _terms(*batch.forest, batch.rows, *batch.bags[:2], batch.hashes, 1 + paired)
        return cls(starts[:: 1 + paired].copy(), hashes)

    def counts(self, known: np.ndarray) -> sparse.csr_array:
        """How often each example has each of the `known` terms, which are sorted."""
        starts, columns, counts = count_terms(*self, known)
        return sparse.csr_array(
            (counts, columns.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1, len(known))
        )


def is_structural(hashes: np.ndarray) -> np.ndarray:
    return hashes & 1 == 1


def scaled(counts: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply each term's counts by its factor, in place."""
    counts.data = counts.data * factors[counts.indices]
    counts.eliminate_zeros()
    return counts


def tfidf(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    """Turn the counts, in place, into logarithms weighted by `idf`, in rows of length 1."""
    counts.data = 1 + np.log(counts.data)
    table = scaled(counts, idf)
    rows = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
    table.data /= np.sqrt(np.bincount(rows, table.data**2))[rows]
    return table


@inlined
def _term(kind: int, left: int, right: int) -> int:
    mixed = (left * 0x2545F4914F6CDD1D + right) * 0x2545F4914F6CDD1D + kind
    return (mixed * 0x2545F4914F6CDD1D & -2) + kind % 2


@kernel
def _terms(
    parents: np.ndarray, tree_starts: np.ndarray, rows: np.ndarray, bag_starts: np.ndarray,
    tokens: np.ndarray, hashes: np.ndarray, sides: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    size, room = len(parents), 0
    labels, above = empty(size), empty(size)
    for node in range(size):
        first, end = bag_starts[rows[node]], bag_starts[rows[node] + 1]
        labels[node] = hashes[tokens[first]] + 1 if first < end else 0
        above[node] = parents[node] if parents[node] >= 0 else size
        room += end - first + 4
    child_starts, children = group(above, size + 1)
    terms, starts, waiting = (
        empty(room),
        filled(len(tree_starts), 0),
        empty(size),
    )
    found = 0
    for tree in range(len(tree_starts) - 1):
        waiting[0], depth, last_leaf = children[child_starts[size] + tree], 1, 0
        while depth:
            depth -= 1
            node, sibling = waiting[depth], 0
            for item in range(bag_starts[rows[node]], bag_starts[rows[node] + 1]):
                terms[found] = _term(_TOKEN, tree % sides, hashes[tokens[item]])
                found += 1
            first, end = child_starts[node], child_starts[node + 1]
            if first == end:
                if last_leaf and labels[node]:
                    terms[found] = _term(_LEAVES, last_leaf, labels[node])
                    found += 1
                last_leaf = labels[node]
            for place in range(end - first):
                waiting[depth + end - first - 1 - place] = children[first + place]
                label = labels[children[first + place]]
                if labels[node] and label:
                    terms[found] = _term(_EDGE, labels[node], label)
                    terms[found + 1] = _term(_PLACED_EDGE + 2 * place, labels[node], label)
                    found += 2
                if sibling and label:
                    terms[found] = _term(_SIBLINGS, sibling, label)
                    found += 1
                sibling = label
            depth += end - first
        starts[tree + 1] = found
    return starts, terms[:found]


@kernel
def count_terms(starts: np.ndarray, hashes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """The counts of the `known` terms, as the three arrays of a sparse matrix."""
    columns, counts = empty(len(hashes)), filled(len(hashes), 0)
    new_starts, found = filled(len(starts), 0), 0
    # A term's entry so far is found in a small hash table, since one tree must not pay for all known terms.
    mask = 15
    while mask < 2 * min(len(hashes), len(known)):
        mask = 2 * mask + 1
    slots, slot_entries = filled(mask + 1, -1), filled(mask + 1, -1)
    for example in range(len(starts) - 1):
        for item in range(starts[example], starts[example + 1]):
            column, high = 0, len(known)
            while column < high:
                middle = (column + high) // 2
                column, high = (middle + 1, high) if known[middle] < hashes[item] else (column, middle)
            if column == len(known) or known[column] != hashes[item]:
                continue
            slot = column & mask
            while slots[slot] >= 0 and slots[slot] != column:
                slot = (slot + 1) & mask
            if slot_entries[slot] < new_starts[example]:
                slots[slot], slot_entries[slot], columns[found] = column, found, column
                found += 1
            counts[slot_entries[slot]] += 1
        new_starts[example + 1] = found
    return new_starts, columns[:found], counts[:found]
