"""Run parallel kernels on as many threads as torch uses, and make way when other processes want the cores."""

import os
from functools import cache

import numba
import torch
from llvmlite import binding

from . import load

_IMPORTING_PROCESS = os.getpid()


def part_count() -> int:
    """How many parts to cut work into. The load has no say in it, so it changes no rounding."""
    wanted = torch.get_num_threads()
    # GNU OpenMP does not survive a fork, and numba kills a child that tries it.
    if wanted == 1 or os.getpid() != _IMPORTING_PROCESS:
        return 1
    return min(wanted, _start_threads())


def thread_count() -> int:
    """How many threads should run the parts right now."""
    count = part_count()
    return count if count > 1 and load.has_room_for_threads(count) else 1


@cache
def pool_address() -> int:
    """numba's thread pool, for `addresses.call_in_parts`, once `thread_count` has allowed several."""
    return binding.address_of_symbol("numba_parallel_for")


@cache
def _start_threads() -> int:
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(wanted)  # numba resets the OpenMP thread count when it starts.
    # The work-queue layer aborts the process when two Python threads enter it at once.
    return 1 if numba.threading_layer() == "workqueue" else numba.config.NUMBA_NUM_THREADS
