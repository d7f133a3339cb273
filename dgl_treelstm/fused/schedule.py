"""The tables that tell the gate kernels what to read.

A *step* is one LSTM step. A *product* multiplies an *operand*, the sum of some steps' hidden states, by
consecutive (H, H) *blocks* of recurrent weights. A *term* is one H-vector that is added into a
pre-activation: one block's share of a product, or a gate's share of `W x + b`. A *memory* is an
incoming `c` with its forget gate.
"""

from typing import NamedTuple

import numpy as np

# Columns of `Schedule.segments`.
OPERAND, ROWS, TERM, BLOCK, BLOCKS = range(5)


class Schedule(NamedTuple):
    """Steps, memories and operands, each numbered so that a level's are consecutive.

    Item `k` of a `*_starts` table and the next one bound the entries of `k` in the table after it.
    """

    level_starts: np.ndarray
    steps: np.ndarray  # each step's row in `h` and `c`
    gate_starts: np.ndarray
    gate_terms: np.ndarray  # per step: the terms for i, each followed in the buffer by o and r
    input_forget_terms: np.ndarray  # per step: the term that all its forget gates share
    memory_starts: np.ndarray
    memory_sources: np.ndarray  # per step: the rows of `c` that come in
    forget_starts: np.ndarray
    forget_terms: np.ndarray  # per memory: the other terms of its gate
    use_starts: np.ndarray
    uses: np.ndarray  # per step, then per given state: the operands that its `h` is part of
    read_starts: np.ndarray
    reads: np.ndarray  # per operand: the rows of `h` that it sums
    segment_starts: np.ndarray
    segments: np.ndarray  # per level: runs of operands that meet the same blocks
