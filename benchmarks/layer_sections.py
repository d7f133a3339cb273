"""The sections that time layers against their peers."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import torch

from .contest import LAYERS, Case, Contest, rivals_for
from .measuring import Budget, Record, alternate, matmul_rate, using_threads
from .names import MODES, PLAIN
from .settings import Settings

GRID_SHAPES = ("INEX", "CRAFT", "dependency", "syntax", "chain")


def targets(settings: Settings) -> Iterator[Record]:
    """The cells that have a speed target of their own."""
    for case in _target_cases(settings):
        rivals = rivals_for(case, settings.device)
        if case.shape == "long chain":  # The plain engine takes seconds here, and no target needs it.
            rivals = [name for name in rivals if name != PLAIN]
        yield _time(case, rivals, settings, settings.budget(1))


def grid(settings: Settings) -> Iterator[Record]:
    """Every layer, with one axis at a time moved from the base case."""
    moves = [
        *({"batch": batch} for batch in (1, 25, 256)),
        *({"hidden": hidden} for hidden in (32, 400)),
        *({"shape": shape} for shape in GRID_SHAPES),
        {"one_thread": True},
    ]
    cases = _in_both_modes([Case(layer, **move) for layer in LAYERS for move in moves])
    timed = _target_cases(settings)
    # In quick mode, an odd stride that still meets every layer, mode and move.
    for case in [case for case in cases if case not in timed][:: settings.size(1, quick=5)]:
        yield _time(case, rivals_for(case, settings.device), settings, settings.budget(0.6))


def _target_cases(settings: Settings) -> list[Case]:
    batches = (1, 25, 256, 4096) if settings.device.type == "cuda" else (1, 25, 256)
    return _in_both_modes(
        [
            *(Case(batch=batch) for batch in batches),
            Case(shape="long chain", batch=1),
            *(Case(layer) for layer in LAYERS if layer != "Child-Sum"),
        ]
    )


def _in_both_modes(cases: list[Case]) -> list[Case]:
    return [replace(case, mode=mode) for case in cases for mode in MODES]


def _time(case: Case, rivals: list[str], settings: Settings, budget: Budget) -> Record:
    contest = Contest(case, settings.workloads.sample(case.shape, case.batch), settings.device, rivals)
    threads = 1 if case.one_thread else torch.get_num_threads()
    with using_threads(threads):
        contest.check_agreement()
        seconds = alternate({name: partial(contest.trial, name) for name in contest.modules}, budget)
    return asdict(case) | {
        "nodes": len(contest.feat),
        "seconds": seconds,
        "flops": contest.flops(),
        "flops_per_second": matmul_rate(settings.device, threads),
    }
