"""The sections that time the estimators."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from dgl_treelstm import NodeLabeler, Tree, TreeClassifier, TreeEmbedder, TreePruner, TreeRegressor

from .contest import dgl_runs_on
from .measuring import Record, alternate, fresh_processes, seconds_of_trial, summary, warm_and_alternate
from .names import FUSED, TUTORIAL
from .settings import Settings
from .tutorial_loop import TutorialLoop


class Race(NamedTuple):
    estimator: Any
    shape: str
    trees: int
    encoder: str
    embedding_size: int
    hidden_size: int
    batch_size: int


MODEL_KEYWORDS = "encoder", "embedding_size", "hidden_size", "batch_size"
RACES = [
    Race(TreeClassifier, "INEX", 4820, "child-sum", 64, 100, 32),
    Race(TreeClassifier, "SST", 500, "nary", 300, 150, 25),
    Race(NodeLabeler, "CRAFT", 300, "child-sum", 300, 150, 25),
]
WHOLE_SST_RACE = Race(TreeClassifier, "SST", 8544, "nary", 300, 150, 256)
# Each estimator, its trees, and the method that applies it.
TASKS = [
    (TreeClassifier, "INEX", "predict"),
    (TreeRegressor, "SST", "predict"),
    (NodeLabeler, "CRAFT", "predict"),
    (TreePruner, "CRAFT", "predict"),
    (TreeEmbedder, "INEX", "transform"),
]


def epochs(settings: Settings) -> Iterator[Record]:
    """An epoch through an estimator, and through a tutorial-style loop on the same model."""
    for race in RACES + ([WHOLE_SST_RACE] if settings.device.type == "cuda" else []):
        trees = settings.workloads.sample(race.shape, settings.size(race.trees, quick=30))
        keywords = {name: getattr(race, name) for name in MODEL_KEYWORDS}
        estimator = _for_timing(race.estimator, settings.device, **keywords, dropout=0.0, spelling=False)
        samplers = {FUSED: partial(_epoch_seconds, estimator, trees)}
        if dgl_runs_on(settings.device):
            samplers[TUTORIAL] = partial(seconds_of_trial, TutorialLoop(estimator, trees).trial)
        samplers[FUSED]()
        seconds = alternate(samplers, settings.budget(0))
        yield _describe(estimator, race.shape, trees, settings) | {"seconds": seconds}


def tasks(settings: Settings) -> Iterator[Record]:
    """Each estimator with its default settings."""
    for kind, shape, method in TASKS:
        trees = settings.workloads.sample(shape, settings.size(400, quick=30))
        kept_words = [tree.leaves()[::2] for tree in trees] if kind is TreePruner else None
        estimator = _for_timing(kind, settings.device).set_params(epochs=1 + settings.budget(0).rounds)
        _warm_up, *history = estimator.fit(trees, kept_words).history_
        seconds = {"epoch": summary([epoch["seconds"] for epoch in history])}
        apply = getattr(estimator, method)
        calls = {"all": partial(apply, trees), "one": partial(apply, settings.workloads.sample(shape, 1))}
        seconds |= warm_and_alternate(calls, settings.budget(0.5))
        yield _describe(estimator, shape, trees, settings) | {"seconds": seconds}


def processes(settings: Settings) -> Iterator[Record]:
    """An epoch on the CPU in one process and in two, with one thread each and the same joined batch."""
    trees = settings.workloads.sample("CRAFT", settings.size(2780, quick=30))
    # The batch size is the default for CRAFT's training set.
    estimator = _for_timing(NodeLabeler, torch.device("cpu"), batch_size=64)
    scratch = settings.workloads.scratch
    torch.multiprocessing.start_processes(
        _train_alone_and_together,
        (estimator, trees, settings.budget(0).rounds, scratch),
        nprocs=2,
        start_method=fresh_processes().get_start_method(),
    )
    seconds = json.loads((scratch / "processes.json").read_text())
    yield _describe(estimator, "CRAFT", trees, settings) | {"seconds": seconds}


def _train_alone_and_together(
    rank: int, estimator: Any, trees: list[Tree], rounds: int, scratch: Path
) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    estimator.fit(trees[:30])
    alone, together = [], []
    for number in range(rounds):
        if rank == 0:  # The other process sleeps until this one joins the group.
            alone.append(_epoch_seconds(estimator, trees))
        dist.init_process_group("gloo", (scratch / f"group-{number}").as_uri(), world_size=2, rank=rank)
        together.append(_epoch_seconds(estimator, trees))
        dist.destroy_process_group()
    if rank == 0:
        (scratch / "processes.json").write_text(json.dumps({"one": summary(alone), "two": summary(together)}))


def _for_timing(kind: Any, device: torch.device, **keywords: Any) -> Any:
    return kind(epochs=1, validation_fraction=0, device=str(device), **keywords)


def _epoch_seconds(estimator: Any, trees: list[Tree]) -> float:
    return estimator.fit(trees).history_[0]["seconds"]


def _describe(estimator: Any, shape: str, trees: list[Tree], settings: Settings) -> Record:
    return {
        "estimator": type(estimator).__name__,
        **{name: getattr(estimator, name) for name in MODEL_KEYWORDS},
        "shape": shape,
        "trees": len(trees),
        "out_of": len(settings.workloads.trees(shape)),
        "nodes": sum(map(len, trees)),
    }
