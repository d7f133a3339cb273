"""How time is measured, and on what."""

import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch

Record = dict[str, Any]
# Does the set-up, which is not timed, and returns the call to time.
Trial = Callable[[], Callable[[], Any]]


class Timing(TypedDict):
    """Seconds: the median, and the quartiles around it."""

    median: float
    low: float
    high: float
    calls: int


class Budget(NamedTuple):
    """Rounds go on until both are spent."""

    seconds: float
    rounds: int


def summary(seconds: list[float]) -> Timing:
    low, median, high = np.percentile(seconds, [25, 50, 75]).tolist()
    return Timing(median=median, low=low, high=high, calls=len(seconds))


def seconds_of(call: Callable[[], Any]) -> float:
    _wait_for_gpu()
    start = time.perf_counter()
    _result = call()  # Held, so that freeing it is not timed.
    _wait_for_gpu()
    return time.perf_counter() - start


def alternate(trials: Mapping[str, Trial], budget: Budget) -> dict[str, Timing]:
    """Time one call of each trial a round. The caller has warmed them up."""
    seconds: dict[str, list[float]] = {name: [] for name in trials}
    order, rounds, deadline = list(trials), 0, time.perf_counter() + budget.seconds
    shuffler = np.random.default_rng(0)
    while rounds < budget.rounds or time.perf_counter() < deadline:
        for name in order:
            seconds[name].append(seconds_of(trials[name]()))
        shuffler.shuffle(order)  # Nobody always inherits the same rival's caches.
        rounds += 1
    return {name: summary(times) for name, times in seconds.items()}


def warm_and_alternate(calls: Mapping[str, Callable[[], Any]], budget: Budget) -> dict[str, Timing]:
    """`alternate` for calls that need no set-up."""
    for call in calls.values():
        call()
    return alternate({name: partial(partial, call) for name, call in calls.items()}, budget)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@cache
def matmul_rate(device: torch.device, threads: int) -> float:
    """FLOP/s in float32: the median rate of the faster of a square product and a tall one."""
    scale = 4 if device.type == "cuda" else 1
    rates = []
    for shape in (1024, 1024, 1024), (4096, 304, 608):
        rows, inner, columns = (scale * size for size in shape)
        left, right, out = (
            torch.randn(size, device=device) for size in ((rows, inner), (inner, columns), (rows, columns))
        )
        with using_threads(threads):
            timing = warm_and_alternate({"mm": partial(torch.mm, left, right, out=out)}, Budget(0.25, 5))
        rates.append(2 * rows * inner * columns / timing["mm"]["median"])
    return max(rates)


def machine(device: torch.device) -> Record:
    packages = "dgl-treelstm", "torch", "dgl", "numba", "numpy", "pytorch-tree-lstm"
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"Python": platform.python_version()} | {name: version(name) for name in packages},
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.processor())} ({torch.backends.cpu.get_cpu_capability()})"


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
