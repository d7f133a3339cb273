"""The fused engine: whole frontiers, no copy of the states per level, and one backward pass for all cells."""

from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor

from ..cells import LSTMCell, Weights, Wiring
from ..gates.schedule import Buffers, Gradients
from ..links import Links
from .backend import Backend
from .choice import backend_for
from .frontiers import FrontierGraph
from .layout import lay_out


class _Job(NamedTuple):
    wiring: Wiring
    nodes: int
    sparse: bool
    with_memory: bool
    autocast: torch.dtype | None


def propagate(
    cell: LSTMCell,
    links: Links,
    feat: Tensor,
    inputs: np.ndarray | None,
    with_memory: bool,
    autocast: torch.dtype | None,
) -> tuple[Tensor, Tensor | None]:
    """Every node's `h`, and its `c` if asked. `inputs` is as in the plain engine."""
    wiring = cell.wiring(links, np.arange(links.size) if inputs is None else inputs)
    job, weights = _Job(wiring, links.size, cell.sparse, with_memory, autocast), cell.weights()
    if feat.dtype in (torch.float16, torch.bfloat16):
        # The memory adds up over a whole tree, which needs float32.
        wide: Any = [weight if weight is None else weight.float() for weight in weights]
        h, c = _run(job, feat.float(), Weights(*wide))
        return h.to(feat.dtype), c if c is None else c.to(feat.dtype)
    return _run(job, feat, weights)


def _run(job: _Job, feat: Tensor, weights: Weights) -> tuple[Tensor, Tensor | None]:
    if torch.is_grad_enabled():
        return _Propagate.apply(job, feat, *weights)
    return _ForwardPass(job, feat, weights).results()


class _ForwardPass:
    """One run of `prop_nodes_topo`, which leaves `backend` and `buffers` behind."""

    def __init__(self, job: _Job, feat: Tensor, weights: Weights) -> None:
        self.job, self.feat, self.weights = job, feat, weights
        dgl.prop_nodes_topo(FrontierGraph(job.wiring, self._lay_out), None, self._reduce)

    def _lay_out(self, order: np.ndarray, level_sizes: np.ndarray) -> None:
        feat, weights, rows = self.feat, self.weights, self.feat.shape[0]
        layout = lay_out(self.job.wiring, order, level_sizes, rows)
        blocks = weights.blocks.flatten(0, 1).contiguous()
        self.backend = backend = backend_for(blocks)(layout, blocks, self.job.autocast)
        states = len(order) + (weights.start is not None)
        heights = len(layout.schedule.read_starts) - 1, layout.term_count, states, states
        self.buffers = buffers = Buffers(blocks, *map(backend.empty, heights))
        if weights.start is not None:
            buffers.h[-1], buffers.c[-1] = weights.start
        gates, forgets, biases = _input_terms(backend, buffers.terms, rows)
        split = 3 * backend.size, backend.size
        (w_ior, w_f), (b_ior, b_f) = (
            weights.input.T.split_with_sizes(split, 1),
            weights.biases[0].split_with_sizes(split),
        )
        backend.matmul(gates, feat, w_ior, b_ior)
        backend.matmul(forgets, feat.index_select(0, backend.forget_rows), w_f, b_f)
        if biases is not None:
            biases.copy_(weights.biases[: len(biases)])
        self.bound = backend.bind(buffers)

    def _reduce(self, level: int) -> None:
        self.backend.forward(self.bound, level)

    def results(self) -> tuple[Tensor, Tensor | None]:
        # The caller may change these in place. The backward pass reads `c`, but not `h`.
        (*_, h, c), nodes = self.buffers, self.job.nodes
        return h if h.shape[0] == nodes else h[:nodes].clone(), c[
            :nodes
        ].clone() if self.job.with_memory else None


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: _Job, feat: Tensor, *weights: Any) -> tuple[Tensor, Tensor | None]:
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
            d_blocks = (
                _block_gradients(backend, operands, d_terms, weights.blocks, job.sparse)
                if needs_blocks
                else None
            )
            del operands
            d_inputs = _input_gradients(backend, d_terms, feat, weights, needs_feat, needs_weight)
            return None, *d_inputs, d_blocks, d_start


def _input_terms(backend: Backend, terms: Tensor, feature_rows: int) -> tuple[Tensor, Tensor, Tensor | None]:
    """The terms from the features for i, o and r, those for f, and the biases that are used alone, if any."""
    layout, size = backend.layout, backend.size
    alone = layout.product_term > layout.bias_term
    return (
        terms[: 3 * feature_rows].view(feature_rows, 3 * size),
        terms[3 * feature_rows : layout.bias_term],
        terms[layout.bias_term : layout.product_term].view(-1, 4 * size) if alone else None,
    )


def _walk_back(backend: Backend, buffers: Buffers, d_h: Tensor, d_c: Tensor | None) -> Gradients:
    d_terms = buffers.terms if backend.overwrites_terms else backend.empty(len(buffers.terms)).zero_()
    grads = Gradients(
        backend.empty(len(buffers.operands)), d_terms, d_h.contiguous(), backend.empty(len(buffers.c)).zero_()
    )
    if d_c is not None:
        grads.c[: len(d_c)] = d_c
    bound = backend.bind(buffers), backend.bind(grads)
    for level in reversed(range(len(backend.layout.schedule.level_starts) - 1)):
        backend.backward(*bound, level)
    return grads


def _input_gradients(
    backend: Backend, d_terms: Tensor, feat: Tensor, weights: Weights, needs_feat: bool, needs_weight: bool
) -> tuple[Tensor | None, Tensor | None, Tensor]:
    gates, forgets, biases = _input_terms(backend, d_terms, len(feat))
    split, rows = 3 * backend.size, backend.forget_rows
    d_feat = d_weight = None
    if needs_weight:
        d_weight = weights.input.new_empty(weights.input.shape)
        backend.matmul(d_weight[:split], gates.T, feat)
        backend.matmul(d_weight[split:], forgets.T, feat.index_select(0, rows))
    if needs_feat:
        d_feat = backend.matmul(backend.empty(*feat.shape), gates, weights.input[:split])
        through_forgets = backend.empty(len(rows), feat.shape[1])
        d_feat.index_add_(0, rows, backend.matmul(through_forgets, forgets, weights.input[split:]))
    d_biases = torch.zeros_like(weights.biases)
    torch.cat((gates.sum(0), forgets.sum(0)), out=d_biases[0])
    if biases is not None:
        d_biases[: len(biases)] += biases
    return d_feat, d_weight, d_biases


def _block_gradients(
    backend: Backend, operands: Tensor, d_terms: Tensor, blocks: Tensor, sparse: bool
) -> Tensor:
    count, size = len(blocks), backend.size
    out = backend.empty((len(backend.touched_blocks) if sparse else count) * size)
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
