"""What XML and HTML have in common: elements with their text and attributes as fields."""

from collections import defaultdict
from collections.abc import Iterable
from sys import intern

from ..streams import MAX_LINE
from ..trees.columns import filled_in
from ..trees.tree import MAX_NODES, Tree, parsed_tree


class Elements:
    """Takes a document's elements and text in reading order."""

    def __init__(self) -> None:
        self._parents: list[int] = []
        self._labels: list[str] = []
        self._fields: dict[str, dict[int, str]] = defaultdict(dict, text={})
        self._open: list[int] = [-1]
        self._texts: list[list[str]] = [[]]
        self._characters = 0

    def start(self, tag: str, attributes: Iterable[tuple[str, str]]) -> None:
        if (node := len(self._labels)) == MAX_NODES:
            raise ValueError(f"over the limit of {MAX_NODES:,} elements. Split the document")
        self._parents.append(self._open[-1])
        self._labels.append(intern(tag))
        for name, value in attributes:
            self._count(value)
            self._fields["@text" if name == "text" else name].setdefault(node, value)
        self._texts[-1].append(" ")
        self._open.append(node)
        self._texts.append([])

    def text(self, text: str) -> None:
        self._count(text)
        self._texts[-1].append(text)

    def end(self) -> None:
        node = self._open.pop()
        if text := " ".join("".join(self._texts.pop()).split()):
            self._fields["text"][node] = text

    def _count(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_LINE:
            raise ValueError(f"over the limit of {MAX_LINE:,} characters of text. Split the document")

    def tree(self, target: str | None) -> Tree:
        """The tree, with the attribute `target` as its node targets and not as a field."""
        size = len(self._labels)
        targets = self._fields.pop("@text" if target == "text" else target, None) if target else None
        tree = parsed_tree(self._parents, self._labels, filled_in(self._fields, size), None)
        if targets:
            tree.node_targets = list(map(targets.get, range(size)))
        return tree
