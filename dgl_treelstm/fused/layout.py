"""Turn a cell's wiring into a schedule, packed in one array."""

from collections import namedtuple
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..native.indexing import bound, empty, filled, group, group_values, numbered, take
from ..native.jit import fixed_types, inlined, kernel, merged
from .schedule import BLOCK, BLOCKS, OPERAND, ROWS, TERM, Schedule
from .wiring import Wiring


class Sizes(NamedTuple):
    """How much a layout holds.

    The terms are: i, o and r for each row of the features; f for the rows in `forget_rows`; all four
    gates for each bias that is used alone, from `bias_term` on; and the products.
    """

    nodes: int
    steps: int
    given: int  # states that follow the steps' in `h` and `c`
    levels: int
    feature_rows: int
    operands: int
    spans: int
    bias_term: int
    product_term: int
    terms: int
    exclusive: int  # no term or memory is read twice, so gradients can take the terms' place


# The tables of a packed layout. It begins with where each one starts and the last ends, then its `Sizes`.
# Segments and spans lie flat there, five numbers each.
Tables = namedtuple("Tables", (*Schedule._fields, "forget_rows", "spans"))  # type: ignore[misc]
SIZES_AT = len(Tables._fields) + 1
_HEADER = SIZES_AT + len(Sizes._fields)


class Layout(NamedTuple):
    """A packed layout as arrays. The numbers are as in `Sizes`."""

    schedule: Schedule
    forget_rows: np.ndarray
    bias_term: int
    product_term: int
    term_count: int
    spans: np.ndarray  # like segments, but over all levels: one matrix product each for the weights' gradient
    exclusive: bool
    sizes: Sizes


def sizes_of(packed: np.ndarray) -> Sizes:
    return Sizes._make(packed[SIZES_AT:_HEADER].tolist())


def spans_of(packed: np.ndarray) -> np.ndarray:
    return packed[packed[SIZES_AT - 2] :].reshape(-1, 5)


def touched_blocks(spans: np.ndarray) -> np.ndarray:
    """The blocks that some product meets, in order."""
    firsts = spans[:, BLOCK]
    ends = np.bincount(firsts + spans[:, BLOCKS])
    return np.flatnonzero((np.bincount(firsts, minlength=len(ends)) - ends).cumsum())


def unpack(packed: np.ndarray) -> Layout:
    starts, sizes = packed[:SIZES_AT].tolist(), sizes_of(packed)
    *lists, segments, forget_rows, _ = (packed[first:end] for first, end in pairwise(starts))
    schedule = Schedule._make([*lists, segments.reshape(-1, 5)])
    terms = sizes.bias_term, sizes.product_term, sizes.terms
    return Layout(schedule, forget_rows, *terms, spans_of(packed), bool(sizes.exclusive), sizes)


@fixed_types
@kernel
def lay_out(wiring: Wiring, nodes: int, feature_rows: int, given: int) -> np.ndarray:
    """Order the steps, memories and products by level, and number the terms."""
    size, depth = len(wiring.levels), bound(wiring.levels)
    level_starts, steps = group(wiring.levels, depth)
    places = numbered(size + given)
    for place in range(size):
        places[steps[place]] = place

    # A step's input is one more of its terms.
    owners, terms = numbered(size + len(wiring.gate_steps)), empty(size + len(wiring.gate_steps))
    input_forget_terms, forget_rows, bias_term, product_term = _place_inputs(
        wiring, steps, feature_rows, terms
    )
    operands, product_terms, term_count, spans, segment_starts, segments = _place_products(
        wiring, depth, product_term
    )
    for entry in range(len(wiring.gate_steps)):
        owners[size + entry] = places[wiring.gate_steps[entry]]
        terms[size + entry] = product_terms[wiring.gate_products[entry]]
    gate_starts, gate_terms = group_values(owners, terms, size)

    memory_starts, memories = group(take(places, wiring.memory_steps), size)
    memory_places = empty(len(memories))
    for place in range(len(memories)):
        memory_places[memories[place]] = place
    terms = take(product_terms, wiring.forget_products)
    for entry in range(len(terms)):
        terms[entry] += wiring.forget_offsets[entry]
    owners = take(memory_places, wiring.forget_memories)
    forget_starts, forget_terms = group_values(owners, terms, len(memories))

    read_operands = take(operands, wiring.read_products)
    use_starts, uses = group_values(take(places, wiring.read_sources), read_operands, size + given)
    read_starts, reads = group_values(read_operands, wiring.read_sources, len(operands))
    exclusive = (
        bias_term == product_term
        and 3 * len(gate_terms) + len(forget_terms) + len(forget_rows) == term_count
        and _all_differ(gate_terms, term_count)
        and _all_differ(forget_terms, term_count)
        and _all_differ(wiring.memory_sources, size + given)
    )
    tables = (
        level_starts, steps, gate_starts, gate_terms, input_forget_terms, memory_starts,
        take(wiring.memory_sources, memories), forget_starts, forget_terms, use_starts, uses, read_starts,
        reads, segment_starts, segments, forget_rows, spans,
    )  # fmt: skip
    sizes = (
        nodes, size, given, depth, feature_rows, len(operands), len(spans) // 5, bias_term, product_term,
        term_count, 1 if exclusive else 0,
    )  # fmt: skip
    return _pack(tables, sizes)


