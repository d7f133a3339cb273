"""The sections that time layers against their peers."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import torch

from .contest import LAYERS, Case, Contest, rivals_for
from .measuring import Budget, Record, alternate, matmul_rates, seconds_of_trial, using_threads
from .names import MODES, PLAIN
from .settings import Settings

MOVES = [
    *({"batch": batch} for batch in (1, 25, 256)),
    *({"hidden": hidden} for hidden in (32, 400)),
    *({"shape": shape} for shape in ("INEX", "CRAFT", "dependency", "syntax", "chain")),
    {"one_thread": True},
]


def targets(settings: Settings) -> Iterator[Record]:
    """The cells that have a speed target of their own, with only the rivals that it names."""
    batches = (1, 25, 256, 4096) if settings.device.type == "cuda" else (1, 25, 256)
    child_sum = [*(Case(batch=batch) for batch in batches), Case(shape="long chain", batch=1)]
    for case in _in_both_modes(child_sum + [Case(layer) for layer in LAYERS if layer != "Child-Sum"]):
        against_plain = case.layer != "Child-Sum"
        rivals = [name for name in rivals_for(case, settings.device) if (name == PLAIN) == against_plain]
        yield _time(case, rivals, settings, settings.budget(0.6, allowance=2))


def grid(settings: Settings) -> Iterator[Record]:
    """Every layer, with one axis at a time moved from the base case."""
    cases = _in_both_modes([Case(layer, **move) for layer in LAYERS for move in MOVES])
    for case in cases[:: settings.size(1, quick=13)]:
        yield _time(case, rivals_for(case, settings.device), settings, settings.budget(0.4, allowance=2))


def _in_both_modes(cases: list[Case]) -> list[Case]:
    return [replace(case, mode=mode) for case in cases for mode in MODES]


def _time(case: Case, rivals: list[str], settings: Settings, budget: Budget) -> Record:
    contest = Contest(case, settings.workloads.sample(case.shape, case.batch), settings.device, rivals)
    samplers = {name: partial(seconds_of_trial, partial(contest.trial, name)) for name in contest.modules}
    threads = 1 if case.one_thread else torch.get_num_threads()
    with using_threads(threads):
        seconds = alternate(samplers, budget, warm_ups=contest.check_agreement())
    rates = matmul_rates(settings.device, threads)
    return asdict(case) | {
        "nodes": len(contest.feat),
        "seconds": seconds,
        "flops": contest.flops(),
        "flops_per_second": max(rates.values()),
        "torch_flops_per_second": rates["torch"],
    }
