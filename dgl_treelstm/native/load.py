"""Notice other processes on our cores, and stop waiting threads from spinning meanwhile.

OpenMP's threads spin for milliseconds between two operations. That is fast on an idle machine, but on a busy
one they spin while the thread that they wait for has no core, which slows everything down tenfold.
"""

import os
import threading
import time
from typing import NamedTuple

import psutil
import torch

# The system counts in hundredths of a second, so a shorter look would be mostly noise.
_WINDOW_SECONDS = 0.15
# Any torch operation on this many numbers starts all the threads.
_THREADED_NUMBERS = 2**16
_MAX_HOLDERS = 16


class _Sample(NamedTuple):
    clock: float
    cores: int
    others: float  # the seconds that other processes have run on these cores


def _sample() -> _Sample:
    times = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(os.getpid())
        times = [core for number, core in enumerate(times) if number in allowed] or times
    busy = sum(core.user + core.system + getattr(core, "nice", 0) for core in times)
    return _Sample(time.monotonic(), len(times), busy - time.process_time())


class _Monitor:
    def __init__(self) -> None:
        self.last: _Sample | None = None
        self.due, self.has_room = 0.0, True
        self.release: threading.Event | None = None  # ends the threads that keep the spinning short
        self.lock = threading.Lock()

    def look(self, threads: int) -> None:
        last, now = self.last, _sample()
        self.last, self.due = now, now.clock + _WINDOW_SECONDS
        if last is None or last.cores != now.cores:
            return
        free = now.cores - (now.others - last.others) / max(now.clock - last.clock, _WINDOW_SECONDS)
        crowded = free < min(threads, now.cores) - 0.4
        self.has_room = not crowded or free > 1.6
        if crowded and self.release is None:
            self.release = threading.Event()
            for _ in range(min((now.cores - 1) // (threads - 1), _MAX_HOLDERS)):
                ready = threading.Event()
                threading.Thread(target=_hold_threads, args=(ready, self.release), daemon=True).start()
                ready.wait()  # A daemon that is inside torch when Python exits aborts the process.
        elif not crowded and self.release is not None:
            self.release.set()
            self.release = None


def _hold_threads(ready: threading.Event, release: threading.Event) -> None:
    """Own a sleeping set of OpenMP threads.

    GNU OpenMP spins only briefly while it has more threads than cores, and offers no other switch once it
    is loaded. Giving torch fewer threads instead would change its sums' rounding, and so the model.
    """
    try:
        torch.ones(_THREADED_NUMBERS, device="cpu")
    finally:
        ready.set()
    release.wait()


_monitor = _Monitor()


def has_room_for_threads(threads: int) -> bool:
    """Whether other processes have lately left us more than one core."""
    if time.monotonic() >= _monitor.due:
        with _monitor.lock:
            try:
                _monitor.look(threads)
            except OSError:  # Some sandboxes hide the load.
                _monitor.due = float("inf")
    return _monitor.has_room
