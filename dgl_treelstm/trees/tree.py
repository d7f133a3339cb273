"""The ordered, labelled tree that the readers return and the estimators take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import index
from typing import Any

from .columns import Fields, as_features, as_fields, as_labels
from .shape import MAX_NODES, check_parents, children_of, join_heads, parents_among, preorder_of
from .source import Source

__all__ = ["MAX_NODES", "Tree", "parsed_tree"]


@dataclass(init=False)
class Tree:
    """An ordered tree. Two trees are equal when their parents and labels are.

    Args:
        parents: each node's parent, -1 for the root. Siblings are ordered by their numbers.
        labels: each node's label, kept as text.
        name: what to call the tree in results and messages.
        target: what to learn for the whole tree: a class, a number or a list of kept words.
        node_targets: a class or a number to learn for each node, `None` where it is unknown.
        features: a (nodes, size) array or sparse matrix, which the estimators read beside the labels.
        fields: named columns with a text, a number or a truth value for each node. `None` is missing.
        dependency: every node is a word, and the nodes are numbered in word order.
        source: where the tree was read from. The readers set it.

    >>> Tree([-1, 0, 0], ["NP", "the", "cat"]).leaves()
    ['the', 'cat']
    """

    parents: list[int]
    labels: list[str]
    name: str | None = field(default=None, compare=False)
    target: Any = field(default=None, compare=False)
    node_targets: list[Any] | None = field(default=None, compare=False, repr=False)
    features: Any = field(default=None, compare=False, repr=False)
    fields: Fields = field(default_factory=dict, compare=False, repr=False)
    dependency: bool = field(default=False, compare=False, repr=False)
    source: Source | None = field(default=None, compare=False, repr=False)

    def __init__(
        self,
        parents: Iterable[int],
        labels: Iterable[Any],
        name: str | None = None,
        target: Any = None,
        node_targets: Iterable[Any] | None = None,
        features: Any = None,
        fields: Mapping[str, Iterable[Any]] | None = None,
        dependency: bool = False,
        source: Source | None = None,
    ) -> None:
        self.parents = _whole_numbers(parents, "parents must be whole numbers, with -1 for the root")
        check_parents(self.parents)
        self.labels = as_labels(labels)
        self.name = name
        self.target = target
        self.node_targets = None if node_targets is None else list(node_targets)
        self.features = None if features is None else as_features(features)
        self.fields = {} if fields is None else as_fields(fields)
        self.dependency = bool(dependency)
        self.source = source
        self._check_length("labels", len(self.labels))
        if self.node_targets is not None:
            self._check_length("node_targets", len(self.node_targets))
        if self.features is not None:
            self._check_length("features", self.features.shape[0])
        for column, values in self.fields.items():
            self._check_length(f"values in the field {column!r}", len(values))

    @classmethod
    def from_heads(
        cls,
        heads: Iterable[int],
        words: Iterable[Any],
        fields: Mapping[str, Iterable[Any]] | None = None,
        *,
        name: str | None = None,
        target: Any = None,
        node_targets: Iterable[Any] | None = None,
        features: Any = None,
    ) -> "Tree":
        """A dependency tree, from heads that count from 1 with 0 for the root, as in CoNLL-U.

        Of several roots, the one with the most dependents takes the others under it.

        >>> Tree.from_heads([2, 0, 2], ["dogs", "bite", "cats"]).parents
        [1, -1, 1]
        """
        numbers = _whole_numbers(heads, "heads must be whole numbers from 1, with 0 for the root")
        parents = join_heads([head - 1 for head in numbers])
        return cls(parents, words, name, target, node_targets, features, fields, dependency=True)

    @staticmethod
    def parse(text: str, format: str = "brackets") -> "Tree":
        """The one tree in a string, in any format that `read_trees` takes.

        >>> Tree.parse("(S (NP cats) (VP sleep))").words()
        ['cats', 'sleep']
        """
        from ..formats import parse_tree  # The formats are built on this class.

        return parse_tree(text, format)

    def __len__(self) -> int:
        return len(self.parents)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"fields": {}} | state)

    @property
    def root(self) -> int:
        """The root's number."""
        return self.parents.index(-1)

    def children(self) -> list[list[int]]:
        """Each node's children, in order."""
        return children_of(self.parents)

    def preorder(self) -> list[int]:
        """The nodes in reading order: each before its children."""
        return preorder_of(self.parents)

    def leaf_nodes(self) -> list[int]:
        """The nodes without children, left to right."""
        inner = set(self.parents)
        return [node for node in self.preorder() if node not in inner]

    def leaves(self) -> list[str]:
        """The leaves' labels, left to right."""
        return [self.labels[node] for node in self.leaf_nodes()]

    def word_nodes(self) -> list[int]:
        """The nodes that are words, in order: all those of a dependency tree, or else the leaves."""
        return list(range(len(self))) if self.dependency else self.leaf_nodes()

    def words(self) -> list[str]:
        """The labels of `word_nodes`."""
        return [self.labels[node] for node in self.word_nodes()]

    def with_leaves(self, leaves: Iterable[int]) -> "Tree":
        """The tree cut down to these nodes and their ancestors, numbered in the same order."""
        parents: dict[int, int] = {}
        for node in self._chosen(leaves):
            while node >= 0 and node not in parents:
                parents[node] = self.parents[node]
                node = parents[node]
        return self._cut(parents)

    def with_words(self, nodes: Iterable[int]) -> "Tree":
        """The tree with just these of its `word_nodes`, which keep their order.

        In a dependency tree each word hangs under its nearest kept ancestor. Of the words that have
        none, the highest becomes the root and takes the others.

        >>> Tree.from_heads([2, 3, 0], ["old", "dogs", "bite"]).with_words([0, 2]).parents
        [1, -1]
        """
        if not self.dependency:
            return self.with_leaves(nodes)
        return self._cut(parents_among(self.parents, self._chosen(nodes)))

    def _check_length(self, what: str, length: int) -> None:
        if length != len(self):
            raise ValueError(f"{len(self)} parents but {length} {what}: give one for each node")

    def _chosen(self, nodes: Iterable[int]) -> set[int]:
        chosen = set(_whole_numbers(nodes, "nodes must be given by their numbers"))
        if not chosen or min(chosen) < 0 or max(chosen) >= len(self):
            raise ValueError(f"name at least one node to keep, by numbers from 0 to {len(self) - 1}")
        return chosen

    def _cut(self, parents: dict[int, int]) -> "Tree":
        """The tree of the nodes that `parents` has, with all that they carry."""
        nodes = sorted(parents)
        number = {node: new for new, node in enumerate([-1, *nodes], -1)}

        def picked(values: list[Any]) -> list[Any]:
            return [values[node] for node in nodes]

        source = self.source
        if source is not None:
            as_read = source.nodes is None or len(source.nodes) != len(self)
            source = replace(source, nodes=nodes if as_read else picked(source.nodes or []))
        return replace(
            self,
            parents=[number[parents[node]] for node in nodes],
            labels=picked(self.labels),
            node_targets=self.node_targets and picked(self.node_targets),
            features=None if self.features is None else self.features[nodes],
            fields={name: picked(values) for name, values in self.fields.items()},
            source=source,
        )


def parsed_tree(parents: list[int], labels: list[str], fields: Fields, source: Source | None) -> Tree:
    """A tree from lists that a reader has proved sound. Checking them again would double its time."""
    tree = Tree.__new__(Tree)
    tree.parents, tree.labels, tree.fields, tree.source = parents, labels, fields, source
    return tree


def _whole_numbers(values: Iterable[int], rule: str) -> list[int]:
    try:
        return list(map(index, values))
    except TypeError as error:
        raise ValueError(f"{rule}: {error}") from None
