"""Trees that spell characters: which are in common use, and which character each subtree spells."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ...formats.ids import arity
from ...trees.tree import Tree

CHARACTER_FIELD = "character"
# A table is general, and not someone's own choice, if it has this many characters and most common ones.
_GENERAL_TABLE = 15_000
# A rare character has an input of its own if this many others are built from it.
_LEAST_USES = 5
# Far beyond any character. Cutting there keeps the cost of a huge tree linear.
_LONGEST_SEQUENCE = 500


def are_characters(trees: Sequence[Tree]) -> bool:
    """Whether the trees are ideographic description sequences."""
    operators = [arity(tree.labels[tree.root]) for tree in trees if len(tree) > 1]
    return all(operators) and bool(operators)


@cache
def common_characters() -> frozenset[str]:
    """Those of GB 2312, of JIS X 0208 and of Big5's first level: China's, Japan's and Taiwan's."""
    block = "".join(map(chr, range(0x4E00, 0xA000)))
    return frozenset(
        character
        for character in block
        if character.encode("gb2312", "ignore")
        or character.encode("shift_jis", "ignore")
        or b"\xa4\x40" <= character.encode("big5", "ignore") <= b"\xc6\x7e"
    )


def in_common_use(names: Sequence[str | None]) -> np.ndarray:
    """A mask of the common characters in a general table. Any other table is in use as a whole."""
    if len(names) >= _GENERAL_TABLE:
        common = common_characters()
        if 2 * (mask := np.array([name in common for name in names])).sum() > len(common):
            return mask
    return np.ones(len(names), bool)


@dataclass(eq=False)
class Spellings:
    """The characters that have an input of their own, since a sequence does not say all about a shape."""

    sequences: dict[str, str]  # expanded

    @classmethod
    def learn(cls, trees: Sequence[Tree]) -> "Spellings":
        """Common characters, frequent components, and those that share their sequence with another."""
        named = [tree for tree in trees if tree.name]
        uses, wholes = Counter[str](), []
        for tree in named:
            spelled = _subsequences(tree)
            uses.update(set(spelled))
            wholes.append(spelled[tree.root])
        twins, common = Counter(wholes), in_common_use([tree.name for tree in named])
        return cls(
            {
                str(named[at].name): wholes[at]
                for at in np.argsort(~common, kind="stable")
                if common[at] or twins[wholes[at]] > 1 or uses[wholes[at]] > _LEAST_USES
            }
        )

    @cached_property
    def characters(self) -> dict[str, str]:
        """The first character with each sequence. A character also spells itself."""
        firsts = {sequence: name for name, sequence in reversed(self.sequences.items())}
        return {name: name for name in self.sequences} | firsts

    def annotated(self, tree: Tree) -> Tree:
        """A copy with a field for the character that each node spells. The tree's name decides a tie."""
        spelled = _subsequences(tree)
        column = list(map(self.characters.get, spelled))
        if self.sequences.get(str(tree.name)) == spelled[tree.root]:
            column[tree.root] = str(tree.name)
        tree = copy.copy(tree)
        tree.fields = tree.fields | {CHARACTER_FIELD: column}
        return tree


def _subsequences(tree: Tree) -> list[str]:
    """The sequence of each node's subtree."""
    spelled, tails = list(tree.labels), [""] * (len(tree) + 1)
    for node in reversed(tree.preorder()):
        spelled[node] += tails[node]
        tails[tree.parents[node]] = (spelled[node] + tails[tree.parents[node]])[:_LONGEST_SEQUENCE]
    return spelled
