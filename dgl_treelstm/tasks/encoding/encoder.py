"""From a batch to its nodes' states."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...nn.cells import TreeCell
from ...nn.edge_index import EdgeIndex, ordered_edges
from ...nn.layers import BOTTOM_UP_LAYERS, BidirectionalTreeLSTM, TopDownTreeLSTM, TreeLayer, sibling_places
from ...transfer import to_device
from ...trees.forest import Direction, Forest
from ...trees.graphs import forest_graph
from .embedding import TokenEmbedding
from .examples import Batch
from .sharing import merge_repeats

ENCODERS: dict[str, Any] = BOTTOM_UP_LAYERS | {
    "top-down": TopDownTreeLSTM,
    "bidirectional": BidirectionalTreeLSTM,
}


class Encoded(NamedTuple):
    """Distinct states, and each node's row among them."""

    states: Tensor
    rows: np.ndarray


class TreeEncoder(nn.Module):
    """An embedding and a layer. Our own layers compute repeated subtrees, or paths, only once."""

    def __init__(
        self, embedding: TokenEmbedding, layer: Any, input_size: int, dropout: float, built_in: bool
    ) -> None:
        super().__init__()
        self.embedding, self.layer, self.dropout = embedding, layer, nn.Dropout(dropout)
        self.built_in, self.output_size = built_in, _output_size(layer, input_size)
        self.direction: Direction = getattr(layer, "direction", "up")

    def forward(self, batch: Batch, wanted: np.ndarray | None = None) -> Encoded:
        """The states of the nodes in `wanted`, a mask that holds their ancestors too. By default of all."""
        forest, layer = batch.forest, self.layer
        feat, feat_rows = self.inputs(batch)
        if not self.built_in:
            states = _checked(
                layer(forest_graph(forest, self.direction), take(feat, feat_rows)), len(feat_rows)
            )
            return Encoded(states, np.arange(len(states)) if wanted is None else np.flatnonzero(wanted))
        nodes = slice(None) if wanted is None else wanted
        if self.direction == "down":
            return _propagate(layer, _edges_down(forest, nodes), feat, feat_rows[nodes])
        edges = ordered_edges(len(feat_rows), *forest.edges())
        if not isinstance(layer, BidirectionalTreeLSTM):
            states, rows = _propagate(layer, edges, feat, feat_rows)
            return Encoded(states, rows[nodes])
        states, rows = _propagate(layer.up, edges, feat, feat_rows)
        h_up, places = take(states, rows[nodes]), sibling_places(edges)[nodes]
        h_down, _ = layer.descend(_edges_down(forest, nodes), feat, feat_rows[nodes], h_up, places)
        return Encoded(torch.cat((h_up, h_down), 1), np.arange(len(h_up)))

    def inputs(self, batch: Batch) -> tuple[Tensor, np.ndarray]:
        """A table of distinct inputs, and each node's row in it."""
        feat, rows = self.embedding(batch), batch.rows
        if batch.features is not None:
            features = to_device(batch.features, feat.device).to(feat.dtype)
            feat, rows = torch.cat((take(feat, rows), features), 1), np.arange(len(rows))
        return self.dropout(feat) if self.training else feat, rows


def take(matrix: Tensor, rows: np.ndarray) -> Tensor:
    return matrix.index_select(0, to_device(rows, matrix.device))


def own_layer(encoder: Any, input_size: int, hidden_size: int) -> Any:
    """The layer for a user's `encoder`: a layer, a cell, or a function of the two sizes that makes one."""
    layer = copy.deepcopy(encoder) if isinstance(encoder, nn.Module) else encoder(input_size, hidden_size)
    if not isinstance(layer, nn.Module):
        raise ValueError(f"encoder must make a layer or a TreeCell, but made a {type(layer).__name__}")
    if getattr(layer, "input_size", input_size) != input_size:
        raise ValueError(
            f"the encoder takes inputs of size {layer.input_size}, but these trees give {input_size}: "
            "pass a function of (input_size, hidden_size) that makes it"
        )
    return TreeLayer(layer) if isinstance(layer, TreeCell) else layer


@torch.no_grad()
def _output_size(layer: Any, input_size: int) -> int:
    """What a layer says, or else what it gives for a tree of two nodes."""
    if hasattr(layer, "output_size"):
        return layer.output_size
    graph = forest_graph(Forest(np.array([-1, 0]), np.array([0, 2])), getattr(layer, "direction", "up"))
    states = copy.deepcopy(layer).eval()(
        graph, torch.zeros(2, input_size).to(next(layer.parameters(), torch.zeros(0)))
    )
    return _checked(states, 2).shape[1]


def _checked(states: Any, nodes: int) -> Tensor:
    if not isinstance(states, Tensor) or states.dim() != 2 or len(states) != nodes:
        raise ValueError("the encoder, called as layer(graph, feat), must return a row for each node")
    return states


def _propagate(layer: Any, edges: EdgeIndex, feat: Tensor, feat_rows: np.ndarray) -> Encoded:
    edges, feat_rows, rows = merge_repeats(edges, feat_rows)
    return Encoded(layer.propagate(edges, feat, feat_rows)[0], rows)


def _edges_down(forest: Forest, nodes: np.ndarray | slice) -> EdgeIndex:
    parents, numbers = forest.parents[nodes], np.empty_like(forest.parents)
    numbers[nodes] = np.arange(len(parents))
    children = np.flatnonzero(parents >= 0)
    return EdgeIndex(len(parents), numbers[parents[children]], children, np.zeros(len(children), np.int64))
