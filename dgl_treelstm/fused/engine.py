"""The fused engine: whole frontiers, no copy of the states per level, and one backward pass for all cells."""

from typing import Any

import torch
from torch import Tensor

from .passes import Call, Passes, States
from .wiring import Weights


def propagate(passes: Passes, call: Call, feat: Tensor, weights: Weights) -> States:
    """Every node's `h`, and its `c` if asked."""
    if call.differentiated:
        return _Propagate.apply((passes, call), feat, *weights)
    return passes.run_forward(call, feat, weights)[0]


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[Passes, Call], feat: Tensor, *weights: Any) -> States:
        states, saved = job[0].run_forward(job[1], feat, Weights(*weights))
        ctx.job, ctx.spoiled, ctx.forms = job, False, _forms(feat, *weights, *saved)
        ctx.save_for_backward(feat, *weights, *saved)
        ctx.set_materialize_grads(False)
        return states

    @staticmethod
    def backward(ctx: Any, d_h: Tensor | None, d_c: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                'the fused engine has no second derivatives: build the layer with engine="plain"'
            )
        (passes, call), (feat, *saved) = ctx.job, ctx.saved_tensors
        weights, saved = Weights(*saved[: len(Weights._fields)]), saved[len(Weights._fields) :]
        ctx.maybe_clear_saved_tensors()  # Unless the graph is retained, each buffer goes after its last use.
        if _forms(feat, *weights, *saved) != ctx.forms:
            raise ValueError(
                "the features or the layer's weights changed their shape, dtype or device after the forward "
                "pass: call backward() first"
            )
        if ctx.spoiled:  # A second backward pass, after `retain_graph`.
            saved = list(_without_autocast(passes.run_forward, call, feat, weights)[1])
        ctx.spoiled = passes.overwrites_terms
        needs = ctx.needs_input_grad[1:]
        return None, *_without_autocast(passes.run_backward, call, feat, weights, saved, d_h, d_c, needs)


def _forms(*tensors: Tensor | None) -> list[tuple]:
    return [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors if tensor is not None]


def _without_autocast(run: Any, call: Call, feat: Tensor, *arguments: Any) -> Any:
    if not torch._C._is_any_autocast_enabled():
        return run(call, feat, *arguments)
    with torch.autocast(feat.device.type, enabled=False):
        return run(call, feat, *arguments)
