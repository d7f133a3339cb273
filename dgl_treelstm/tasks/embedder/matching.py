"""Learn vectors whose products match the trees' similarity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ...trees.tree import Tree
from ..encoding.encoder import TreeEncoder
from ..encoding.examples import Batch, Examples
from ..encoding.tokens import SEPARATOR
from ..encoding.vocabulary import OWN, UNKNOWN, Vocabulary
from ..network import TreeNetwork
from .characters import CHARACTER_FIELD
from .shapes import principal_axes
from .similarity import DenseView, Similarity
from .topics import Topics

# How much more often than others a tree is drawn: at most for being small, for being a character in
# common use, and for being one that the font has.
_SMALL_FAVOUR, _COMMON_FAVOUR, _DRAWN_FAVOUR = 5, 4, 10
_SMALL_START = 0.1
_TEMPERATURE = 0.1
_SQUARED_ERROR_WEIGHT = 50.0


@dataclass(kw_only=True, eq=False)
class PairedExamples(Examples):
    """Each example is a pair of similar trees, since trees drawn at random are seldom alike.

    A batch's targets are the similarity of each of its trees to each.
    """

    similarity: Similarity
    pairs: np.ndarray  # (2, examples)

    @classmethod
    def of(cls, examples: Examples, similarity: Similarity) -> "PairedExamples":
        trees = np.arange(len(examples))
        pairs = np.stack((trees, similarity.companions(trees, np.random.default_rng(0))))
        return cls(**vars(examples), similarity=similarity, pairs=pairs)

    def batch(self, trees: Any) -> Batch:
        both = self.pairs[:, trees].ravel()
        return super().batch(both)._replace(targets=self.similarity.between(both, both))

    def node_counts(self, trees: np.ndarray) -> np.ndarray:
        return super().node_counts(self.pairs[:, trees]).sum(0)

    def for_epoch(self, rng: np.random.Generator) -> Examples:
        trees = rng.choice(len(self), len(self), p=self._chances())
        pairs = np.stack((trees, self.similarity.companions(trees, rng)))
        examples = Examples.for_epoch(replace(self, pairs=pairs), rng)
        if self.similarity.shape:
            # A masked character is left out, so the network learns to do without, as for a new sequence.
            own = examples.whole.entries[:, OWN]
            own[own == UNKNOWN] = 0
        return examples

    def arrays(self) -> list[np.ndarray]:
        tables = [view.table for view in self.similarity.views]
        return super().arrays() + [table.indices if sparse.issparse(table) else table for table in tables]

    def _chances(self) -> np.ndarray:
        # Small trees cost less, and have few relatives to learn from.
        sizes, shape = self.whole.forest.sizes, self.similarity.shape
        chances = np.clip(np.median(sizes) / sizes, 1 / _SMALL_FAVOUR, _SMALL_FAVOUR)
        if shape:
            chances *= np.where(shape.favoured, _COMMON_FAVOUR, 1) * np.where(shape.present, _DRAWN_FAVOUR, 1)
        if self.whole.weights is not None:
            chances *= self.whole.weights
        return chances / chances.sum()


class EmbedderNetwork(TreeNetwork):
    """A vector of length 1 for each tree. It trains on the batches of `PairedExamples`."""

    def __init__(self, encoder: TreeEncoder, size: int, topic_terms: int = 0) -> None:
        super().__init__(encoder, size, readout="root")
        self.topics = Topics(topic_terms, size) if topic_terms else None

    @torch.no_grad()
    def start_from_topics(self, topics: Topics) -> None:
        """Let the topics decide the vectors at first, and the Tree-LSTM learn what they miss."""
        self.topics = topics.to(self.head.weight.device)
        for parameter in self.head.parameters():
            parameter.mul_(_SMALL_START)

    @torch.no_grad()
    def start_from_shapes(self, vocabulary: Vocabulary, trees: list[Tree], shape: DenseView) -> None:
        """Start each character's own input from its look, or near zero if the font lacks it."""
        learned = self.encoder.embedding.learned
        rows = vocabulary.entries([f"{CHARACTER_FIELD}={SEPARATOR}{tree.name}" for tree in trees])[:, OWN]
        rows, firsts = np.unique(rows, return_index=True)
        rows, table = rows[rows > UNKNOWN], shape.table[firsts[rows > UNKNOWN]]
        looks = learned.shape[1] ** 0.5 * table @ principal_axes(table, learned.shape[1]).copy()
        learned[rows] *= _SMALL_START
        learned[rows, : looks.shape[1]] += torch.from_numpy(looks).to(learned)

    def forward(self, batch: Batch) -> Tensor:
        vectors = super().forward(batch)
        return functional.normalize(vectors if self.topics is None else vectors + self.topics(batch))

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        products, similarity = scores @ scores.T, torch.as_tensor(batch.targets).to(scores)
        itself = 1e4 * torch.eye(len(scores), device=scores.device)
        # The first term puts each tree's nearest in order. The second keeps far distances meaningful.
        ranking = functional.cross_entropy(
            (products - itself) / _TEMPERATURE,
            ((similarity - itself) / _TEMPERATURE).softmax(1),
            reduction="sum",
        )
        return ranking + _SQUARED_ERROR_WEIGHT * (products - similarity).square().mean(1).sum()
