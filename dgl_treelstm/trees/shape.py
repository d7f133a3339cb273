"""A tree's shape, as each node's parent."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter, lt

MAX_NODES = 10_000_000


def children_of(parents: Sequence[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    return children


def preorder_of(parents: Sequence[int]) -> list[int]:
    children = children_of(parents)
    order, waiting = [], [parents.index(-1)]
    while waiting:
        node = waiting.pop()
        order.append(node)
        waiting.extend(reversed(children[node]))
    return order


def check_parents(parents: list[int]) -> None:
    size = len(parents)
    if size > MAX_NODES:
        raise ValueError(f"a tree has {size:,} nodes and the limit is {MAX_NODES:,}: split it")
    if (roots := parents.count(-1)) != 1:
        advice = ". For heads that count from 1, with 0 for the root, use Tree.from_heads(heads, words)"
        from_one = not roots and 0 in parents
        raise ValueError(
            f"a tree needs exactly one root (parent -1), and this has {roots}{advice * from_one}"
        )
    if min(parents) == -1 and all(map(lt, parents, range(size))):
        return  # Parents come first, as the readers number them, so there is no cycle.
    for node, parent in enumerate(parents):
        if not -1 <= parent < size:
            raise ValueError(f"node {node} has parent {parent}, but the nodes run from 0 to {size - 1}")
    if (stranded := _stranded(parents)) is not None:
        raise ValueError(f"node {stranded} never reaches the root: its parents form a cycle")


def join_heads(parents: list[int]) -> list[int]:
    """Make one tree of a sentence's heads, each less 1, or say in a linguist's terms what is wrong.

    Of several roots, the one with the most dependents takes the others under it.
    """
    size = len(parents)
    if not 0 < size <= MAX_NODES:
        raise ValueError(f"the sentence has {size:,} words, not 1 to the limit of {MAX_NODES:,} words")
    if min(parents) < -1 or max(parents) >= size:
        word, head = next((n, parent + 1) for n, parent in enumerate(parents, 1) if not -1 <= parent < size)
        raise ValueError(f"word {word} has head {head}. Give it a head from 1 to {size}, or 0 for the root")
    if (node := _stranded(parents)) is not None:
        raise ValueError(f"the heads form a cycle. Make word {node + 1} lead to a root, which has the head 0")
    if parents.count(-1) == 1:
        return parents
    dependents = Counter(parents)
    root = max((node for node, parent in enumerate(parents) if parent < 0), key=dependents.__getitem__)
    return [root if parent < 0 and node != root else parent for node, parent in enumerate(parents)]


def parents_among(parents: Sequence[int], kept: set[int]) -> dict[int, int]:
    """Each kept node's nearest kept ancestor. Of those that have none, the highest takes the others."""
    nearest, depths, order = {-1: -1}, {-1: 0}, preorder_of(parents)
    for node in order:
        parent = parents[node]
        nearest[node], depths[node] = parent if parent in kept else nearest[parent], depths[parent] + 1
    root = min(kept, key=lambda node: (depths[node], node))
    return {node: root if nearest[node] < 0 and node != root else nearest[node] for node in kept}


def _stranded(parents: list[int]) -> int | None:
    """The first node that never reaches a root. Each round doubles how far up every node has looked."""
    ancestors: Sequence[int] = (*parents, -1)
    for _ in range(len(parents).bit_length()):
        ancestors = itemgetter(*ancestors)(ancestors)
        if ancestors.count(-1) > len(parents):
            return None
    return next(node for node, ancestor in enumerate(ancestors) if ancestor >= 0)
