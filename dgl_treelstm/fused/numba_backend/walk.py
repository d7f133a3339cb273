"""The order of a pass's phases, and who runs them."""

from functools import cache
from itertools import chain

import numpy as np

from ...native.addresses import call, call_in_parts, integers_at, record_at, tables_at
from ...native.jit import address_of, inlined, inner_kernel
from ...native.threads import pool_address, thread_count
from ..layout import SIZES_AT, Sizes, Tables
from ..schedule import BLOCKS, ROWS
from .work import (
    CLEAR,
    FORGET_BACKWARD,
    GATES,
    GATES_BACKWARD,
    MULTIPLY,
    MULTIPLY_BACKWARD,
    OUTPUT,
    PROJECT,
    SUM,
    WEIGHTS_BACKWARD,
    Work,
)

# Below this many numbers in the states, or this many multiply-adds, waking threads costs more than it saves.
_THREADED_STATES = 5_000
_THREADED_MULTIPLY_ADDS = 1_500_000
# Fewer rows than this take as long, since the time goes into reading the weights.
_FREE_ROWS = 4
_WORK_BYTES = 8 * len(Work._fields)


def run(works: list[Work], lane_starts: list[int], parts: int, is_backward: bool) -> None:
    """Walk through the groups: either side by side in several lanes, or with each phase cut into parts.

    A lane is a range of groups. The results depend on the lanes and parts, but not on the threads.
    """
    # The kernels read where the lanes start, then the works.
    listed = np.fromiter(chain(lane_starts, *works), np.int64)
    lanes = len(lane_starts) - 1
    threads = thread_count() if lanes > 1 or parts > 1 else 1
    pool = pool_address() if threads > 1 else 0
    _run_lanes(listed, lanes, _walk_address(), pool, threads, parts, int(is_backward))


@cache
def _walk_address() -> int:
    return address_of(_walk, *[0] * 7)


@inner_kernel
def _run_lanes(
    listed: np.ndarray, lanes: int, walk: int, pool: int, threads: int, parts: int, is_backward: int
) -> None:
    address = np.int64(listed.ctypes.data)
    if pool and lanes > 1:
        call_in_parts(pool, threads, lanes, walk, address, 0, 1, 1, is_backward)
    else:
        for lane in range(lanes):
            call(walk, address, pool, threads, parts, is_backward, lane, lanes)


@inner_kernel
def _walk(listed: int, pool: int, threads: int, parts: int, is_backward: int, lane: int, lanes: int) -> None:
    for group in range(integers_at(listed)[lane], integers_at(listed)[lane + 1]):
        address = listed + 8 * (lanes + 1) + _WORK_BYTES * group
        work = record_at(Work, address)
        tables, sizes = tables_at(Tables, work.layout), record_at(Sizes, work.layout + 8 * SIZES_AT)
        size, job = work.size, (work.phase, address, pool, threads, parts)
        multiplied = sizes.feature_rows * work.input_size + is_backward * sizes.operands * size
        is_large = 4 * size * multiplied >= _THREADED_MULTIPLY_ADDS
        _run_phase(job, CLEAR if is_backward else PROJECT, 0, is_large)
        for turn in range(sizes.levels):
            level = sizes.levels - 1 - turn if is_backward else turn
            rows = blocks = 0
            for run in range(5 * tables.segment_starts[level], 5 * tables.segment_starts[level + 1], 5):
                rows += tables.segments[run + ROWS]
                blocks += max(tables.segments[run + ROWS], _FREE_ROWS) * tables.segments[run + BLOCKS]
            states = (tables.level_starts[level + 1] - tables.level_starts[level]) * size
            if is_backward:
                _run_phase(job, GATES_BACKWARD, level, states >= _THREADED_STATES)
                _run_phase(job, MULTIPLY_BACKWARD, level, blocks * size * size >= _THREADED_MULTIPLY_ADDS)
            else:
                _run_phase(job, SUM, level, rows * size >= 2 * _THREADED_STATES)
                _run_phase(job, MULTIPLY, level, blocks * size * size >= _THREADED_MULTIPLY_ADDS)
                _run_phase(job, GATES, level, states >= _THREADED_STATES)
        if is_backward:
            _run_phase(job, WEIGHTS_BACKWARD, 0, is_large)
            _run_phase(job, FORGET_BACKWARD, 0, is_large)
        elif work.out_h != work.h or work.out_c:
            _run_phase(job, OUTPUT, 0, sizes.nodes * size >= 4 * _THREADED_STATES)


@inlined
def _run_phase(job: tuple, phase: int, level: int, is_large: bool) -> None:
    kernel, work, pool, threads, parts = job
    if is_large and pool:
        call_in_parts(pool, threads, parts, kernel, work, phase, level)
    else:
        count = parts if is_large else 1
        for part in range(count):
            call(kernel, work, phase, level, part, count)
