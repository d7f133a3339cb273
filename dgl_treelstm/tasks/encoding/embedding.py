"""From a batch's bags of tokens to its input vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...nn.transfer import to_device
from .examples import Batch
from .vocabulary import OWN, PRETRAINED, Vocabulary


class TokenEmbedding(nn.Module):
    """A vector for each bag: the weighted sum of its tokens'. The learned table has a sparse gradient."""

    pretrained: Tensor

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("pretrained", torch.zeros(1 + len(vocabulary.words), size))
        self.learned = nn.Parameter(torch.zeros(vocabulary.learned_rows, size))

    @torch.no_grad()
    def initialise(self, vocabulary: Vocabulary, vectors: np.ndarray | None, scale: float) -> None:
        """Start a token from its pretrained vector, or else from noise."""
        if vectors is not None:
            self.pretrained = torch.from_numpy(vectors)
            scale = min(scale, 0.5) * float(vectors[1:].std())
        entries = vocabulary.entries(vocabulary.tokens)
        rows = entries[entries[:, PRETRAINED] == 0, OWN]
        self.learned[rows] = scale * torch.randn(len(rows), self.size)

    def forward(self, batch: Batch) -> Tensor:
        device, (starts, tokens, weights) = self.learned.device, batch.bags
        entries = to_device(batch.entries, device)
        table = functional.embedding(entries[:, OWN:], self.learned, padding_idx=0, sparse=True).sum(1)
        if len(self.pretrained) > 1:
            table = table + self.pretrained.index_select(0, entries[:, PRETRAINED])
        w = to_device(weights, device).to(table.dtype)
        return functional.embedding_bag(
            to_device(tokens, device), table, to_device(starts[:-1], device), mode="sum", per_sample_weights=w
        )
