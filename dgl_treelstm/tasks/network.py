"""What a task's network has: `forward` gives scores, `loss` sums over the targets, `decode` answers."""

from torch import Tensor, nn

from .encoding.encoder import TreeEncoder
from .encoding.examples import Batch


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
