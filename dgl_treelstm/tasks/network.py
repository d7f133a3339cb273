"""The networks for whole trees and for nodes. A task's subclass adds its loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..transfer import to_device
from ..trees.tree import Tree
from .encoding.embedding import TokenEmbedding
from .encoding.encoder import ENCODERS, Encoded, TreeEncoder, own_layer, take
from .encoding.examples import Batch
from .encoding.readout import pooled_readout, root_readout


class TaskNetwork(nn.Module):
    """`forward` gives a batch's scores, and `loss` sums over its targets."""

    encoder: TreeEncoder
    head: nn.Linear

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        losses = self.losses(scores, to_device(batch.targets, scores.device))
        return (losses if batch.weights is None else losses * to_device(batch.weights, scores.device)).sum()

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The loss for each target."""
        raise NotImplementedError

    def score(self, vectors: Tensor) -> Tensor:
        return self.head(self.encoder.dropout(vectors) if self.training else vectors)


class TreeNetwork(TaskNetwork):
    """Scores for each tree, or for each pair from a comparison of its two trees."""

    def __init__(
        self, encoder: TreeEncoder, outputs: int, readout: str = "root", paired: bool = False
    ) -> None:
        super().__init__()
        self.encoder, self.pooled = encoder, readout == "pooled"
        size = encoder.output_size * (3 if self.pooled else 1)
        self.compare = None
        if paired:
            self.compare = nn.Linear(4 * size, encoder.output_size)
            size = encoder.output_size
        self.head = nn.Linear(size, outputs)

    def forward(self, batch: Batch) -> Tensor:
        return self.score(self.vectors(batch))

    def vectors(self, batch: Batch, encoded: Encoded | None = None) -> Tensor:
        """What the head reads."""
        encoded = encoded or self.encoder(batch)
        vectors = (
            pooled_readout(encoded, batch.forest)
            if self.pooled
            else root_readout(self.encoder, encoded, batch.forest)
        )
        if self.compare is None:
            return vectors
        first, second = vectors[0::2], vectors[1::2]
        return self.compare(torch.cat((first * second, (first - second).abs(), first, second), 1)).relu()


class NodeNetwork(TaskNetwork):
    """Scores for each node. With `inner_only`, the leaves' are zeros, and cost nothing."""

    def __init__(self, encoder: TreeEncoder, outputs: int, inner_only: bool = False) -> None:
        super().__init__()
        self.encoder, self.head, self.inner_only = (
            encoder,
            nn.Linear(encoder.output_size, outputs),
            inner_only,
        )

    def forward(self, batch: Batch) -> Tensor:
        wanted = batch.forest.is_inner | (not self.inner_only)
        states, rows = self.encoder(batch, wanted)
        all_rows = np.full(len(wanted), len(states))
        all_rows[wanted] = rows
        return take(functional.pad(self.score(states), (0, 0, 0, 1)), all_rows)

    def vectors(self, batch: Batch) -> Tensor:
        """What the head reads."""
        return take(*self.encoder(batch))


class Ensemble(TaskNetwork):
    """Networks that train side by side, each on its own loss. Outside training, their scores are averaged."""

    def __init__(self, members: list[TaskNetwork]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        for member in members[1:]:
            member.encoder.embedding.borrow_vectors(members[0].encoder.embedding)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.members[0], name) if name in ("encoder", "head") else super().__getattr__(name)

    def forward(self, batch: Batch) -> Tensor:
        scores = torch.stack([member(batch) for member in self.members])
        return scores if self.training else scores.mean(0)

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        parts = scores if scores.dim() == 3 else scores[None]
        return torch.stack([self.members[0].loss(part, batch) for part in parts]).mean()

    def vectors(self, batch: Batch) -> Tensor:
        return torch.cat([member.vectors(batch) for member in self.members], 1)


def ensemble_size(trees: list[Tree]) -> int:
    """Averaging gains most on small sets, where it also costs least."""
    return 3 if sum(map(len, trees)) <= 500_000 else 1


def build_network(model: Any) -> TaskNetwork:
    """An untrained network for an estimator whose inputs and targets are settled."""
    members = [_single_network(model) for _ in range(model.networks_)]
    return Ensemble(members) if members[1:] else members[0]


def encoders_of(network: TaskNetwork) -> list[TreeEncoder]:
    return [module for module in network.modules() if isinstance(module, TreeEncoder)]


def _single_network(model: Any) -> TaskNetwork:
    vectorizer, built_in = model.vectorizer_, isinstance(model.encoder, str)
    size = vectorizer.embedding_size + vectorizer.features.dense_size
    if built_in:
        layer = ENCODERS[model._encoder_name()](size, model.hidden_size, **model._layer_options())
    else:
        layer = own_layer(model.encoder, size, model.hidden_size)
    embedding = TokenEmbedding(vectorizer.vocabulary, vectorizer.embedding_size)
    return model._head(TreeEncoder(embedding, layer, size, model.dropout, built_in))
