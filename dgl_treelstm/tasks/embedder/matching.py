"""Learn vectors whose products match the trees' similarity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ..encoding.examples import Batch, Examples
from ..network import TreeNetwork
from .similarity import profiles

_CANDIDATES = 6
_MAX_FAVOUR = 5
_TEMPERATURE = 0.1
_SQUARED_ERROR_WEIGHT = 50.0


@dataclass(kw_only=True, eq=False)
class PairedExamples(Examples):
    """Each example is a pair of similar trees, since trees drawn at random are seldom alike.

    A batch's targets are the similarity of each of its trees to each.
    """

    profiles: sparse.csr_array
    pairs: np.ndarray  # (2, examples)

    @classmethod
    def of(cls, examples: Examples) -> "PairedExamples":
        table = profiles(examples.whole.forest, examples.whole.rows, examples.whole.features)
        pairs = _with_companions(np.arange(len(examples)), table, np.random.default_rng(0))
        return cls(**vars(examples), profiles=table, pairs=pairs)

    def batch(self, trees: Any) -> Batch:
        both = self.pairs[:, trees].ravel()
        rows = self.profiles[both]
        # Without the empty columns, the product's cost follows the batch and not the whole set.
        columns, renumbered = np.unique(rows.indices, return_inverse=True)
        rows = sparse.csr_array((rows.data, renumbered, rows.indptr), (len(both), len(columns)))
        return super().batch(both)._replace(targets=(rows @ rows.T).toarray())

    def node_counts(self, trees: np.ndarray) -> np.ndarray:
        return super().node_counts(self.pairs[:, trees]).sum(0)

    def for_epoch(self, rng: np.random.Generator) -> Examples:
        # Small trees are drawn more often: they cost less, and have few relatives to learn from.
        chances = np.clip(
            np.median(self.whole.forest.sizes) / self.whole.forest.sizes, 1 / _MAX_FAVOUR, _MAX_FAVOUR
        )
        trees = rng.choice(len(self), len(self), p=chances / chances.sum())
        return Examples.for_epoch(replace(self, pairs=_with_companions(trees, self.profiles, rng)), rng)


class EmbedderNetwork(TreeNetwork):
    """A vector of length 1 for each tree. It trains on the batches of `PairedExamples`."""

    def forward(self, batch: Batch) -> Tensor:
        return functional.normalize(super().forward(batch))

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


def _with_companions(trees: np.ndarray, table: sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
    """The trees, and under each the most alike of a few others that share an entry of its profile."""
    entries = _draw(table, np.tile(trees, (_CANDIDATES, 1)), rng)
    candidates = _draw(table.T.tocsr(), entries, rng)
    rows = table[trees]
    similarity = np.stack([rows.multiply(table[others]).sum(1) for others in candidates])
    best = np.where(candidates == trees, -1, similarity).argmax(0)
    return np.stack((trees, best.choose(candidates)))


def _draw(table: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column for each of these rows, with a chance in proportion to its squared value."""
    totals = np.concatenate(([0], np.cumsum(np.square(table.data, dtype=np.float64))))
    first, end = table.indptr[rows], table.indptr[rows + 1]
    drawn = totals.searchsorted(rng.uniform(totals[first], totals[end])) - 1
    return table.indices[drawn.clip(first, end - 1)].astype(np.int64)
