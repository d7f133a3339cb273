"""How time is measured, and what a section of the report is.

A section is a function from a `Run` to table rows. Its docstring is its title, and the note under that.
"""

import math
import multiprocessing
import random
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from .workloads import Workloads

Row = dict[str, Any]
# Does the set-up, which is not timed, and returns the call to time.
Trial = Callable[[], Callable[[], Any]]
Sampler = Callable[[], float]


class Timing(NamedTuple):
    """Seconds: the median, and the quartiles around it."""

    low: float
    median: float
    high: float
    calls: int

    @classmethod
    def of(cls, seconds: list[float]) -> "Timing":
        return cls(*np.percentile(seconds, [25, 50, 75]).tolist(), len(seconds))


@dataclass(frozen=True)
class Run:
    """What every section is given."""

    workloads: Workloads
    device: torch.device
    rows: str = ""
    rivals: Collection[str] | None = None

    def wants(self, row: object) -> bool:
        return bool(re.search(self.rows, str(row)))

    def size(self, full: Any, quick: Any) -> Any:
        return quick if self.workloads.quick else full

    def race(
        self, samplers: Mapping[str, Sampler], seconds: float, allowance: float = math.inf
    ) -> dict[str, Timing]:
        """Take turns for three rounds, and on until `seconds` have passed. The caller has warmed them up.

        A sampler that has used up its `allowance` of seconds rests.
        """
        found: dict[str, list[float]] = {name: [] for name in samplers}
        rounds, deadline, shuffler = 0, time.perf_counter() + self.size(seconds, 0), random.Random(0)
        while rounds < self.size(3, quick=1) or time.perf_counter() < deadline:
            # Shuffled, so that nobody always inherits the same rival's caches.
            for name in shuffler.sample(list(samplers), len(samplers)):
                if sum(found[name]) < allowance:
                    found[name].append(samplers[name]())
            rounds += 1
        return {name: Timing.of(times) for name, times in found.items()}

    def race_calls(self, calls: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, Timing]:
        """Warm up and race calls that need no set-up."""
        for call in calls.values():
            call()
        return self.race({name: sampler(lambda call=call: call) for name, call in calls.items()}, seconds)


def seconds_of(call: Callable[[], Any]) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    _result = call()  # Freed after the clock stops.
    wait()
    return time.perf_counter() - start


def sampler(trial: Trial) -> Sampler:
    return lambda: seconds_of(trial())


def speed_up(timings: Mapping[str, Timing], ours: str, *rivals: str) -> float | None:
    """How many times as fast `ours` is as the fastest of the rivals, if any of them ran."""
    theirs = [timings[name].median for name in rivals if name in timings]
    return min(theirs) / timings[ours].median if theirs else None


def fresh_processes() -> Any:
    """A multiprocessing context whose children have the library imported, and have run nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.estimators"])
    return context
