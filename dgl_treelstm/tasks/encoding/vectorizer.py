"""What a model reads from trees. It is settled by the training set, and saved with the model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count, repeat
from math import isqrt
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ...trees.forest import Forest
from ...trees.tree import Tree
from ..settings import Settings
from .columns import Columns, overlap, unit_rows, word_order
from .examples import Bags, Batch, Examples
from .features import FeatureReader
from .tokens import SEPARATOR, NumberField, Tokens, as_number, subwords, text_tokens
from .vocabulary import Vocabulary, load_vectors

# By default N-ary positions are shared from where the full forget weights would pass this many.
_NARY_WEIGHTS = 100_000_000
# Only the commonest tokens learn a vector of their own.
_MOST_TOKENS = 300_000
_LABELS, _FEATURES = "", SEPARATOR + "features"


class Shown(NamedTuple):
    """The inputs that a model may read."""

    leaves: bool = True
    inner: bool = True
    lone_root: bool = True  # the label of a tree that has one node
    fields: Sequence[str] = ()


@dataclass(kw_only=True, eq=False)
class Vectorizer:
    shown: Shown
    features: FeatureReader
    paired: bool = False
    word_order: bool = True
    subwords: bool = True  # whether labels are split; fields always are
    numbers: dict[str, NumberField] = field(default_factory=dict)
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary([], [], []))
    embedding_size: int = 1
    max_children: int = 1
    binary: bool = False  # whether no training node had more than two children
    vectors: np.ndarray | None = None  # row 0 is zeros, and the vocabulary's words follow

    @classmethod
    def learn(cls, trees: list[Tree], settings: Settings, shown: Shown, paired: bool) -> "Vectorizer":
        """The vectorizer of these training trees. A pair's two follow each other."""
        self = cls(
            shown=shown, features=FeatureReader.learn(trees), paired=paired, subwords=settings.subwords
        )
        if settings.inputs == "features" and not self.features.size and not shown.fields:
            raise ValueError('inputs="features" needs features: pass Tree(parents, labels, features=array)')
        forest = Forest.of(trees)
        labels = self._labels(trees, forest)
        if settings.vectors is not None:
            wanted = {label for label in labels if label is not None}
            wanted.update(*map(subwords, wanted if self.subwords else ()))
            self.vocabulary.words, vectors = load_vectors(settings.vectors, wanted, settings.vectors_encoding)
            self.vectors = np.pad(vectors, ((1, 0), (0, 0)))
        columns = self._columns(trees, forest, labels)
        self.numbers = _number_fields(columns)
        rows, bags, tokens = self._bags(columns)
        if len(tokens) > _MOST_TOKENS:
            uses = np.bincount(bags.tokens, np.repeat(np.bincount(rows), np.diff(bags.starts)))
            tokens = [tokens[at] for at in np.sort(np.argsort(-uses, kind="stable")[:_MOST_TOKENS])]
        # A category may be spelled like a word ("IN"), so its vector always learns.
        is_category = forest.is_inner & ~np.repeat([tree.dependency for tree in trees], forest.sizes)
        categories = {labels[node] for node in np.flatnonzero(is_category).tolist()}
        frozen = set() if settings.tune_vectors else set(tokens) - categories
        self.vocabulary = Vocabulary.learn(tokens, self.vocabulary.words, frozen, settings.spelling)
        if tokens:
            # A ready-made layer has its input's size already.
            room = getattr(settings.encoder, "input_size", 0) - self.features.dense_size
            size = room if room > 0 else settings.embedding_size
            self.embedding_size = size if self.vectors is None else self.vectors.shape[1]
        widest = int(np.bincount(forest.edges()[1]).max(initial=1))
        self.binary = widest <= 2
        self.max_children = settings.max_children or max(
            1, min(widest, isqrt(_NARY_WEIGHTS) // settings.hidden_size)
        )
        return self

    def encode(self, trees: list[Tree]) -> Examples:
        self.features.check(trees)
        forest = Forest.of(trees)
        rows, bags, tokens = self._bags(self._columns(trees, forest, self._labels(trees, forest)))
        hashes = np.array([crc32(token.encode(errors="surrogatepass")) for token in tokens], np.int64)
        whole = Batch(forest, rows, bags, self.vocabulary.entries(tokens), hashes, self.features.dense(trees))
        return Examples(whole=whole, trees=trees, paired=self.paired)

    def _labels(self, trees: list[Tree], forest: Forest) -> list[Any]:
        """Every node's label, or None where it is hidden."""
        labels = list(chain.from_iterable(tree.labels for tree in trees))
        if len(labels) != len(forest.parents) or np.count_nonzero(forest.parents < 0) != len(trees):
            raise ValueError("a tree's labels or parents were changed and no longer fit: build a new Tree")
        if all(self.shown[:3]):
            return labels
        of_leaves = self.shown.leaves & (self.shown.lone_root | (forest.parents >= 0))
        shown = np.where(forest.is_inner, self.shown.inner, of_leaves).tolist()
        return [label if is_shown else None for label, is_shown in zip(labels, shown, strict=True)]

    def _columns(self, trees: list[Tree], forest: Forest, labels: list[Any]) -> list[Columns]:
        """All that each tree's nodes bring, by name."""
        starts, tables = forest.starts.tolist(), []
        for number, tree in enumerate(trees):
            table = {_LABELS: labels[starts[number] : starts[number + 1]]}
            if tree.fields:
                table |= {f"{name}=": tree.fields[name] for name in self.shown.fields if name in tree.fields}
            tables.append(table)
        texts = list(map(_text_columns, tables)) if self.paired else []
        vectors_of = None if self.vectors is None else self._unit_vectors
        for number, (tree, table) in enumerate(zip(trees, tables, strict=True)):
            if self.paired:
                table |= overlap(texts[number], texts[number ^ 1], (tree, trees[number ^ 1]), vectors_of)
            if tree.dependency and self.word_order:
                table |= word_order(tree)
            if self.features.units is not None:
                table[_FEATURES] = self.features.column(tree)
        return tables

    def _unit_vectors(self, words: list[str | None]) -> np.ndarray:
        rows = np.array([self.vocabulary.word_row(word or "") for word in words], np.int64)
        return unit_rows(np.asarray(self.vectors)[rows])

    def _bags(self, tables: list[Columns]) -> tuple[np.ndarray, Bags, list[str]]:
        """Each node's bag, the distinct bags, and the tokens that they number."""
        nodes: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
        keys = (zip(repeat(tuple(table)), *table.values()) for table in tables)
        rows = np.fromiter(map(nodes.__getitem__, chain.from_iterable(keys)), np.int64)
        if len(rows) != sum(len(table[_LABELS]) for table in tables):
            raise ValueError("a tree's fields were changed and no longer match its nodes: build a new Tree")
        known: dict[tuple[str, Any], Tokens] = {}
        items: Tokens = []
        starts = [0]
        for names, *values in nodes:
            for cell in zip(names, values, strict=True):
                if cell[1] is not None:
                    if cell not in known:
                        known[cell] = self._tokens(*cell)
                    items += known[cell]
            starts.append(len(items))
        numbers: dict[str, int] = defaultdict(count().__next__)
        tokens = np.array([numbers[token] for token, _ in items], np.int64)
        weights = np.array([weight for _, weight in items], np.float32)
        return rows, Bags(np.array(starts), tokens, weights), list(numbers)

    def _tokens(self, name: str, value: Any) -> Tokens:
        if name == _LABELS:
            splits = self.subwords and not (self.vocabulary.words and self.vocabulary.word_row(value))
            return text_tokens(value) if splits else [(value, 1.0)]
        if name == _FEATURES:
            return self.features.tokens(value)
        if name in self.numbers and (number := as_number(value)) is not None:
            return self.numbers[name].tokens(number, name + SEPARATOR)
        return (
            text_tokens(value, name + SEPARATOR)
            if isinstance(value, str)
            else [(f"{name}{SEPARATOR}{value}", 1.0)]
        )


def _text_columns(table: Columns) -> Columns:
    return {
        name: values for name, values in table.items() if name == _LABELS or str in set(map(type, values))
    }


def _number_fields(tables: list[Columns]) -> dict[str, NumberField]:
    """The columns that mostly hold numbers."""
    values: dict[str, Counter[Any]] = defaultdict(Counter)
    for table in tables:
        for name in table.keys() - {_LABELS, _FEATURES}:
            values[name].update(table[name])
    fields = {}
    for name, counts in sorted(values.items()):
        del counts[None]
        numbers = [
            (number, uses) for value, uses in counts.items() if (number := as_number(value)) is not None
        ]
        if 2 * sum(uses for _, uses in numbers) > counts.total():
            distinct, repeats = zip(*numbers, strict=True)
            fields[name] = NumberField.learn(np.repeat(distinct, repeats))
    return fields
