"""The matrices that the kernels work on."""

from typing import Any, NamedTuple


class Buffers(NamedTuple):
    """The forward pass's matrices, all H wide."""

    weights: Any  # the blocks, one below another, as in `torch.nn.Linear`
    operands: Any
    terms: Any
    h: Any
    c: Any
    keep: Any = None  # dropout: what the nodes' updates are multiplied by


class Gradients(NamedTuple):
    """The loss's gradients for the buffers of the same names."""

    operands: Any
    terms: Any
    h: Any  # only what comes from outside, so only the graph's own nodes
    c: Any
