"""The gates in numba, for float32 on the CPU, with the gathers and the sums over children fused in."""

from typing import Any

from ...native.jit import inlined, merged
from ...native.simd import LANES, flush, load, prefetch, store, where_greater, zeros
from .work import Work

Rows = tuple[int, int]  # a matrix's address and width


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
def _gates(tables: Any, terms: Rows, step: int, column: int) -> tuple[Any, Any, Any]:
    a_i, a_o, a_r = zeros(), zeros(), zeros()
    for entry in range(tables.gate_starts[step], tables.gate_starts[step + 1]):
        term = tables.gate_terms[entry]
        a_i += load(terms, term, column)
        a_o += load(terms, term + 1, column)
        a_r += load(terms, term + 2, column)
    return _sigmoid(a_i), _sigmoid(a_o), _tanh(a_r)


@inlined
def _forget_gate(tables: Any, terms: Rows, step: int, memory: int, column: int) -> Any:
    a_f = load(terms, tables.input_forget_terms[step], column)
    for entry in range(tables.forget_starts[memory], tables.forget_starts[memory + 1]):
        a_f += load(terms, tables.forget_terms[entry], column)
    return _sigmoid(a_f)


@inlined
def _fetch(tables: Any, terms: Rows, memories: Rows, step: int, column: int) -> None:
    """Bring near what a later step will touch. It lies in no order that the processor could guess."""
    prefetch(memories, tables.steps[step], column)
    prefetch(terms, tables.input_forget_terms[step], column)
    for entry in range(tables.gate_starts[step], tables.gate_starts[step + 1]):
        for gate in range(3):
            prefetch(terms, tables.gate_terms[entry] + gate, column)
    first, end = tables.memory_starts[step], tables.memory_starts[step + 1]
    for memory in range(first, end):
        prefetch(memories, tables.memory_sources[memory], column)
    for entry in range(tables.forget_starts[first], tables.forget_starts[end]):
        prefetch(terms, tables.forget_terms[entry], column)


@inlined
def deposit(matrix: Rows, row: int, column: int, value: Any, overwrite: bool) -> None:
    store(matrix, row, column, value if overwrite else load(matrix, row, column) + value)


@merged
def forward(work: Work, tables: Any, nodes: int, first: int, end: int) -> None:
    """Compute `h` and `c` for the steps from `first` to `end`."""
    size = work.size
    terms, memories = (work.terms, size), (work.c, size)
    for step in range(first, end):
        row = tables.steps[step]
        for column in range(0, size, LANES):
            if step + 1 < end:
                _fetch(tables, terms, memories, step + 1, column)
                prefetch((work.h, size), tables.steps[step + 1], column)
            i, o, r = _gates(tables, terms, step, column)
            c = i * r
            if work.keep and row < nodes:
                c = c * load((work.keep, size), row, column)
            for memory in range(tables.memory_starts[step], tables.memory_starts[step + 1]):
                f = _forget_gate(tables, terms, step, memory, column)
                c += f * load(memories, tables.memory_sources[memory], column)
            store(memories, row, column, c)
            store((work.h, size), row, column, o * _tanh(c))


@merged
def backward(work: Work, tables: Any, nodes: int, step: int, upcoming: int, left: int, right: int) -> None:
    """Pass a step's gradients on to its terms and incoming memories, in the columns `left` to `right`.

    The gates are computed again, which is cheaper than storing them.
    """
    size, row, overwrite = work.size, tables.steps[step], work.d_terms == work.terms
    terms, memories, d_terms, d_memories = (
        (work.terms, size),
        (work.c, size),
        (work.d_terms, size),
        (work.d_c, size),
    )
    for column in range(left, right, LANES):
        _fetch(tables, terms, memories, upcoming, column)
        if not overwrite:
            _fetch(tables, d_terms, d_memories, upcoming, column)
        prefetch(d_memories, tables.steps[upcoming], column)
        prefetch((work.d_out_h, size), tables.steps[upcoming], column)
        d_h = load((work.d_out_h, size), row, column) if work.d_out_h and row < nodes else zeros()
        for use in range(tables.use_starts[step], tables.use_starts[step + 1]):
            d_h += load((work.d_operands, size), tables.uses[use], column)
        d_h = flush(d_h)
        i, o, r = _gates(tables, terms, step, column)
        squashed = _tanh(load(memories, row, column))
        d_c = flush(load(d_memories, row, column)) + d_h * o * (1.0 - squashed * squashed)
        d_update = d_c * load((work.keep, size), row, column) if work.keep and row < nodes else d_c
        d_i, d_r = d_update * r * i * (1.0 - i), d_update * i * (1.0 - r * r)
        d_o = d_h * squashed * o * (1.0 - o)
        for entry in range(tables.gate_starts[step], tables.gate_starts[step + 1]):
            term = tables.gate_terms[entry]
            deposit(d_terms, term, column, d_i, overwrite)
            deposit(d_terms, term + 1, column, d_o, overwrite)
            deposit(d_terms, term + 2, column, d_r, overwrite)
        if tables.memory_starts[step] == tables.memory_starts[step + 1]:
            continue
        d_shared = zeros()
        for memory in range(tables.memory_starts[step], tables.memory_starts[step + 1]):
            source = tables.memory_sources[memory]
            f = _forget_gate(tables, terms, step, memory, column)
            d_f = d_c * load(memories, source, column) * (f * (1.0 - f))
            d_shared += d_f
            deposit(d_memories, source, column, d_c * f, False)
            for entry in range(tables.forget_starts[memory], tables.forget_starts[memory + 1]):
                deposit(d_terms, tables.forget_terms[entry], column, d_f, overwrite)
        deposit(d_terms, tables.input_forget_terms[step], column, d_shared, overwrite)
