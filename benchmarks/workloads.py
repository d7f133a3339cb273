"""The trees that are measured: public corpora, or small generated trees of the same shapes."""

import inspect
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dgl_treelstm import Tree, clean_treebank, read_trees, write_trees


class Source(NamedTuple):
    """Where a corpus lies, and how a generated stand-in for it branches."""

    corpus: str
    path: str
    format: str
    widths: tuple[int, ...]


SOURCES = {
    "SST": Source("sst", "train.txt", "brackets", (2,)),
    "INEX": Source("inex", "inex05.train.elastic.tree", "inex", (1, 2, 12)),
    "CRAFT": Source("craft", "dev", "brackets", (1, 2, 3, 4)),
    "dependency": Source("ud", "en_ewt-ud-dev.conllu", "conllu", (1, 2, 5)),
}
SHAPES = {
    "SST": "binary parses with the words as leaves, from the Stanford Sentiment Treebank by Socher et al",
    "INEX": "wide XML documents of INEX 2005, by Denoyer and Gallinari",
    "CRAFT": "cleaned Penn-style parses, from the development set of the University of Colorado's treebank",
    "dependency": "the development set of Universal Dependencies English EWT",
    "syntax": "the functions of Python's `inspect` module",
    "chain": "chains of 40 nodes",
    "long chain": "a chain of 1,000 nodes",
}


class Workloads:
    """Trees by shape. `generated` trees in `scratch` can stand in for the corpora: tiny ones if `quick`."""

    def __init__(
        self, data: Path | None, scratch: Path, quick: bool = False, generated: bool = False
    ) -> None:
        self.data, self.scratch, self.quick, self.generated = data, scratch, quick, generated or quick
        self._trees: dict[str, list[Tree]] = {}

    def path(self, shape: str) -> Path:
        source = SOURCES[shape]
        if not self.generated:
            from examples.corpora import corpus  # Needs pooch.

            return corpus(source.corpus, self.data) / source.path
        path = self.scratch / shape
        if not path.exists():
            rng, branchings = random.Random(0), (2, 4) if self.quick else (4, 32)
            write_trees(
                [_generated(source, rng, rng.randint(*branchings)) for _ in range(256)], path, source.format
            )
        return path

    def python_file(self) -> Path:
        return Path(inspect.getfile(random if self.quick else inspect))

    def trees(self, shape: str) -> list[Tree]:
        if shape not in self._trees:
            self._trees[shape] = self._load(shape)
        return self._trees[shape]

    def sample(self, shape: str, count: int) -> list[Tree]:
        """The same `count` trees in every run. A single tree is one of median size."""
        trees = self.trees(shape)
        if count == 1:
            return [sorted(trees, key=len)[len(trees) // 2]]
        return random.Random(0).sample(trees * -(-count // len(trees)), count)

    def _load(self, shape: str) -> list[Tree]:
        if shape == "chain":
            return [chain(5 if self.quick else 40)]
        if shape == "long chain":
            return [chain(30 if self.quick else 1000)]
        if shape == "syntax":
            functions = _subtrees(read_trees(self.python_file())[0], "FunctionDef")
            return sorted(functions, key=len)[:10] if self.quick else functions
        trees = read_trees(self.path(shape), SOURCES[shape].format)
        prepare: Callable[[Tree], Tree] | None = {"SST": _binary, "CRAFT": clean_treebank}.get(shape)
        return list(map(prepare, trees)) if prepare else trees


def chain(nodes: int) -> Tree:
    return Tree(range(-1, nodes - 1), ["x"] * nodes)


def star(nodes: int) -> Tree:
    return Tree([-1] + [0] * (nodes - 1), ["x"] * nodes)


def bushy(nodes: int) -> Tree:
    return Tree([(node - 1) // 3 for node in range(nodes)], ["x"] * nodes)


def _generated(source: Source, rng: random.Random, branchings: int) -> Tree:
    parents, leaves = [-1], [0]
    for _ in range(branchings):
        parent, width = leaves.pop(rng.randrange(len(leaves))), rng.choice(source.widths)
        leaves += range(len(parents), len(parents) + width)
        parents += [parent] * width
    labels = [rng.randrange(5) for _ in parents]
    if source.format == "brackets":
        parents += leaves
        labels += [f"word{rng.randrange(200)}" for _ in leaves]
    tree = Tree(parents, labels)
    target = labels[0] if source.format == "inex" else None
    return replace(_renumbered(tree, tree.preorder()), target=target)


def _binary(tree: Tree) -> Tree:
    """A sentiment tree as models take it: each word replaces the node above it, and no rating is input."""
    words = set(tree.leaf_nodes())
    word_below = {tree.parents[word]: tree.labels[word] for word in words}
    nodes = [node for node in range(len(tree)) if node not in words]
    binary = _renumbered(tree, nodes)
    return replace(binary, labels=[word_below.get(node, "-") for node in nodes], target=binary.labels[0])


def _subtrees(tree: Tree, label: str) -> list[Tree]:
    """The outermost subtrees under this label."""
    members: dict[int, list[int]] = {}
    tops: dict[int, int] = {}
    for node in tree.preorder():
        top = tops.get(tree.parents[node], node if tree.labels[node] == label else None)
        if top is not None:
            tops[node] = top
            members.setdefault(top, []).append(node)
    return [_renumbered(tree, nodes) for nodes in members.values()]


def _renumbered(tree: Tree, nodes: list[int]) -> Tree:
    number = {node: new for new, node in enumerate(nodes)}
    return Tree([number.get(tree.parents[node], -1) for node in nodes], [tree.labels[node] for node in nodes])
