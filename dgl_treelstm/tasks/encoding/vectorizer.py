"""What a model reads from trees. It is settled by the training set, and saved with the model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from ...formats.vectors import read_vectors
from ...trees.forest import Forest
from ...trees.tree import Tree
from ..settings import Settings
from .examples import Examples, number_labels
from .vocabulary import Vocabulary

# Beside the training words, a model keeps this many vectors from the top of the file, for new words.
SPARE_VECTORS = 100_000
# By default N-ary positions are shared from where the full forget weights would pass this many.
_NARY_WEIGHTS = 100_000_000


@dataclass
class Vectorizer:
    vocabulary: Vocabulary
    show_leaves: bool
    show_inner: bool
    embedding_size: int
    feature_size: int
    max_children: int

    @classmethod
    def learn(
        cls, trees: Sequence[Tree], settings: Settings, show_leaves: bool, show_inner: bool
    ) -> tuple["Vectorizer", np.ndarray | None]:
        """The inputs for these training trees, and the pretrained vectors of the vocabulary's words."""
        forest = Forest.of(trees)
        inner = forest.is_inner
        labels, numbers = number_labels(trees, np.where(inner, show_inner, show_leaves))
        words, vectors = ([], None) if settings.vectors is None else _load_vectors(settings.vectors, labels)
        # A category may be spelled like a word ("IN"), so inner labels always learn.
        learning = {labels[number] for number in np.unique(numbers[inner & (numbers >= 0)])}
        frozen = set() if settings.tune_vectors else set(labels) - learning
        vocabulary = Vocabulary.learn(labels, words, frozen, settings.spelling)
        size = settings.embedding_size if vectors is None else vectors.shape[1]
        feature_size = 0 if trees[0].features is None else trees[0].features.shape[1]
        if settings.inputs == "features" and not feature_size:
            raise ValueError('inputs="features" needs features: pass Tree(parents, labels, features=array)')
        widest = int(np.bincount(forest.edges()[1]).max(initial=1))
        max_children = settings.max_children or max(
            1, min(widest, isqrt(_NARY_WEIGHTS) // settings.hidden_size)
        )
        return cls(
            vocabulary, show_leaves, show_inner, size if labels else 1, feature_size, max_children
        ), vectors

    def encode(self, trees: Sequence[Tree]) -> Examples:
        forest = Forest.of(trees)
        labels, numbers = number_labels(trees, np.where(forest.is_inner, self.show_inner, self.show_leaves))
        for number, tree in enumerate(trees):
            size = 0 if tree.features is None else np.shape(tree.features)[1]
            if size != self.feature_size:
                raise ValueError(
                    f"{name_of(tree, number)} has {size} features for each node, but the first training tree "
                    f"had {self.feature_size}: give all trees the same"
                )
        features = (
            np.concatenate([np.asarray(tree.features) for tree in trees])
            if self.feature_size and trees
            else None
        )
        return Examples(forest, numbers, self.vocabulary.entries(labels), features)


def name_of(tree: Tree, number: int) -> str:
    """How a message refers to the tree at this index."""
    return f"tree {number + 1}" + (f" ({tree.name})" if tree.name else "")


def gives_away(labels: Sequence[str], targets: Sequence[Any], scores: bool, renamed: bool) -> bool:
    """Whether the labels are the targets beside them, as they stand, renamed, or as scores put into bands.

    `scores` says that the labels are numbers over words, as in the Stanford Sentiment Treebank, and
    `renamed` whether to count a one-to-one match.
    """
    pairs = set(zip(labels, map(str, targets), strict=True))
    if all(label == target or _number(label) == _number(target) for label, target in pairs):
        return bool(pairs)
    kinds, classes = len({label for label, _ in pairs}), len({target for _, target in pairs})
    decides = len(pairs) == kinds and classes > 1
    return decides and (scores or (renamed and classes == kinds and len(labels) >= 2 * kinds))


def has_scores_over_words(trees: Sequence[Tree]) -> bool:
    words = False
    for tree in trees[:200]:
        inner = set(tree.parents)
        for node, label in enumerate(tree.labels):
            if np.isnan(_number(label)):
                if node in inner:
                    return False
                words = True
    return words


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")


def _load_vectors(source: Any, labels: list[str]) -> tuple[list[str], np.ndarray]:
    wanted = {*labels, *(label.lower() for label in labels)}
    if isinstance(source, str | os.PathLike):
        table = read_vectors(source, wanted, first=SPARE_VECTORS)
    elif isinstance(source, Mapping):
        table = {
            word: source[word] for rank, word in enumerate(source) if rank < SPARE_VECTORS or word in wanted
        }
    else:
        raise ValueError(
            f"vectors must be a path or a mapping from word to vector, not {type(source).__name__}"
        )
    if wanted.isdisjoint(table):
        raise ValueError("none of the training labels has a vector: check that the vectors suit these trees")
    shapes = {np.shape(vector) for vector in table.values()}
    if len(shapes) > 1 or len(next(iter(shapes))) != 1:
        raise ValueError(f"vectors must all have one length, but have the shapes {sorted(shapes)[:3]}")
    vectors = np.stack([np.asarray(vector) for vector in table.values()]).astype(np.float32, copy=False)
    if not np.isfinite(vectors).all():
        raise ValueError("the vectors hold NaN or infinity: replace them with numbers")
    return list(map(str, table)), vectors
