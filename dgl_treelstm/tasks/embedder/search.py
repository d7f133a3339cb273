"""The named trees that an embedder searches, with their vectors."""

import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...formats.ids import arity, parse_ids, to_sequence
from ...streams import excerpt
from ...trees.tree import Tree
from .characters import in_common_use

_MAX_CAPTION = 100


class Neighbour(NamedTuple):
    name: str
    sequence: str
    distance: float


@dataclass(eq=False, repr=False)
class Index:
    """Row `n` of `vectors` belongs to `names[n]`. Of a repeated name, a look-up finds the first."""

    names: list[str]
    sequences: list[str]  # a character's description, or the first labels of any other tree
    glyphs: bool  # whether the trees are characters, so that a query may be a sequence
    parts: dict[str, str]  # what they were expanded from; if empty, `sequences` are expanded already
    vectors: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Tree], vectors: np.ndarray, parts: Mapping[str, str]) -> "Index":
        """A tree without a name is called by its number, from 1."""
        names = [str(tree.name or number) for number, tree in enumerate(trees, 1)]
        glyphs = bool(parts) or all(arity(tree.labels[tree.root]) or len(tree) == 1 for tree in trees)
        sequences = [
            parts.get(name) or to_sequence(tree) if glyphs else _caption(tree)
            for name, tree in zip(names, trees, strict=True)
        ]
        return cls(names, sequences, glyphs, dict(parts), vectors)

    def __post_init__(self) -> None:
        self.rows = dict(zip(reversed(self.names), reversed(range(len(self.names))), strict=True))
        self.common_rows = np.flatnonzero(in_common_use(self.names))

    def row_of(self, name: str) -> int | None:
        """A compatibility ideograph stands for its unified form."""
        return self.rows.get(name, self.rows.get(unicodedata.normalize("NFC", name)))

    def spell(self, sequence: str, labels: Container[str]) -> Tree:
        """A sequence's tree, expanded as the indexed ones were. `labels` may stand as they are."""
        if not self.glyphs:
            raise ValueError(
                f"no tree is named {excerpt(sequence)}: give a name such as {excerpt(self.names[0])}"
            )
        tokens = parse_ids(sequence).labels
        for token in tokens:
            if not arity(token) and not any(token in known for known in (self.rows, self.parts, labels)):
                raise ValueError(
                    f"the model does not know the character {excerpt(token)}: "
                    "describe it by components that it knows, as in ⿰日月"
                )
        if self.parts:
            return parse_ids(sequence, self.parts)
        # Expanding again would reopen the components that contain themselves.
        return parse_ids("".join(self.sequences[self.rows[t]] if t in self.rows else t for t in tokens))

    def nearest(self, vector: np.ndarray, k: int, rows: np.ndarray) -> list[Neighbour]:
        """The `k` nearest in these rows. Of equal distances the earlier row comes first."""
        if len(rows) > k:
            # All vectors have length 1, so the largest products are the smallest distances.
            products = (self.vectors @ vector)[rows]
            rows = rows[products >= np.partition(products, -k)[-k]]
        distances = np.linalg.norm(self.vectors[rows] - vector, axis=1)
        return [
            Neighbour(self.names[rows[at]], self.sequences[rows[at]], float(distances[at]))
            for at in distances.argsort(kind="stable")[:k]
        ]

    def names_in(self, text: str) -> list[str]:
        """The words of a text. One that names no tree counts as its single characters."""
        return [name for word in text.split() for name in ([word] if word in self.rows else word)]

    def rows_among(self, among: Iterable[str] | None, common_only: bool) -> np.ndarray:
        """The rows to search."""
        if among is None:
            return self.common_rows if common_only else np.arange(len(self.names))
        if not isinstance(among, Iterable):
            raise ValueError(f"among must be a string of characters or a list of names, not {excerpt(among)}")
        names = self.names_in(among) if isinstance(among, str) else map(str, among)
        rows = {self.row_of(name) for name in names} - {None}
        if not rows:
            raise ValueError(
                f"the model knows nothing in the list to search: name some, such as {excerpt(self.names[0])}"
            )
        return np.sort(np.fromiter(rows, np.int64))


def _caption(tree: Tree) -> str:
    text = " ".join(tree.labels[:_MAX_CAPTION])
    return text if len(text) <= _MAX_CAPTION else text[: _MAX_CAPTION - 1] + "…"
