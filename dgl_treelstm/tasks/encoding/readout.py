"""From the nodes' states to one vector for each tree."""

import torch
from torch import Tensor
from torch.nn import functional

from ...nn.layers import BidirectionalTreeLSTM
from ...nn.transfer import to_device
from ...trees.forest import Forest
from .encoder import Encoded, TreeEncoder, take


def root_readout(encoder: TreeEncoder, encoded: Encoded, forest: Forest) -> Tensor:
    """As published: the root's bottom-up state, and the mean of the top-down states."""
    states, rows = encoded
    if encoder.direction == "down":
        return _pool(encoded, forest, "mean")
    if not isinstance(encoder.layer, BidirectionalTreeLSTM):
        return take(states, rows[forest.roots])
    up, down = states.chunk(2, 1)
    return torch.cat((take(up, rows[forest.roots]), _pool(Encoded(down, rows), forest, "mean")), 1)


def pooled_readout(encoder: TreeEncoder, encoded: Encoded, forest: Forest) -> Tensor:
    """The root's state, and the maximum and the mean of all, since little of a deep leaf reaches the root."""
    roots = take(encoded.states, encoded.rows[forest.roots])
    return torch.cat((roots, _pool(encoded, forest, "max"), _pool(encoded, forest, "mean")), 1)


def _pool(encoded: Encoded, forest: Forest, mode: str) -> Tensor:
    rows, starts = (to_device(part, encoded.states.device) for part in (encoded.rows, forest.starts[:-1]))
    return functional.embedding_bag(rows, encoded.states, starts, mode=mode)
