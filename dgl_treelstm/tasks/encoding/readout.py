"""From the nodes' states to one vector for each tree."""

import numpy as np
import torch
from torch import Tensor

from ...nn.layers import BidirectionalTreeLSTM
from ...trees.forest import Forest
from .encoder import Encoded, TreeEncoder, take
from .segments import pooled, weighted_sums


def root_readout(encoder: TreeEncoder, encoded: Encoded, forest: Forest) -> Tensor:
    """As published: the root's bottom-up state, and the mean of the top-down states."""
    states, rows = encoded
    if encoder.direction == "down":
        return _means(states, rows, forest)
    if not isinstance(encoder.layer, BidirectionalTreeLSTM):
        return take(states, rows[forest.roots])
    up, down = states.chunk(2, 1)
    return torch.cat((take(up, rows[forest.roots]), _means(down, rows, forest)), 1)


def pooled_readout(encoded: Encoded, forest: Forest) -> Tensor:
    """The root's state, and the maximum and the mean of all, since little of a deep leaf reaches the root."""
    return pooled(encoded.states, forest.starts, encoded.rows, encoded.rows[forest.parents < 0])


def _means(states: Tensor, rows: np.ndarray, forest: Forest) -> Tensor:
    return weighted_sums(
        states, forest.starts, rows, np.repeat(1 / forest.sizes, forest.sizes).astype(np.float32)
    )
