"""Run parallel kernels on as many threads as torch uses."""

import os
import threading
from functools import cache

import numba
import torch

_IMPORTING_PROCESS = os.getpid()
_prepared = threading.local()  # numba keeps a count for each calling thread, and is slow to set it.


def thread_count() -> int:
    """Prepare numba's threads for the calling thread, and say how many parts to cut work into."""
    wanted = torch.get_num_threads()
    # GNU OpenMP does not survive a fork, and numba kills a child that tries it.
    if wanted == 1 or os.getpid() != _IMPORTING_PROCESS:
        return 1
    size = min(wanted, _start_threads())
    if getattr(_prepared, "size", 0) != size:
        numba.set_num_threads(size)
        _prepared.size = size
    return size


@cache
def _start_threads() -> int:
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(wanted)  # numba resets the OpenMP thread count when it starts.
    # The work-queue layer aborts the process when two Python threads enter it at once.
    return 1 if numba.threading_layer() == "workqueue" else numba.config.NUMBA_NUM_THREADS
