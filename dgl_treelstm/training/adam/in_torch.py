"""The update for any dtype and device. Nothing here waits for a GPU."""

import math

import torch
from torch import Tensor

from . import AVERAGE_POWER, BETA_1, BETA_2, EPSILON, State


def update_together(states: list[State], gradients: list[Tensor], step: int, lr: float, decay: float) -> None:
    """Update whole contiguous parameters of one dtype and device, whose rows are all at this step."""
    weights, means, squares, averages, steps = map(list, zip(*states, strict=True))
    clocks = [torch.full((), step, dtype=torch.float32, device=weights[0].device)] * len(states)
    torch._fused_adam_(
        weights, gradients, means, squares, [], clocks, lr=lr, beta1=BETA_1, beta2=BETA_2,
        weight_decay=decay, eps=EPSILON, amsgrad=False, maximize=False,
    )  # fmt: skip
    torch._foreach_lerp_(averages, weights, AVERAGE_POWER / (step + AVERAGE_POWER - 1))
    torch._foreach_add_(steps, 1)


def update_rows(state: State, rows: Tensor, values: Tensor, lr: float, decay: float) -> None:
    """A row may be listed several times. Each copy gets the summed gradient, and so the same result."""
    # `coalesce` would wait for the device to count the distinct rows.
    sums = torch.empty_like(state.weight).index_fill_(0, rows, 0).index_add_(0, rows, values)
    gradient, weight, mean, square, average, step = (part.index_select(0, rows) for part in (sums, *state))
    clock = step.add_(1).to(weight.dtype).view(-1, *[1] * (weight.dim() - 1))
    if decay:
        gradient.add_(weight, alpha=decay)
    mean.lerp_(gradient, 1 - BETA_1)
    square.lerp_(gradient.square_(), 1 - BETA_2)
    # These are β^step - 1, so the corrections' signs are made up for below.
    first, second = (clock.mul(math.log(beta)).expm1_() for beta in (BETA_1, BETA_2))
    weight.addcdiv_(mean, square.div(second.neg_()).sqrt_().add_(EPSILON).mul_(first), value=lr)
    average.addcdiv_(weight - average, clock + (AVERAGE_POWER - 1), value=AVERAGE_POWER)
    for part, new in zip(state, (weight, mean, square, average, step), strict=True):
        part.index_copy_(0, rows, new)
