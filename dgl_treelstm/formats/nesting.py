"""What the two formats made of nested brackets, Penn's and INEX's, have in common."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..tree import MAX_NODES, Tree

MAX_LABEL = 1_000_000
PIECE = 16_384

# Only ASCII space separates: the Stanford Sentiment Treebank has no-break spaces inside words.
_SPACED = {"(": " ( ", ")": " ) ", "\n": " \n ", "\t": " ", "\r": " ", "\f": " ", "\v": " "}


def token_blocks(pieces: Iterable[str]) -> Iterator[Iterable[str]]:
    """Brackets, labels and line ends, a bounded block at a time."""
    pieces = iter(pieces)
    line, unfinished = 1, ""
    while text := "".join(islice(pieces, 32)):
        for character, spaced in _SPACED.items():
            text = text.replace(character, spaced)
        tokens = (unfinished + text).split(" ")
        if len(tokens[0]) > MAX_LABEL:  # Only a label that spans blocks can be this long.
            raise ValueError(f"line {line}: a label passes the limit of {MAX_LABEL:,} characters. Shorten it")
        unfinished = tokens.pop()
        yield filter(None, tokens)
        line += text.count("\n")
    yield filter(None, [unfinished, "\n"])


def check_size(line: int, parents: list[int]) -> None:
    if len(parents) > MAX_NODES:
        raise ValueError(
            f"line {line}: the tree passes the limit of {MAX_NODES:,} nodes. Split it, or add the missing ')'"
        )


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
