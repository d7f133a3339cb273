"""From a batch's bags of tokens to its input vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...transfer import to_device
from .examples import Batch
from .segments import weighted_sums
from .vocabulary import OWN, PRETRAINED, Vocabulary


class TokenEmbedding(nn.Module):
    """A vector for each bag: the weighted sum of its tokens'. The learned table has a sparse gradient."""

    pretrained: Tensor

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.size, self.has_vectors = size, bool(vocabulary.words)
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
        self.learned[rows] = scale * torch.randn(len(rows), self.size)

    def forward(self, batch: Batch) -> Tensor:
        entries = batch.entries
        table = functional.embedding(
            to_device(entries[:, OWN:], self.learned.device), self.learned, 0, sparse=True
        )
        table = table.sum(1) if entries.shape[1] > 2 else table.squeeze(1)
        if self.has_vectors:
            owner = self._lenders[0] if self._lenders else self
            table = table + owner.pretrained.index_select(0, to_device(entries[:, PRETRAINED], table.device))
        return weighted_sums(table, *batch.bags)
