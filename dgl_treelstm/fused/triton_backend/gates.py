"""The gates in Triton, for float32 on a GPU, with the gathers and the sums over children fused in.

A program takes `COLUMNS` columns of one step. The tables are int64, so every offset is too.
"""

import triton
import triton.language as tl

from ..schedule import Schedule
from .buffers import Buffers, Gradients

COLUMNS = tl.constexpr(256)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    decay, s = tl.exp(-2.0 * tl.abs(x)), x * x
    far = (1.0 - decay) / (1.0 + decay)
    # Near zero that difference cancels, and the series is as exact as float32.
    near = x * (1.0 + s * (-1 / 3 + s * (2 / 15 - s * (17 / 315))))
    return tl.where(s < 0.04, near, tl.where(x < 0.0, -far, far))


@triton.jit
def _sigmoid(x: tl.tensor) -> tl.tensor:
    return 1.0 / (1.0 + tl.exp(-x))


@triton.jit
def _gates(plan: Schedule, terms: tl.tensor, step: tl.tensor, inside: tl.tensor, size: tl.constexpr) -> tuple:
    a_i = tl.full((COLUMNS,), 0.0, tl.float32)
    a_o, a_r = a_i, a_i
    for entry in range(tl.load(plan.gate_starts + step), tl.load(plan.gate_starts + step + 1)):
        term = terms + tl.load(plan.gate_terms + entry) * size
        a_i += tl.load(term, inside)
        a_o += tl.load(term + size, inside)
        a_r += tl.load(term + 2 * size, inside)
    return _sigmoid(a_i), _sigmoid(a_o), _tanh(a_r)


@triton.jit
def _forget_gate(
    plan: Schedule, terms: tl.tensor, step: tl.tensor, memory: tl.tensor, inside: tl.tensor,
    size: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    a_f = tl.load(terms + tl.load(plan.input_forget_terms + step) * size, inside)
    for entry in range(tl.load(plan.forget_starts + memory), tl.load(plan.forget_starts + memory + 1)):
        a_f += tl.load(terms + tl.load(plan.forget_terms + entry) * size, inside)
    return _sigmoid(a_f)


@triton.jit
def _deposit(target: tl.tensor, value: tl.tensor, inside: tl.tensor, overwrite: tl.tensor) -> None:
    if overwrite != 0:
        tl.store(target, value, inside)
    else:
        tl.atomic_add(target, value, inside, sem="relaxed")


@triton.jit(do_not_specialize=["first"])
def forward(first: tl.int64, plan: Schedule, buffers: Buffers, size: tl.constexpr) -> None:
    """Compute `h` and `c` for the steps from `first` on."""
    step = first + tl.program_id(0)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    inside, terms = columns < size, buffers.terms + columns
    i, o, r = _gates(plan, terms, step, inside, size)
    own = tl.load(plan.steps + step) * size + columns
    c = i * r
    if buffers.keep is not None:
        c *= tl.load(buffers.keep + own, inside)
    for memory in range(tl.load(plan.memory_starts + step), tl.load(plan.memory_starts + step + 1)):
        source = tl.load(plan.memory_sources + memory) * size + columns
        c += _forget_gate(plan, terms, step, memory, inside, size) * tl.load(buffers.c + source, inside)
    tl.store(buffers.c + own, c, inside)
    tl.store(buffers.h + own, o * _tanh(c), inside)


@triton.jit(do_not_specialize=["first", "outside_rows", "overwrite"])
def backward(
    first: tl.int64, plan: Schedule, buffers: Buffers, grads: Gradients, outside_rows: tl.int64,
    overwrite: tl.int32, size: tl.constexpr,
) -> None:  # fmt: skip
    """Pass the gradients of the steps from `first` on to their terms and incoming memories.

    `grads.h` has `outside_rows` rows. With `overwrite`, `grads.terms` may be `buffers.terms` itself.
    """
    step = first + tl.program_id(0)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    inside, terms, d_terms = columns < size, buffers.terms + columns, grads.terms + columns
    row = tl.load(plan.steps + step)
    own = row * size + columns
    d_h = tl.load(grads.h + own, inside & (own < outside_rows * size), 0.0)
    for use in range(tl.load(plan.use_starts + step), tl.load(plan.use_starts + step + 1)):
        d_h += tl.load(grads.operands + tl.load(plan.uses + use) * size + columns, inside)
    i, o, r = _gates(plan, terms, step, inside, size)
    squashed = _tanh(tl.load(buffers.c + own, inside))
    d_c = tl.load(grads.c + own, inside) + d_h * o * (1.0 - squashed * squashed)
    d_i, d_o, d_r = d_c * r * i * (1.0 - i), d_h * squashed * o * (1.0 - o), d_c * i * (1.0 - r * r)
    if buffers.keep is not None:
        keep = tl.load(buffers.keep + own, inside)
        d_i, d_r = d_i * keep, d_r * keep
    for entry in range(tl.load(plan.gate_starts + step), tl.load(plan.gate_starts + step + 1)):
        d_term = d_terms + tl.load(plan.gate_terms + entry) * size
        _deposit(d_term, d_i, inside, overwrite)
        _deposit(d_term + size, d_o, inside, overwrite)
        _deposit(d_term + 2 * size, d_r, inside, overwrite)
    first_memory, end_memory = tl.load(plan.memory_starts + step), tl.load(plan.memory_starts + step + 1)
    d_shared = tl.full((COLUMNS,), 0.0, tl.float32)
    for memory in range(first_memory, end_memory):
        source = tl.load(plan.memory_sources + memory) * size + columns
        f = _forget_gate(plan, terms, step, memory, inside, size)
        d_f = d_c * tl.load(buffers.c + source, inside) * (f * (1.0 - f))
        d_shared += d_f
        tl.atomic_add(grads.c + source, d_c * f, inside, sem="relaxed")
        for entry in range(tl.load(plan.forget_starts + memory), tl.load(plan.forget_starts + memory + 1)):
            _deposit(d_terms + tl.load(plan.forget_terms + entry) * size, d_f, inside, overwrite)
    if first_memory < end_memory:
        _deposit(d_terms + tl.load(plan.input_forget_terms + step) * size, d_shared, inside, overwrite)
