"""Where a tree was read from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Source:
    """A tree's origin, for messages, for deciding what its targets mean, and for writing it back whole.

    Attributes:
        format: the format's name.
        file: the file's path, or what an open file calls itself.
        line: where the tree starts, in formats that hold several trees in a file.
        column: the conllu column that `node_targets` came from.
        missing_target: why the tree lacks a target that was probably meant to be there.
        missing_node_targets: the same for node targets.
        original: what the format's writer needs to give the input back.
        nodes: for a tree that was cut down, each node's number in the tree as it was read.
    """

    format: str
    file: str | None = None
    line: int | None = None
    column: str | None = None
    missing_target: str | None = None
    original: Any = field(default=None, repr=False)
    nodes: list[int] | None = field(default=None, repr=False)
    missing_node_targets: str | None = None

    def __str__(self) -> str:
        place = self.file or f"{self.format} text"
        return place if self.line is None else f"{place}: line {self.line}"
