"""One network for each task: `forward` gives scores, `loss` sums over the targets, `decode` answers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .batches import UNLABELLED, Batch
from .encoder import TreeEncoder, take


class TaskNetwork(nn.Module):
    """An encoder, and a linear map from its vector for each tree."""

    def __init__(self, encoder: TreeEncoder, outputs: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.output_size, outputs)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.encoder.dropout(self.encoder.per_tree(batch)))

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def decode(self, scores: Tensor) -> Tensor:
        return scores


class ClassifierNetwork(TaskNetwork):
    """Class scores for each tree. `decode` gives probabilities."""

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        targets = torch.as_tensor(batch.targets, device=scores.device).clamp(min=UNLABELLED)
        return functional.cross_entropy(scores, targets, ignore_index=UNLABELLED, reduction="sum")

    def decode(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)


class RegressorNetwork(TaskNetwork):
    """Standardised numbers for each tree."""

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        return (scores - torch.as_tensor(batch.targets).to(scores)).square().mean(1).sum()


class LabelerNetwork(ClassifierNetwork):
    """Class scores for each node. With `inner_only`, the leaves' are zeros, and cost nothing."""

    def __init__(self, encoder: TreeEncoder, outputs: int, inner_only: bool = False) -> None:
        super().__init__(encoder, outputs)
        self.inner_only = inner_only

    def forward(self, batch: Batch) -> Tensor:
        wanted = batch.forest.is_inner | (not self.inner_only)
        states, rows = self.encoder(batch, wanted)
        all_rows = np.full(len(wanted), len(states))
        all_rows[wanted] = rows
        return take(functional.pad(self.head(self.encoder.dropout(states)), (0, 0, 0, 1)), all_rows)


class PrunerNetwork(LabelerNetwork):
    """One score for each node. `decode` gives the probability that it stays."""

    def __init__(self, encoder: TreeEncoder) -> None:
        super().__init__(encoder, 1)

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        targets = torch.as_tensor(batch.targets).to(scores)
        return functional.binary_cross_entropy_with_logits(scores[:, 0], targets, reduction="sum")

    def decode(self, scores: Tensor) -> Tensor:
        return scores[:, 0].sigmoid()
