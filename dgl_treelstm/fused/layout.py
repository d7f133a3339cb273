"""Turn a cell's wiring and DGL's frontiers into a schedule."""

from typing import NamedTuple

import numpy as np

from ..native.indexing import group
from ..native.jit import kernel
from .schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM, Schedule
from .wiring import Wiring


class Layout(NamedTuple):
    """A schedule, and where things lie in its buffers.

    The terms are: i, o and r for each row of the features; f for the rows in `forget_rows`; all four
    gates for each bias that is used alone, from `bias_term` on; and the products.
    """

    schedule: Schedule
    forget_rows: np.ndarray
    bias_term: int
    product_term: int
    term_count: int
    spans: np.ndarray  # like segments, but over all levels: one matrix product each for the weights' gradient
    exclusive: bool  # no term or memory is read twice, so gradients can take the terms' place


def lay_out(wiring: Wiring, order: np.ndarray, level_sizes: np.ndarray, feature_rows: int) -> Layout:
    """Plan the steps that `order` lists level by level."""
    tables, *rest = _lay_out(wiring, order, level_sizes, feature_rows)
    return Layout(Schedule(*tables), *rest)


@kernel
def _lay_out(wiring: Wiring, order: np.ndarray, level_sizes: np.ndarray, feature_rows: int) -> tuple:
    size, depth = len(order), len(level_sizes)
    levels = np.full(size + 1, -1)  # START comes before every level.
    done = 0
    for level in range(depth):
        for place in range(done, done + level_sizes[level]):
            levels[order[place]] = level
        done += level_sizes[level]
    level_starts, steps = group(levels[:size], depth)
    places = np.full(size + 1, size)
    for place in range(size):
        places[steps[place]] = place

    input_terms, input_forget_terms, forget_rows, bias_term, product_term = _place_inputs(
        wiring, steps, feature_rows
    )
    operands, product_terms, term_count, spans, segment_starts, segments = _place_products(
        wiring, levels, depth, product_term
    )
    # A step's input is one more of its terms.
    owners, terms = (
        np.arange(size + len(wiring.gate_steps)),
        np.empty(size + len(wiring.gate_steps), np.int64),
    )
    for place in range(size):
        terms[place] = input_terms[place]
    for entry, step in enumerate(wiring.gate_steps):
        owners[size + entry], terms[size + entry] = places[step], product_terms[wiring.gate_products[entry]]
    gate_starts, gate_terms = _lists(owners, terms, size)

    memory_starts, memories = group(_take(places, wiring.memory_steps), size)
    memory_places = np.empty(len(memories), np.int64)
    for place, memory in enumerate(memories):
        memory_places[memory] = place
    terms = _take(product_terms, wiring.forget_products)
    for entry, offset in enumerate(wiring.forget_offsets):
        terms[entry] += offset
    forget_starts, forget_terms = _lists(_take(memory_places, wiring.forget_memories), terms, len(memories))

    read_operands = _take(operands, wiring.read_products)
    use_starts, uses = _lists(_take(places, wiring.read_sources), read_operands, size + 1)
    read_starts, reads = _lists(read_operands, wiring.read_sources, len(operands))
    exclusive = (
        bias_term == product_term
        and 3 * len(gate_terms) + len(forget_terms) + len(forget_rows) == term_count
        and _all_differ(gate_terms, term_count)
        and _all_differ(forget_terms, term_count)
        and _all_differ(wiring.memory_sources, size + 1)
    )
    tables = (
        level_starts, steps, gate_starts, gate_terms, input_forget_terms, memory_starts,
        _take(wiring.memory_sources, memories), forget_starts, forget_terms, use_starts, uses, read_starts,
        reads, segment_starts, segments,
    )  # fmt: skip
    return tables, forget_rows, bias_term, product_term, term_count, spans, exclusive


@kernel
def _place_inputs(wiring: Wiring, steps: np.ndarray, feature_rows: int) -> tuple:
    """Number the input terms. Only steps with a memory need `W_f x`, which spares the leaves."""
    forget_terms, forget_rows = np.zeros(feature_rows, np.int64), np.empty(feature_rows, np.int64)
    count = 0
    for step in wiring.memory_steps:
        row = wiring.rows[step]
        if row >= 0 and forget_terms[row] == 0:
            forget_terms[row], forget_rows[count] = 3 * feature_rows + count, row
            count += 1
    bias_term = product_term = 3 * feature_rows + count
    gates, forgets = np.empty(len(steps), np.int64), np.empty(len(steps), np.int64)
    for place, step in enumerate(steps):
        row = wiring.rows[step]
        if row >= 0:
            gates[place], forgets[place] = 3 * row, forget_terms[row]
        else:
            gates[place] = bias_term + 4 * (-1 - row)
            forgets[place] = gates[place] + 3
            product_term = max(product_term, gates[place] + 4)
    return gates, forgets, forget_rows[:count], bias_term, product_term


@kernel
def _place_products(wiring: Wiring, levels: np.ndarray, depth: int, term: int) -> tuple:
    """Order the products by their blocks, then by level. Each runs as soon as its sources are done."""
    firsts, counts = wiring.product_first_blocks, wiring.product_block_counts
    ready = np.zeros(len(firsts), np.int64)
    for entry, product in enumerate(wiring.read_products):
        ready[product] = max(ready[product], levels[wiring.read_sources[entry]] + 1)
    order = group(ready, depth)[1]
    for keys in (counts, firsts):
        highest = 0
        for key in keys:
            highest = max(highest, key)
        order = _take(order, group(_take(keys, order), highest + 1)[1])

    operands, terms = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    spans, runs = np.empty((len(order), 5), np.int64), np.empty((len(order), 5), np.int64)
    run_levels = np.empty(len(order), np.int64)
    span = run = -1
    for operand, product in enumerate(order):
        first, count = firsts[product], counts[product]
        new_span = span < 0 or spans[span, BLOCK] != first or spans[span, BLOCKS] != count
        if new_span:
            span += 1
            _open_run(spans, span, operand, term, first, count)
        if new_span or run_levels[run] != ready[product]:
            run += 1
            run_levels[run] = ready[product]
            _open_run(runs, run, operand, term, first, count)
        spans[span, ROWS] += 1
        runs[run, ROWS] += 1
        operands[product], terms[product] = operand, term
        term += count
    segment_starts, by_level = group(run_levels[: run + 1], depth)
    segments = np.empty((run + 1, 5), np.int64)
    for segment, run in enumerate(by_level):
        for column in range(5):
            segments[segment, column] = runs[run, column]
    return operands, terms, term, spans[: span + 1], segment_starts, segments


@kernel
def _open_run(runs: np.ndarray, run: int, operand: int, term: int, first: int, count: int) -> None:
    runs[run, OPERAND], runs[run, ROWS], runs[run, TERM] = operand, 0, term
    runs[run, BLOCK], runs[run, BLOCKS] = first, count


@kernel
def _take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`values[indices]`, which numba compiles and runs more slowly."""
    taken = np.empty(len(indices), np.int64)
    for item, index in enumerate(indices):
        taken[item] = values[index]
    return taken


@kernel
def _lists(owners: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    starts, order = group(owners, count)
    return starts, _take(values, order)


@kernel
def _all_differ(values: np.ndarray, count: int) -> bool:
    seen = np.zeros(count, np.int64)
    for value in values:
        if seen[value]:
            return False
        seen[value] = 1
    return True
