"""What the kernels are told about one group of trees."""

from typing import NamedTuple

from ...native.jit import inlined
from ...native.tiles import PANEL_WIDTH, WIDTH, Matrix

# The phases of the forward pass, then those of the backward one. Each reads what all threads wrote in the
# ones before. `walk` has their order.
PROJECT, SUM, MULTIPLY, GATES, OUTPUT = range(5)
CLEAR, GATES_BACKWARD, MULTIPLY_BACKWARD, WEIGHTS_BACKWARD, FORGET_BACKWARD = range(5, 10)


class Work(NamedTuple):
    """Sizes, and the addresses of kernels and of contiguous matrices. What is absent or unwanted is 0."""

    size: int  # H
    input_size: int
    multiply: int  # `matmul.multiply_part`, and its first argument
    blas: int
    phase: int  # the kernel that runs one part of a phase
    weight: int
    bias: int
    blocks: int
    second_bias: int
    start: int
    block_count: int
    layout: int
    feat: int
    keep: int
    operands: int
    terms: int
    c: int
    gathered: int  # room for the rows of `feat` that feed a forget gate
    packed: int  # the blocks as panels: each transposed for the forward pass, all as one for the backward
    pack: int  # `matmul.pack`, where a lane's first group must fill `packed`
    # The forward pass's own.
    h: int = 0
    out_h: int = 0  # the nodes' rows, which may be `h` itself
    out_c: int = 0
    # The backward pass's own. Gradients of weights are added to what is there.
    d_out_h: int = 0
    d_out_c: int = 0
    d_feat: int = 0
    d_operands: int = 0
    d_terms: int = 0  # may be `terms` itself
    d_c: int = 0
    d_gathered: int = 0
    d_weight: int = 0
    d_biases: int = 0
    d_blocks: int = 0
    d_start: int = 0
    slots: int = 0  # where each block lies in a sparse `d_blocks`
    uncleared: int = 0  # how many floats from `d_biases` on to zero first. If any, `d_weight` is overwritten.


@inlined
def matrix_at(address: int, width: int, row: int, row_step: int) -> Matrix:
    """The floats from a row of `width` on, read as rows of `row_step`."""
    return Matrix(address + 4 * row * width, row_step, 1)


def panel_floats(rows: int) -> int:
    """The room for one panel of a packed matrix."""
    return -(-rows // WIDTH) * WIDTH * PANEL_WIDTH


panel_floats_in_kernel = inlined(panel_floats)
