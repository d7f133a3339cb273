"""The gates in numba, for float32 on the CPU, with the gathers and the sums over children fused in."""

from typing import Any

import numpy as np

from ...native.jit import inlined, inner_kernel
from ...native.simd import LANES, flush, load, store, where_greater, zeros
from ..schedule import Buffers, Gradients, Schedule


@inlined
def _tanh(x: Any) -> Any:
    # A minimax fit on [-9, 9], within 2.2e-8. Past that, tanh is ±1 in float32.
    s = x * x
    above = (((1.341982717e-08 * s + 2.066126636e-05) * s + 3.498996307e-03) * s + 0.1338398047) * s + 1.0
    below = (((7.804731523e-07 * s + 3.291038749e-04) * s + 2.589020725e-02) * s + 0.4671730195) * s + 1.0
    return where_greater(s, 81.0, where_greater(x, 0.0, 1.0, -1.0), x * above / below)


@inlined
def _sigmoid(x: Any) -> Any:
    return 0.5 * _tanh(0.5 * x) + 0.5


@inlined
def _gates(plan: Schedule, terms: np.ndarray, step: int, column: int) -> tuple[Any, Any, Any]:
    a_i, a_o, a_r = zeros(), zeros(), zeros()
    for entry in range(plan.gate_starts[step], plan.gate_starts[step + 1]):
        term = plan.gate_terms[entry]
        a_i += load(terms, term, column)
        a_o += load(terms, term + 1, column)
        a_r += load(terms, term + 2, column)
    return _sigmoid(a_i), _sigmoid(a_o), _tanh(a_r)


@inlined
def _forget_gate(plan: Schedule, terms: np.ndarray, step: int, memory: int, column: int) -> Any:
    a_f = load(terms, plan.input_forget_terms[step], column)
    for entry in range(plan.forget_starts[memory], plan.forget_starts[memory + 1]):
        a_f += load(terms, plan.forget_terms[entry], column)
    return _sigmoid(a_f)


@inlined
def _deposit(matrix: np.ndarray, row: int, column: int, value: Any, overwrite: bool) -> None:
    store(matrix, row, column, value if overwrite else load(matrix, row, column) + value)


@inner_kernel
def forward(plan: Schedule, buffers: Buffers, first: int, end: int) -> None:
    """Compute `h` and `c` for the steps from `first` to `end`."""
    for step in range(first, end):
        row = plan.steps[step]
        for column in range(0, buffers.h.shape[1], LANES):
            i, o, r = _gates(plan, buffers.terms, step, column)
            c = i * r
            for memory in range(plan.memory_starts[step], plan.memory_starts[step + 1]):
                f = _forget_gate(plan, buffers.terms, step, memory, column)
                c += f * load(buffers.c, plan.memory_sources[memory], column)
            store(buffers.c, row, column, c)
            store(buffers.h, row, column, o * _tanh(c))


@inner_kernel
def backward(
    plan: Schedule, buffers: Buffers, grads: Gradients, first: int, end: int, left: int, right: int,
    overwrite: bool,
) -> None:  # fmt: skip
    """Pass the steps' gradients on to their terms and incoming memories, in the columns `left` to `right`.

    The gates are computed again, which is cheaper than storing them. With `overwrite`, `grads.terms`
    may be `buffers.terms` itself.
    """
    for step in range(first, end):
        row = plan.steps[step]
        for column in range(left, right, LANES):
            d_h = load(grads.h, row, column) if row < len(grads.h) else zeros()
            for use in range(plan.use_starts[step], plan.use_starts[step + 1]):
                d_h += load(grads.operands, plan.uses[use], column)
            d_h = flush(d_h)
            i, o, r = _gates(plan, buffers.terms, step, column)
            squashed = _tanh(load(buffers.c, row, column))
            d_c = flush(load(grads.c, row, column)) + d_h * o * (1.0 - squashed * squashed)
            d_i, d_o, d_r = d_c * r * i * (1.0 - i), d_h * squashed * o * (1.0 - o), d_c * i * (1.0 - r * r)
            for entry in range(plan.gate_starts[step], plan.gate_starts[step + 1]):
                term = plan.gate_terms[entry]
                _deposit(grads.terms, term, column, d_i, overwrite)
                _deposit(grads.terms, term + 1, column, d_o, overwrite)
                _deposit(grads.terms, term + 2, column, d_r, overwrite)
            if plan.memory_starts[step] == plan.memory_starts[step + 1]:
                continue
            d_shared = zeros()
            for memory in range(plan.memory_starts[step], plan.memory_starts[step + 1]):
                source = plan.memory_sources[memory]
                f = _forget_gate(plan, buffers.terms, step, memory, column)
                d_f = d_c * load(buffers.c, source, column) * (f * (1.0 - f))
                d_shared += d_f
                _deposit(grads.c, source, column, d_c * f, False)
                for entry in range(plan.forget_starts[memory], plan.forget_starts[memory + 1]):
                    _deposit(grads.terms, plan.forget_terms[entry], column, d_f, overwrite)
            _deposit(grads.terms, plan.input_forget_terms[step], column, d_shared, overwrite)
