"""From a batch's bags of tokens to its input vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...native.indexing import distinct
from ...transfer import to_device
from .examples import Batch
from .segments import weighted_sums
from .vocabulary import OWN, PRETRAINED, Vocabulary


class TokenEmbedding(nn.Module):
    """A vector for each bag: the weighted sum of its tokens'. The learned table has a sparse gradient."""

    pretrained: Tensor

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.has_vectors = bool(vocabulary.words)
        self._lenders: list[TokenEmbedding] = []  # in a list, or it would count as a part of this module
        self.register_buffer("pretrained", torch.zeros(1 + len(vocabulary.words), size))
        self.learned = nn.Parameter(torch.zeros(vocabulary.learned_rows, size))

    def borrow_vectors(self, lender: "TokenEmbedding") -> None:
        """Use another's pretrained vectors, so that they are held and saved once."""
        self.pretrained, self._lenders = self.pretrained[:0].clone(), [lender]

    @torch.no_grad()
    def initialise(self, vocabulary: Vocabulary, vectors: np.ndarray | None, scale: float) -> None:
        """Start a token from its pretrained vector, or else from noise."""
        if vectors is not None:
            if not self._lenders:
                self.pretrained = torch.from_numpy(vectors)
            scale = min(scale, 0.5) * float(vectors[1:].std())
        entries = vocabulary.entries(vocabulary.tokens)
        rows = entries[entries[:, PRETRAINED] == 0, OWN]
        self.learned[rows] = scale * torch.randn(len(rows), self.learned.shape[1])

    def forward(self, batch: Batch) -> Tensor:
        entries = batch.entries
        table = self._learned_vectors(entries[:, OWN:])
        if self.has_vectors:
            owner = self._lenders[0] if self._lenders else self
            table = table + owner.pretrained.index_select(0, to_device(entries[:, PRETRAINED], table.device))
        return weighted_sums(table, *batch.bags)

    def _learned_vectors(self, rows: np.ndarray) -> Tensor:
        """The sum of each token's learned rows."""
        if not torch.is_grad_enabled():
            vectors = torch.embedding(self.learned, to_device(rows, self.learned.device))
            return vectors.sum(1) if rows.shape[1] > 1 else vectors[:, 0]
        # The gradient must leave out row 0 and repeat none. On a GPU, torch would wait to find those.
        used = rows > 0
        different, places = distinct(rows[used], len(self.learned))
        vectors = functional.embedding(to_device(different, self.learned.device), self.learned, sparse=True)
        starts = np.concatenate(([0], used.sum(1).cumsum()))
        return weighted_sums(vectors, starts, places, np.ones(len(places), np.float32))
