"""The gates in torch, for any dtype and device."""

from torch import Tensor


def remembered(a_f: Tensor, c: Tensor) -> Tensor:
    """What a forget gate with pre-activation `a_f` lets through of an incoming memory `c`."""
    return a_f.sigmoid() * c


def step(a_ior: Tensor, memory: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """`(h, c)` from the joined pre-activations of i, o and r, and the sum of what was remembered."""
    a_i, a_o, a_r = a_ior.chunk(3, dim=-1)
    c = a_i.sigmoid() * a_r.tanh() + memory
    return a_o.sigmoid() * c.tanh(), c
