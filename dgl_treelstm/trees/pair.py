"""Two trees with one target."""

from typing import Any

from .source import Source
from .tree import Tree


class Pair(tuple[Tree, Tree]):
    """A tuple of two trees, such as a premise and a hypothesis.

    Args:
        first: the first tree.
        second: the second tree.
        name: what to call the pair in results and messages.
        target: what to learn for the pair: a class or a number.
        source: where the pair was read from.
    """

    name: str | None
    target: Any
    source: Source | None

    def __new__(
        cls,
        first: Tree,
        second: Tree,
        name: str | None = None,
        target: Any = None,
        source: Source | None = None,
    ) -> "Pair":
        if not (isinstance(first, Tree) and isinstance(second, Tree)):
            raise ValueError(
                f"a pair holds two Trees, not {type(first).__name__} and {type(second).__name__}"
            )
        pair = super().__new__(cls, (first, second))
        pair.name, pair.target, pair.source = name, target, source
        return pair

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"Pair({self[0]!r}, {self[1]!r}, name={self.name!r}, target={self.target!r})"
