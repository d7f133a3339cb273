"""What trees are about: a latent semantic analysis of their terms.

A Tree-LSTM forgets the rare words that say most, so this linear path runs beside it.
"""

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn import functional

from ...transfer import to_device
from ..encoding.examples import Batch, Examples
from ..encoding.segments import weighted_sums
from ..encoding.terms import Terms, is_structural, tfidf

_MOST_TERMS, _MOST_TREES = 50_000, 20_000
_RARITY_POWER = 2
_LABEL_PAIR_WEIGHT = 0.3
# Adam moves every weight by about the same step, so this sets how fast the topics change in training.
_SCALE = 0.2


class Topics(nn.Module):
    """A vector for each tree: the sum of its terms' vectors, weighted by TF-IDF."""

    terms: Tensor  # sorted
    idf: Tensor

    def __init__(self, terms: int, size: int) -> None:
        super().__init__()
        self.register_buffer("terms", torch.zeros(terms, dtype=torch.int64))
        self.register_buffer("idf", torch.zeros(terms))
        self.weight = nn.Parameter(torch.zeros(terms, size))

    @classmethod
    def learn(cls, examples: Examples, size: int) -> "Topics | None":
        """None if the trees have no labels or fields to read."""
        bags, trees = Terms.of(examples.whole, paired=False), len(examples)
        if not len(terms := np.unique(bags.hashes)):
            return None
        holders = np.bincount(bags.counts(terms).indices)
        weights = np.where(is_structural(terms), _LABEL_PAIR_WEIGHT, 1)
        kept = np.sort(np.argsort(-holders * weights, kind="stable")[:_MOST_TERMS])
        self = cls(len(kept), size)
        self.terms[:] = torch.from_numpy(terms[kept])
        self.idf[:] = torch.from_numpy((weights * np.log1p(trees / holders) ** _RARITY_POWER)[kept])
        table = self._tfidf(bags)[np.random.default_rng(0).permutation(trees)[:_MOST_TREES]]
        _, strengths, axes = randomized_svd(table, min(size, *table.shape), n_iter=4, random_state=0)
        # Weighting a topic by its strength compares trees by the neighbours that they share.
        vectors = axes.T * strengths
        self.weight.data[:, : len(strengths)] = torch.from_numpy(vectors * _SCALE / vectors.std().clip(1e-3))
        return self

    def forward(self, batch: Batch) -> Tensor:
        """Rows of length 1, or of zeros for a tree without a known term."""
        table, device = self._tfidf(Terms.of(batch, paired=False)), self.weight.device
        used, columns = np.unique(table.indices, return_inverse=True)
        vectors = functional.embedding(to_device(used.astype(np.int64), device), self.weight, sparse=True)
        return functional.normalize(
            weighted_sums(vectors, table.indptr.astype(np.int64), columns, table.data)
        )

    def _tfidf(self, bags: Terms) -> sparse.csr_array:
        return tfidf(bags.counts(self.terms.numpy(force=True)), self.idf.numpy(force=True))
