"""What a cell tells the fused engine: its weights, and its equations on one batch."""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Weights(NamedTuple):
    """A cell's parameters as the fused engine takes them."""

    input: Tensor  # (4H, X)
    biases: Tensor  # (kinds, 4H); the first kind goes with `input`
    blocks: Tensor  # (blocks, H, H)
    start: Tensor | None = None  # (2, H): the h and c that wiring calls by the number after its last step


class Wiring(NamedTuple):
    """Which linear maps feed which gates, in the words of `schedule`.

    The graph's nodes are the first steps. Arrays that share a prefix run side by side, in any order.

    Take Child-Sum, with the blocks U_i, U_o, U_r and U_f, on a root 0 with the children 1 and 2. Product 0
    is [U_i U_o U_r](h_1 + h_2), product 1 is U_f h_1, and product 2 is U_f h_2::

        product_first_blocks = [0, 3, 3]    product_block_counts = [3, 1, 1]
        read_sources = [1, 2, 1, 2]         read_products = [0, 0, 1, 2]
        gate_products = [0]                 gate_steps = [0]
        memory_sources = [1, 2]             memory_steps = [0, 0]
        forget_products = [1, 2]            forget_offsets = [0, 0]    forget_memories = [0, 1]
    """

    rows: np.ndarray  # per step: its row of the features, or -1 - k for bias k alone
    earlier_steps: np.ndarray  # each must be done before the later step beside it
    later_steps: np.ndarray
    memory_sources: np.ndarray
    memory_steps: np.ndarray
    product_first_blocks: np.ndarray
    product_block_counts: np.ndarray
    read_sources: np.ndarray  # the step's h is summed into the product's operand
    read_products: np.ndarray
    gate_products: np.ndarray  # the product's first three blocks feed the step's i, o and r
    gate_steps: np.ndarray
    forget_products: np.ndarray  # the product's block at this offset feeds the memory's forget gate
    forget_offsets: np.ndarray
    forget_memories: np.ndarray
