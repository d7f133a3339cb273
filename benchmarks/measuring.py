"""How time is measured, and on what."""

import math
import multiprocessing
import os
import platform
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch

from dgl_treelstm.fused.numba_backend.batch import Projection, project
from dgl_treelstm.native.threads import thread_count

Record = dict[str, Any]
# Does the set-up, which is not timed, and returns the call to time.
Trial = Callable[[], Callable[[], Any]]
# A first call this long counts as a sample: warming up is a small part of it, and repeats are dear.
LONG_CALL_SECONDS = 1.0


class Timing(TypedDict):
    """Seconds: the median, and the quartiles around it."""

    median: float
    low: float
    high: float
    calls: int


class Budget(NamedTuple):
    """Rounds go on until `seconds` and `rounds` are spent. Past `allowance` seconds a contender rests."""

    seconds: float
    rounds: int
    allowance: float = math.inf


def summary(seconds: list[float]) -> Timing:
    low, median, high = np.percentile(seconds, [25, 50, 75]).tolist()
    return Timing(median=median, low=low, high=high, calls=len(seconds))


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The call's result, and its seconds."""
    _wait_for_gpu()
    start = time.perf_counter()
    result = call()
    _wait_for_gpu()
    return result, time.perf_counter() - start


def seconds_of(call: Callable[[], Any]) -> float:
    return timed(call)[1]


def seconds_of_trial(trial: Trial) -> float:
    return seconds_of(trial())


def alternate(
    samplers: Mapping[str, Callable[[], float]], budget: Budget, warm_ups: Mapping[str, float] | None = None
) -> dict[str, Timing]:
    """Take one time from each sampler a round. The caller has warmed them up, in `warm_ups` seconds."""
    seconds: dict[str, list[float]] = {name: [] for name in samplers}
    for name, warm_up in (warm_ups or {}).items():
        if warm_up > LONG_CALL_SECONDS:
            seconds[name].append(warm_up)
    rounds, deadline, shuffler = 0, time.perf_counter() + budget.seconds, random.Random(0)
    while rounds < budget.rounds or time.perf_counter() < deadline:
        # Shuffled, so that nobody always inherits the same rival's caches.
        for name in shuffler.sample(list(samplers), len(samplers)):
            if sum(seconds[name]) < budget.allowance:
                seconds[name].append(samplers[name]())
        rounds += 1
    return {name: summary(times) for name, times in seconds.items()}


def warm_and_alternate(calls: Mapping[str, Callable[[], Any]], budget: Budget) -> dict[str, Timing]:
    """`alternate` for calls that need no set-up."""
    for call in calls.values():
        call()
    return alternate({name: partial(seconds_of, call) for name, call in calls.items()}, budget)


def fresh_processes() -> Any:
    """A multiprocessing context whose children have the library imported, and have run nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dgl_treelstm.estimators"])
    return context


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@cache
def matmul_rates(device: torch.device, threads: int) -> dict[str, float]:
    """FLOP/s in float32, of torch and of our kernel: the faster of a square product and a tall one."""
    scale = 4 if device.type == "cuda" else 1
    rates: dict[str, float] = {}
    for shape in (1024, 1024, 1152), (4096, 304, 576):
        rows, inner, columns = (scale * size for size in shape)
        left, right, out = (
            torch.randn(size, device=device) for size in ((rows, inner), (inner, columns), (rows, columns))
        )
        with using_threads(threads):
            calls: dict[str, Any] = {"torch": partial(torch.mm, left, right, out=out)}
            if device.type == "cpu":
                # Our product is reached as the i, o and r terms of a projection without forget gates.
                size, none = columns // 3, np.empty(0, np.int64)
                weight, biases = np.ones((4 * size, inner), np.float32), np.ones((4, size), np.float32)
                job = Projection(out.view(-1, size).numpy(), left.numpy(), weight, biases, none, weight[:0])
                calls["ours"] = partial(project, job, False, thread_count())
            timings = warm_and_alternate(calls, Budget(0.4, 5))
        for name, timing in timings.items():
            rates[name] = max(rates.get(name, 0), 2 * rows * inner * columns / timing["median"])
    return rates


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
