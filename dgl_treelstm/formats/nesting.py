"""What the formats that spell a tree in reading order have in common.

Brackets are matched on arrays, a block of text at a time: a loop over the tokens is half as fast.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from sys import intern

import numpy as np

from ..trees.source import Source
from ..trees.tree import MAX_NODES, Tree, parsed_tree

MAX_LABEL = 1_000_000

SPACE, OPEN, CLOSE, NEWLINE, LABEL = range(5)

# Only ASCII space separates: the Stanford Sentiment Treebank has no-break spaces inside words.
_SEPARATORS = {**dict.fromkeys(b" \t\r\f\v", SPACE), ord("("): OPEN, ord(")"): CLOSE, ord("\n"): NEWLINE}
_KIND_OF_BYTE = bytes(_SEPARATORS.get(byte, LABEL) for byte in range(256))
_BLANK_BRACKETS = bytes.maketrans(b"()", b"  ")
_DEPTH_CHANGE = np.array([0, 1, -1, 0, 0], np.int32)


@dataclass
class Tokens:
    """A run of whole trees, unless the text is at fault."""

    kinds: np.ndarray
    labels: list[str]
    first_line: int

    def line(self, token: int) -> int:
        return self.first_line + int(np.count_nonzero(self.kinds[:token] == NEWLINE))

    def lines(self, tokens: np.ndarray) -> list[int]:
        return (self.first_line + np.searchsorted(np.flatnonzero(self.kinds == NEWLINE), tokens)).tolist()


def depths_after(kinds: np.ndarray) -> np.ndarray:
    """How many brackets are open after each token."""
    return _DEPTH_CHANGE.take(kinds).cumsum(dtype=np.int32)


def previous_kinds(kinds: np.ndarray) -> np.ndarray:
    return np.concatenate(([np.uint8(SPACE)], kinds))[:-1]


def token_runs(blocks: Iterable[str], labels_per_node: int) -> Iterator[Tokens]:
    """The text's brackets, labels and line ends, cut only between trees."""
    held_kinds, held_labels = bytearray(), list[str]()
    line, depth, opened, unfinished = 1, 0, 0, b""
    for text in filter(None, chain(blocks, "\n")):
        data = unfinished + text.encode(errors="surrogatepass")
        byte_kinds = data.translate(_KIND_OF_BYTE)
        end = len(byte_kinds.rstrip(bytes([LABEL])))
        if len(unfinished := data[end:]) > MAX_LABEL:
            line += held_kinds.count(NEWLINE)
            raise ValueError(f"line {line}: a label passes the limit of {MAX_LABEL:,} bytes. Shorten it")
        kinds = np.frombuffer(byte_kinds, np.uint8, end)
        kinds = kinds.compress((kinds != SPACE) & ((kinds != LABEL) | (previous_kinds(kinds) != LABEL)))
        if labels := b" ".join(data[:end].translate(_BLANK_BRACKETS).split()):
            held_labels += map(intern, labels.decode(errors="surrogatepass").split(" "))

        depths = depth + depths_after(kinds)
        depth = depths[-1] if len(depths) else depth
        between_trees = np.flatnonzero((depths <= 0) & (kinds != LABEL))
        if len(between_trees):
            whole, kinds = np.split(kinds, [between_trees[-1] + 1])
            cut = len(held_labels) - np.count_nonzero(kinds == LABEL)
            run = Tokens(np.frombuffer(held_kinds + whole.tobytes(), np.uint8), held_labels[:cut], line)
            if cut or CLOSE in run.kinds:
                yield run
            held_kinds, held_labels, opened, line = (
                bytearray(),
                held_labels[cut:],
                0,
                run.line(len(run.kinds)),
            )
        held_kinds += kinds.tobytes()
        opened += int(np.count_nonzero(kinds == OPEN))
        check_size(line, max(opened - 1, len(held_labels) // labels_per_node, len(held_kinds) // 8))
    if held_kinds:
        yield Tokens(np.frombuffer(held_kinds, np.uint8), held_labels, line)


def check_size(line: int, nodes: int) -> None:
    if nodes > MAX_NODES:
        raise ValueError(
            f"line {line}: the tree passes the limit of {MAX_NODES:,} nodes. Split it, or add the missing ')'"
        )


def split_trees(
    levels: np.ndarray, starts: np.ndarray, labels: list[str], format: str, lines: list[int]
) -> Iterator[Tree]:
    """Trees from their nodes in reading order, given their levels, and each tree's first node and line."""
    if not labels:
        return
    bounds = np.append(starts, len(labels))
    nodes = np.arange(len(labels), dtype=np.int32)
    # A first child's parent is the node before it, which is -1 at the start of a tree.
    parents = nodes - 1 - np.repeat(starts.astype(np.int32), np.diff(bounds))
    is_first = (parents < 0) | (np.diff(levels, prepend=levels[:1]) > 0)
    # Any other child has the parent of the latest first child on its level.
    by_level = np.argsort(levels.astype(np.min_scalar_type(levels.max())), kind="stable")
    parents[by_level] = parents[by_level[np.maximum.accumulate(nodes * is_first[by_level])]]
    for (start, end), line in zip(pairwise(bounds.tolist()), lines, strict=True):
        yield parsed_tree(parents[start:end].tolist(), labels[start:end], {}, Source(format, None, line))


def closing_counts(tree: Tree) -> list[int]:
    """For each node, how many of its ancestors end with it: -1 if it has children itself."""
    counts, ancestors = [], [-1]
    for node, next_parent in enumerate([*tree.parents[1:], -1]):
        ancestors.append(node)
        depth = len(ancestors)
        while ancestors and ancestors[-1] != next_parent:
            ancestors.pop()
        if not ancestors or tree.parents[0] != -1:
            raise ValueError(
                "its nodes are not numbered in reading order, the only numbering that brackets can hold. "
                "Write jsonl instead"
            )
        counts.append(depth - len(ancestors) - 1)
    return counts
