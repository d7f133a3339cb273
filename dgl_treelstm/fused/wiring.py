"""What a cell tells the fused engine: its weights, and its equations on one batch."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

# In `Wiring.rows`, for a step without features.
BIAS_ALONE, SECOND_BIAS_ALONE = -1, -2


class Weights(NamedTuple):
    """A cell's parameters as the fused engine takes them."""

    input: Tensor  # (4H, X)
    bias: Tensor  # (4H,)
    blocks: Tensor  # (blocks, H, H)
    second_bias: Tensor | None = None  # (4H,)
    # (2, given, H), or (2, H) for one: states that no step computes. They are numbered after the last step.
    start: Tensor | None = None


class Wiring(NamedTuple):
    """Which linear maps feed which gates, in the words of `schedule`.

    The graph's nodes are the first steps. Arrays that share a prefix run side by side, in any order.

    Take Child-Sum, with the blocks U_i, U_o, U_r and U_f, on a root 0 with the children 1 and 2. Product 0
    is [U_i U_o U_r](h_1 + h_2), product 1 is U_f h_1, and product 2 is U_f h_2::

        rows = [0, 1, 2]                    levels = [1, 0, 0]
        memory_sources = [1, 2]             memory_steps = [0, 0]
        product_first_blocks = [0, 3, 3]    product_block_counts = [3, 1, 1]
        read_sources = [1, 2, 1, 2]         read_products = [0, 0, 1, 2]
        gate_products = [0]                 gate_steps = [0]
        forget_products = [1, 2]            forget_offsets = [0, 0]    forget_memories = [0, 1]
    """

    rows: np.ndarray  # per step: its row of the features, or a bias alone
    levels: np.ndarray  # per step: higher than those of all the steps that it reads
    memory_sources: np.ndarray  # the source's c passes a forget gate into the step
    memory_steps: np.ndarray
    product_first_blocks: np.ndarray
    product_block_counts: np.ndarray
    read_sources: np.ndarray  # the source's h is summed into the product's operand
    read_products: np.ndarray
    gate_products: np.ndarray  # the product's first three blocks feed the step's i, o and r
    gate_steps: np.ndarray
    forget_products: np.ndarray  # the product's block at this offset feeds the memory's forget gate
    forget_offsets: np.ndarray
    forget_memories: np.ndarray
