"""The distances that glyphs.py compares. Each takes two lists of trees, and returns a matrix."""

from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import euclidean_distances
from torch import Tensor

from dgl_treelstm import Tree, TreeEmbedder
from dgl_treelstm.tasks.embedder.characters import common_characters
from dgl_treelstm.tasks.embedder.matching import EmbedderNetwork
from dgl_treelstm.tasks.embedder.shapes import Font, shapes
from dgl_treelstm.tasks.encoding.encoder import TreeEncoder
from dgl_treelstm.tasks.encoding.examples import Batch

Measure = Callable[[list[Tree], list[Tree]], np.ndarray]


class VectorDistance:
    def __init__(self, model: TreeEmbedder) -> None:
        self.model = model

    def __call__(self, first: list[Tree], second: list[Tree]) -> np.ndarray:
        return euclidean_distances(*(self.model.transform(trees).astype(float) for trees in (first, second)))


class ShapeDistance:
    """The cosine distance between the characters as a font draws them. It reads the trees' names alone."""

    def __init__(self, font: Path, names: list[str]) -> None:
        common = np.array([name in common_characters() for name in names])
        self.shapes = dict(zip(names, shapes(Font(font), names, common), strict=True))

    def __call__(self, first: list[Tree], second: list[Tree]) -> np.ndarray:
        rows, columns = (np.array([self.shapes[tree.name] for tree in trees]) for trees in (first, second))
        return 1 - rows @ columns.T


class SequenceEmbedder(TreeEmbedder):
    """Learns the same similarity, but reads each expanded sequence from left to right."""

    def _head(self, encoder: TreeEncoder) -> EmbedderNetwork:
        return _ChainNetwork(encoder, self.hidden_size)


class _ChainNetwork(EmbedderNetwork):
    def forward(self, batch: Batch) -> Tensor:
        # Characters are numbered in reading order, and on a chain Child-Sum is an ordinary LSTM.
        following = np.arange(1, len(batch.rows) + 1)
        following[batch.forest.starts[1:] - 1] = -1
        return super().forward(batch._replace(forest=batch.forest._replace(parents=following)))


class ComponentOverlap:
    """The cosine distance between sets of components, at any depth, with the outermost operator.

    Rare ones count for more.
    """

    def __init__(self, training: list[Tree]) -> None:
        self.weights = TfidfVectorizer(analyzer=_components, binary=True).fit(training)

    def __call__(self, first: list[Tree], second: list[Tree]) -> np.ndarray:
        return 1 - (self.weights.transform(first) @ self.weights.transform(second).T).toarray()


def _components(tree: Tree) -> list[str]:
    spelled = list(tree.labels)
    for node, children in reversed(list(enumerate(tree.children()))):
        spelled[node] += "".join(spelled[child] for child in children)
    return spelled + tree.labels[:1]


class EditDistance:
    """Zhang and Shasha's tree edit distance with unit costs, as a share of both trees' nodes."""

    def __call__(self, first: list[Tree], second: list[Tree]) -> np.ndarray:
        others = numba.typed.List(map(_node_table, second))
        return np.array([_edit_distances(_node_table(tree), others) for tree in first])


def _node_table(tree: Tree) -> np.ndarray:
    """Each node's label, where its subtree starts, and whether it is a key root.

    Reading order, reversed, is the postorder of the mirrored tree. Mirroring both trees keeps their distance.
    """
    sizes, last_child = [1] * len(tree), {parent: node for node, parent in enumerate(tree.parents)}
    for node in range(len(tree) - 1, 0, -1):
        sizes[tree.parents[node]] += sizes[node]
    rows = [
        (hash(label), len(tree) - node - sizes[node], parent < 0 or last_child[parent] != node)
        for node, (label, parent) in enumerate(zip(tree.labels, tree.parents, strict=True))
    ]
    return np.array(rows[::-1], np.int64)


@numba.njit
def _edit_distances(a: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    distances = np.empty(len(others))
    for number, b in enumerate(others):
        trees, forests = np.empty((len(a), len(b)), np.int64), np.empty((len(a) + 1, len(b) + 1), np.int64)
        for root_a in range(len(a)):
            for root_b in range(len(b) * a[root_a, 2]):
                if not b[root_b, 2]:
                    continue
                start_a, start_b = a[root_a, 1], b[root_b, 1]
                for j in range(start_b, root_b + 2):
                    forests[start_a, j] = j - start_b
                for i in range(start_a, root_a + 1):
                    forests[i + 1, start_b] = i + 1 - start_a
                    for j in range(start_b, root_b + 1):
                        dropped = 1 + min(forests[i, j + 1], forests[i + 1, j])
                        if a[i, 1] == start_a and b[j, 1] == start_b:
                            trees[i, j] = min(dropped, forests[i, j] + (a[i, 0] != b[j, 0]))
                        forests[i + 1, j + 1] = min(dropped, forests[a[i, 1], b[j, 1]] + trees[i, j])
        distances[number] = trees[-1, -1] / (len(a) + len(b))
    return distances
