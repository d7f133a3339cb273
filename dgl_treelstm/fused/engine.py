"""The fused engine: whole frontiers, no copy of the states per level, and one backward pass for all cells."""

from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor

from .backend import Backend
from .choice import backend_for
from .frontiers import FrontierGraph
from .layout import Layout, lay_out
from .schedule import Buffers, Gradients
from .wiring import Weights, Wiring


class Job(NamedTuple):
    wiring: Wiring
    nodes: int
    sparse: bool
    with_memory: bool
    autocast: torch.dtype | None


def propagate(job: Job, feat: Tensor, weights: Weights) -> tuple[Tensor, Tensor | None]:
    """Every node's `h`, and its `c` if asked."""
    if feat.dtype in (torch.float16, torch.bfloat16):
        # The memory adds up over a whole tree, which needs float32.
        wide: Any = [weight if weight is None else weight.float() for weight in weights]
        h, c = _run(job, feat.float(), Weights(*wide))
        return h.to(feat.dtype), c if c is None else c.to(feat.dtype)
    return _run(job, feat, weights)


def _run(job: Job, feat: Tensor, weights: Weights) -> tuple[Tensor, Tensor | None]:
    if torch.is_grad_enabled():
        return _Propagate.apply(job, feat, *weights)
    return _ForwardPass(job, feat, weights).results()


class _ForwardPass:
    """One run of `prop_nodes_topo`, which leaves `backend` and `buffers` behind."""

    def __init__(self, job: Job, feat: Tensor, weights: Weights) -> None:
        self.job, self.feat, self.weights = job, feat, weights
        dgl.prop_nodes_topo(FrontierGraph(job.wiring, self._lay_out), None, self._reduce)

    def _lay_out(self, order: np.ndarray, level_sizes: np.ndarray) -> None:
        feat, weights = self.feat, self.weights
        layout = lay_out(self.job.wiring, order, level_sizes, feat.shape[0])
        blocks = weights.blocks.flatten(0, 1).contiguous()
        self.backend = backend = backend_for(blocks)(layout, blocks, self.job.autocast)
        states = len(order) + (weights.start is not None)
        heights = len(layout.schedule.read_starts) - 1, layout.term_count, states, states
        self.buffers = buffers = Buffers(blocks, *map(backend.empty, heights))
        if weights.start is not None:
            buffers.h[-1], buffers.c[-1] = weights.start
        backend.project(buffers.terms, feat, weights.input, weights.biases)
        if (alone := _lone_biases(layout, buffers.terms)) is not None:
            alone.copy_(weights.biases[: len(alone)])
        self.bound = backend.bind(buffers)

    def _reduce(self, level: int) -> None:
        self.backend.forward(self.bound, level)

    def results(self) -> tuple[Tensor, Tensor | None]:
        # The caller may change these in place. The backward pass reads `c`, but not `h`.
        (*_, h, c), nodes = self.buffers, self.job.nodes
        h = h if h.shape[0] == nodes else h[:nodes].clone()
        return h, c[:nodes].clone() if self.job.with_memory else None


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job, feat: Tensor, *weights: Any) -> tuple[Tensor, Tensor | None]:
        done = _ForwardPass(job, feat, Weights(*weights))
        buffers = done.buffers
        ctx.job, ctx.backend, ctx.terms_overwritten = job, done.backend, False
        ctx.save_for_backward(buffers.operands, buffers.terms, buffers.c, feat, *weights)
        ctx.set_materialize_grads(False)
        return done.results()

    @staticmethod
    def backward(ctx: Any, d_h: Tensor | None, d_c: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                'the fused engine has no second derivatives: build the layer with engine="plain"'
            )
        operands, terms, c, feat, *saved = ctx.saved_tensors
        job, backend, weights = ctx.job, ctx.backend, Weights(*saved)
        ctx.maybe_clear_saved_tensors()  # Unless the graph is retained, each buffer goes after its last use.
        with torch.autocast(feat.device.type, enabled=False):
            buffers = Buffers(weights.blocks.flatten(0, 1).contiguous(), operands, terms, c, c)
            if ctx.terms_overwritten:  # A second backward pass, after `retain_graph`.
                buffers = _ForwardPass(job, feat, weights).buffers
            ctx.terms_overwritten = backend.overwrites_terms
            grads = _walk_back(backend, buffers, c.new_zeros(1, backend.size) if d_h is None else d_h, d_c)
            needs_feat, needs_weight, _, needs_blocks, needs_start = ctx.needs_input_grad[1:]
            d_start = _start_gradients(backend, grads) if needs_start else None
            operands, d_terms = buffers.operands, grads.terms
            del terms, c, buffers, grads
            d_blocks = _block_gradients(backend, operands, d_terms, job.sparse) if needs_blocks else None
            del operands
            d_feat = backend.empty(*feat.shape) if needs_feat else None
            d_weight = backend.empty(*weights.input.shape) if needs_weight else None
            d_biases = weights.biases.new_zeros(weights.biases.shape)
            backend.project_backward(d_terms, feat, weights.input, d_feat, d_weight, d_biases)
            if (alone := _lone_biases(backend.layout, d_terms)) is not None:
                d_biases[: len(alone)] += alone
            return None, d_feat, d_weight, d_biases, d_blocks, d_start


def _lone_biases(layout: Layout, terms: Tensor) -> Tensor | None:
    """The terms of the biases that steps without features use, if there are any."""
    if layout.product_term == layout.bias_term:
        return None
    return terms[layout.bias_term : layout.product_term].view(-1, 4 * terms.shape[1])


def _walk_back(backend: Backend, buffers: Buffers, d_h: Tensor, d_c: Tensor | None) -> Gradients:
    d_terms = buffers.terms if backend.overwrites_terms else backend.empty(buffers.terms.shape[0]).zero_()
    grads = Gradients(
        backend.empty(buffers.operands.shape[0]),
        d_terms,
        d_h.contiguous(),
        backend.empty(buffers.c.shape[0]).zero_(),
    )
    if d_c is not None:
        grads.c[: len(d_c)] = d_c
    bound = backend.bind(buffers), backend.bind(grads)
    for level in reversed(range(len(backend.layout.schedule.level_starts) - 1)):
        backend.backward(*bound, level)
    return grads


def _block_gradients(backend: Backend, operands: Tensor, d_terms: Tensor, sparse: bool) -> Tensor:
    count, size, touched = backend.block_count, backend.size, len(backend.touched_blocks)
    out = backend.empty((touched if sparse else count) * size)
    if touched < count and not sparse:
        out.zero_()
    backend.block_gradients(out, sparse, operands, d_terms)
    out = out.view(-1, size, size)
    if not sparse:
        return out
    indices = backend.sparse_indices[None].clone()  # The gradient outlives the tables, and may be changed.
    return torch.sparse_coo_tensor(
        indices, out, (count, size, size), is_coalesced=True, check_invariants=False
    )


def _start_gradients(backend: Backend, grads: Gradients) -> Tensor:
    return torch.stack((grads.operands[backend.start_uses].sum(0), grads.c[-1]))
