"""From a batch's labels and features to its nodes' states."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...nn.edge_index import EdgeIndex, ordered_edges
from ...nn.layers import BOTTOM_UP_LAYERS, BidirectionalTreeLSTM, Layer, TopDownTreeLSTM, sibling_places
from ...nn.plain import rows_of
from ...trees.forest import Forest
from .examples import Batch
from .sharing import merge_repeats
from .vocabulary import OWN, PRETRAINED, Vocabulary

ENCODERS: dict[str, Any] = BOTTOM_UP_LAYERS | {
    "top-down": TopDownTreeLSTM,
    "bidirectional": BidirectionalTreeLSTM,
}


def take(matrix: Tensor, rows: np.ndarray) -> Tensor:
    return matrix.index_select(0, torch.from_numpy(rows).to(matrix.device))


class LabelEmbedding(nn.Module):
    """The input for each vocabulary entry. The learned table has a sparse gradient."""

    pretrained: Tensor

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("pretrained", torch.zeros(1 + len(vocabulary.words), size))
        self.learned = nn.Parameter(torch.zeros(vocabulary.learned_rows, size))

    @torch.no_grad()
    def initialise(self, vocabulary: Vocabulary, vectors: np.ndarray | None) -> None:
        """Start a label from its pretrained vector, or else from noise of about that size."""
        if vectors is not None:
            self.pretrained[1:] = torch.from_numpy(vectors)
        entries = vocabulary.entries(vocabulary.labels)
        rows = entries[entries[:, PRETRAINED] == 0, OWN]
        scale = 1.0 if vectors is None else 0.5 * float(vectors.std())
        self.learned[rows] = scale * torch.randn(len(rows), self.size)

    def forward(self, entries: np.ndarray) -> Tensor:
        columns = torch.from_numpy(entries).to(self.learned.device)
        learned = nn.functional.embedding(columns[:, OWN:], self.learned, padding_idx=0, sparse=True).sum(1)
        return learned + self.pretrained[columns[:, PRETRAINED]] if len(self.pretrained) > 1 else learned


class TreeEncoder(nn.Module):
    """An embedding and a layer. Without features, repeated subtrees or paths are computed once."""

    def __init__(self, embedding: LabelEmbedding, layer: Layer, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding, self.layer, self.dropout = embedding, layer, nn.Dropout(dropout)
        self.output_size = layer.output_size

    def forward(self, batch: Batch, wanted: np.ndarray | None = None) -> tuple[Tensor, np.ndarray]:
        """Distinct states, and the row among them of each node in `wanted`, by default of every node.

        `wanted` is a mask that holds its nodes' ancestors too.
        """
        forest, layer = batch.forest, self.layer
        wanted = np.ones(len(forest.parents), bool) if wanted is None else wanted
        feat, inputs = self._inputs(batch)
        if layer.direction == "down":
            return _propagate(layer, _edges_down(forest, wanted), feat, inputs[wanted])
        edges = ordered_edges(len(wanted), *forest.edges())
        if not isinstance(layer, BidirectionalTreeLSTM):
            states, rows = _propagate(layer, edges, feat, inputs)
            return states, rows[wanted]
        states, rows = _propagate(layer.up, edges, feat, inputs)
        h_up, places = take(states, rows[wanted]), sibling_places(edges)[wanted]
        h_down, _ = layer.descend(_edges_down(forest, wanted), feat, inputs[wanted], h_up, places)
        return torch.cat((h_up, h_down), 1), np.arange(len(h_up))

    def per_tree(self, batch: Batch) -> Tensor:
        """A vector for each tree: the root's bottom-up state, and the mean of the top-down states."""
        states, rows = self(batch)
        forest, bidirectional = batch.forest, isinstance(self.layer, BidirectionalTreeLSTM)
        if self.layer.direction == "up" and not bidirectional:
            return take(states, rows[forest.roots])
        up, down = states.chunk(2, 1) if bidirectional else (states[:, :0], states)
        nodes, starts = (torch.from_numpy(part).to(states.device) for part in (rows, forest.starts[:-1]))
        mean = nn.functional.embedding_bag(nodes, down, starts, mode="mean")
        return torch.cat((take(up, rows[forest.roots]), mean), 1)

    def _inputs(self, batch: Batch) -> tuple[Tensor, np.ndarray]:
        """A table of distinct inputs, and each node's row in it."""
        labels = self.embedding(batch.entries)
        if batch.features is None:
            return self.dropout(labels), batch.rows
        joined = torch.cat((rows_of(labels, batch.rows), torch.from_numpy(batch.features).to(labels)), 1)
        return self.dropout(joined), np.arange(len(joined))


def _propagate(layer: Layer, edges: EdgeIndex, feat: Tensor, inputs: np.ndarray) -> tuple[Tensor, np.ndarray]:
    edges, inputs, rows = merge_repeats(edges, inputs)
    return layer.propagate(edges, feat, inputs)[0], rows


def _edges_down(forest: Forest, wanted: np.ndarray) -> EdgeIndex:
    numbers, parents = np.cumsum(wanted) - 1, forest.parents[wanted]
    children = np.flatnonzero(parents >= 0)
    return EdgeIndex(len(parents), numbers[parents[children]], children, np.zeros(len(children), np.int64))