@merged
def _pack(tables: tuple, sizes: tuple) -> np.ndarray:
    end = _HEADER
    for table in tables:
        end += len(table)
    packed, end = empty(end), _HEADER
    for number in range(len(sizes)):
        packed[SIZES_AT + number] = sizes[number]
    for number in range(len(tables)):
        table, packed[number] = tables[number], end
        room = packed[end:]
        for entry in range(len(table)):
            room[entry] = table[entry]
        end += len(table)
    packed[len(tables)] = end
    return packed


@merged
def _place_inputs(wiring: Wiring, steps: np.ndarray, feature_rows: int, gates: np.ndarray) -> tuple:
    """Number the input terms, those of i in `gates`. Only steps with a memory need `W_f x`: no leaf does."""
    forget_terms, forget_rows = filled(feature_rows, 0), empty(feature_rows)
    count = 0
    for memory in range(len(wiring.memory_steps)):
        row = wiring.rows[wiring.memory_steps[memory]]
        if row >= 0 and forget_terms[row] == 0:
            forget_terms[row], forget_rows[count] = 3 * feature_rows + count, row
            count += 1
    bias_term = product_term = 3 * feature_rows + count
    forgets = empty(len(steps))
    for place in range(len(steps)):
        row = wiring.rows[steps[place]]
        if row >= 0:
            gates[place], forgets[place] = 3 * row, forget_terms[row]
        else:
            gates[place] = bias_term + 4 * (-1 - row)
            forgets[place] = gates[place] + 3
            product_term = max(product_term, gates[place] + 4)
    return forgets, forget_rows[:count], bias_term, product_term


@merged
def _place_products(wiring: Wiring, depth: int, term: int) -> tuple:
    """Order the products by their blocks, then by level. Each runs as soon as its sources are done."""
    firsts, counts = wiring.product_first_blocks, wiring.product_block_counts
    ready = filled(len(firsts), 0)
    for entry in range(len(wiring.read_products)):
        product, source = wiring.read_products[entry], wiring.read_sources[entry]
        if source < len(wiring.levels):
            ready[product] = max(ready[product], wiring.levels[source] + 1)
    order = group(ready, depth)[1]
    for keys in (counts, firsts):
        order = group_values(take(keys, order), order, bound(keys))[1]

    operands, terms, run_levels = empty(len(order)), empty(len(order)), empty(len(order))
    spans, runs = empty(5 * len(order)), empty(5 * len(order))
    span = run = -5
    for operand in range(len(order)):
        product = order[operand]
        first, count = firsts[product], counts[product]
        new_span = span < 0 or spans[span + BLOCK] != first or spans[span + BLOCKS] != count
        if new_span:
            span += 5
            _open_run(spans, span, operand, term, first, count)
        if new_span or ready[product] != ready[order[operand - 1]]:
            run += 5
            run_levels[run // 5] = ready[product]
            _open_run(runs, run, operand, term, first, count)
        spans[span + ROWS] += 1
        runs[run + ROWS] += 1
        operands[product], terms[product] = operand, term
        term += count
    segment_starts, by_level = group(run_levels[: run // 5 + 1], depth)
    segments = empty(run + 5)
    for entry in range(run + 5):
        segments[entry] = runs[5 * by_level[entry // 5] + entry % 5]
    return operands, terms, term, spans[: span + 5], segment_starts, segments


@inlined
def _open_run(runs: np.ndarray, run: int, operand: int, term: int, first: int, count: int) -> None:
    runs[run + OPERAND], runs[run + ROWS], runs[run + TERM] = operand, 0, term
    runs[run + BLOCK], runs[run + BLOCKS] = first, count


@kernel
def _all_differ(values: np.ndarray, count: int) -> bool:
    seen = filled(count, 0)
    for item in range(len(values)):
        if seen[values[item]]:
            return False
        seen[values[item]] = 1
    return True
