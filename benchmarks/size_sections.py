"""The sections on memory, and on how time and memory grow with the input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dgl_treelstm import Tree, TreeClassifier, read_trees

from .contest import LAYERS, Case, Contest, rivals_for
from .footprints import Footprint, Probe, footprints
from .measuring import Record, Timing, alternate, seconds_of_trial, summary
from .names import FUSED, INFERENCE, MODES, PEERS
from .settings import Settings
from .workloads import bushy, chain, star

SCALING_HIDDEN = 64
SMALL_MODEL = {"encoder": "child-sum", "hidden_size": 16, "embedding_size": 16, "batch_size": 256}


def memory(settings: Settings) -> Iterator[Record]:
    """The footprint of one call, ours and the peers'."""
    cases = [Case(batch=256), *(Case(shape=shape) for shape in ("INEX", "CRAFT")), *map(Case, LAYERS)]
    for case, trees, found in _memory_by_case(cases[: settings.size(None, quick=1)], settings):
        nodes, output = sum(map(len, trees)), Contest(case, trees, settings.device).upstream
        record = asdict(case) | {"nodes": nodes, "output_bytes": output.nbytes, "bytes": found}
        del record["mode"]
        yield record


def _memory_by_case(cases: list[Case], settings: Settings) -> Iterator[tuple[Case, list[Tree], Record]]:
    batches = {case: settings.workloads.sample(case.shape, case.batch) for case in cases}
    runs = [
        (case, mode, name)
        for case in cases
        for mode in MODES
        for name in (FUSED, *rivals_for(case, settings.device))
        if name == FUSED or (name in PEERS and mode != INFERENCE)
    ]
    probes = [_probe(replace(case, mode=mode), batches[case], name, settings) for case, mode, name in runs]
    found: dict[Case, Record] = {case: {mode: {} for mode in MODES} for case in cases}
    for (case, mode, name), footprint in zip(runs, footprints(probes, settings.device), strict=True):
        found[case][mode][name] = {"peak": footprint["peak"], "kept": footprint["kept"]}
    return ((case, batches[case], found[case]) for case in cases)


def scaling(settings: Settings) -> Iterator[Record]:
    """A training step of every layer on one tree, and on one ten times its size."""
    nodes = settings.size(1000, quick=20)
    runs = [
        (Case(layer, grow.__name__, 1, SCALING_HIDDEN), [[grow(nodes)], [grow(10 * nodes)]])
        for layer in LAYERS
        for grow in (chain, star, bushy)
    ][:: settings.size(1, quick=7)]
    probes = [_probe(case, trees, FUSED, settings) for case, pair in runs for trees in pair]
    found = _pairs(footprints(probes, settings.device))
    for (case, pair), sizes in zip(runs, found, strict=True):
        samplers = {}
        for name, trees in zip(("small", "large"), pair, strict=True):
            samplers[name] = partial(
                seconds_of_trial, partial(Contest(case, trees, settings.device).trial, FUSED)
            )
            samplers[name]()
        seconds = list(alternate(samplers, settings.budget(0.3)).values())
        yield _growth(case.layer, case.shape, [nodes, 10 * nodes], seconds, sizes)


def limits(settings: Settings) -> Iterator[Record]:
    """Reading, an epoch and `predict`, on the CPU, at sizes past everyday use."""
    workloads = settings.workloads
    folder = workloads.path("CRAFT") if workloads.quick else workloads.path("CRAFT").parent
    small, huge = settings.size(100, quick=5), settings.size(100_000, quick=200)
    mixed = [[*workloads.sample("CRAFT", scale * small), bushy(scale * huge)] for scale in (1, 10)]
    corpus_nodes = sum(map(len, read_trees(folder, "brackets")))
    runs = {
        ("read + epoch + predict", "all of CRAFT"): [
            (scale * corpus_nodes, partial(_read_and_learn, folder, scale)) for scale in (1, 10)
        ],
        ("epoch + predict", "one huge tree among CRAFT's"): [
            (sum(map(len, trees)), partial(_learn, trees)) for trees in mixed
        ],
    }
    warm_up = partial(
        partial, _warm_up, workloads.path("CRAFT") if workloads.quick else min(folder.glob("*/*"))
    )
    probes = [Probe(partial(partial, call), warm_up) for pair in runs.values() for _, call in pair]
    for (names, pair), found in zip(
        runs.items(), _pairs(footprints(probes, torch.device("cpu"))), strict=True
    ):
        seconds = [summary([footprint["seconds"]]) for footprint in found]
        yield _growth(*names, [nodes for nodes, _ in pair], seconds, found)


def _growth(
    subject: str, shape: str, nodes: list[int], seconds: list[Timing], found: Sequence[Footprint]
) -> Record:
    peaks = [footprint["peak"] for footprint in found]
    return {"subject": subject, "shape": shape, "nodes": nodes, "seconds": seconds, "peaks": peaks}


def _pairs(found: list[Footprint]) -> list[tuple[Footprint, Footprint]]:
    return list(zip(found[::2], found[1::2], strict=True))


def _probe(case: Case, trees: list[Tree], name: str, settings: Settings) -> Probe:
    trial = partial(_layer_call, case, name, settings.device)
    return Probe(partial(trial, trees), warm_up=partial(trial, [bushy(20)]))


def _layer_call(case: Case, name: str, device: torch.device, trees: list[Tree]) -> Callable[[], Any]:
    return Contest(case, trees, device, [] if name == FUSED else [name]).trial(name)


def _warm_up(file: Path) -> None:
    _learn(read_trees(file, "brackets")[:10])


def _read_and_learn(path: Path, copies: int) -> None:
    _learn([tree for _ in range(copies) for tree in read_trees(path, "brackets")])


def _learn(trees: list[Tree]) -> None:
    classes = [number % 2 for number in range(len(trees))]
    TreeClassifier(**SMALL_MODEL, epochs=1, validation_fraction=0).fit(trees, classes).predict(trees)
