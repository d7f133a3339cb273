"""The sections that time the estimators."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import dgl_treelstm
from dgl_treelstm import NodeLabeler, Tree, TreeClassifier, to_graph

from .contest import LAYERS, dgl_runs_on
from .measuring import Row, Run, Timing, fresh_processes, sampler, speed_up
from .peers import TutorialChildSum, TutorialNary

# The keywords that leave an estimator with the tutorial's model.
_BARE = {"dropout": 0.0, "spelling": False, "subwords": False, "readout": "root"}


def epochs(run: Run) -> Iterator[Row]:
    """An epoch against a tutorial-style loop

    An embedding for each label, the same layer, a linear output and Adam, without dropout. The loop has fused
    Adam and a sparse embedding, and gets its batches ready-made. The estimator's time includes batching; it
    computes a batch's repeated subtrees once.
    """
    races = [
        (TreeClassifier, "INEX", 4820, "child-sum", 64, 100, 32),
        (TreeClassifier, "SST", 500, "nary", 300, 150, 25),
        (NodeLabeler, "CRAFT", 300, "child-sum", 300, 150, 25),
        *[(TreeClassifier, "SST", 8544, "nary", 300, 150, 256)] * (run.device.type == "cuda"),
    ]
    for kind, shape, count, encoder, x, h, batch in races:
        case = f"{kind.__name__}, {count:,} {shape}, {encoder}, X={x}, H={h}, batches of {batch}"
        if run.wants(case):
            trees = run.workloads.sample(shape, run.size(count, quick=30))
            model = _for_timing(kind, run.device, encoder=encoder, embedding_size=x, hidden_size=h)
            model.set_params(
                batch_size=batch, **{key: _BARE[key] for key in _BARE.keys() & model.get_params()}
            )
            samplers = {"estimator": partial(_epoch_seconds, model, trees)}
            if dgl_runs_on(run.device):
                samplers["tutorial"] = sampler(partial(_tutorial_epoch, model, trees))
            samplers["estimator"]()
            timings = run.race(samplers, 0)
            yield {"Case": case, **timings, "vs tutorial": speed_up(timings, "estimator", "tutorial")}


def _tutorial_epoch(model: Any, trees: list[Tree]) -> Callable[[], None]:
    """An epoch of a model with the estimator's sizes. A labeller reads the leaves and labels the rest."""
    device, nary = torch.device(model.device), model.encoder == "nary"
    per_node = isinstance(model, NodeLabeler)
    words, classes, batches = {None: 0}, {}, []
    layer = LAYERS["N-ary" if nary else "Child-Sum"](model.embedding_size, model.hidden_size)
    cell = (TutorialNary if nary else TutorialChildSum)(layer.equation_weights()).to(device)
    for first in range(0, len(trees), model.batch_size):
        graph = to_graph(part := trees[first : first + model.batch_size])
        labels = [label for tree in part for label in tree.labels]
        if per_node:
            is_inner = (graph.in_degrees() > 0).tolist()
            scored = [node for node, inner in enumerate(is_inner) if inner]
            targets = [labels[node] for node in scored]
            labels = [None if inner else label for label, inner in zip(labels, is_inner, strict=True)]
        else:
            scored, targets = (graph.out_degrees() == 0).nonzero()[:, 0].tolist(), [t.target for t in part]
        inputs = [words.setdefault(label, len(words)) for label in labels]
        columns = inputs, scored, [classes.setdefault(target, len(classes)) for target in targets]
        batches.append((cell.plan(graph, device), *(torch.tensor(c, device=device) for c in columns)))
    embedding = nn.Embedding(len(words), model.embedding_size, 0, sparse=True, device=device)
    head = nn.Linear(model.hidden_size, len(classes), device=device)
    dense = torch.optim.Adam([*cell.parameters(), *head.parameters()], fused=True)
    optimizers = dense, torch.optim.SparseAdam(embedding.parameters())

    def train(batches: list[tuple]) -> None:
        for plan, inputs, scored, targets in batches:
            h = cell(plan, embedding(inputs)).index_select(0, scored)
            nn.functional.cross_entropy(head(h), targets).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    train(batches[:1])
    return partial(train, batches)


def tasks(run: Run) -> Iterator[Row]:
    """Tasks

    Default settings, without validation, on 400 trees. The pruner learns to keep every other word, and the
    embedder's prediction is `transform`.
    """
    shapes = {"TreeClassifier": "INEX", "TreeRegressor": "SST", "NodeLabeler": "CRAFT", "TreePruner": "CRAFT"}
    for name, shape in (shapes | {"TreeEmbedder": "INEX"}).items():
        if run.wants(case := f"{name}, {shape}"):
            trees, one = (run.workloads.sample(shape, count) for count in (run.size(400, quick=30), 1))
            model = _for_timing(getattr(dgl_treelstm, name), run.device).set_params(
                epochs=run.size(4, quick=2)
            )
            model.fit(trees, [tree.leaves()[::2] for tree in trees] if name == "TreePruner" else None)
            apply = model.transform if name == "TreeEmbedder" else model.predict
            epoch = Timing.of([epoch["seconds"] for epoch in model.history_[1:]])
            row = {"Case": case, "Nodes": sum(map(len, trees)), "Epoch": epoch}
            row |= run.race_calls({"Predict all": partial(apply, trees)}, 0.3)
            yield row | run.race_calls({"Predict one": partial(apply, one)}, 0.3)


def processes(run: Run) -> Iterator[Row]:
    """Two processes

    An epoch of a `NodeLabeler` on the CPU, with one thread a process, over gloo. Batches join 64 trees.
    """
    trees = run.workloads.sample("CRAFT", run.size(2780, quick=30))
    results = fresh_processes().SimpleQueue()
    arguments = trees, run.size(3, quick=1), run.workloads.scratch, results
    torch.multiprocessing.start_processes(_train_alone_and_together, arguments, 2, start_method="forkserver")
    timings = results.get()
    yield {"Case": f"{len(trees):,} CRAFT", **timings, "vs one": speed_up(timings, "Two", "One")}


def _train_alone_and_together(rank: int, trees: list[Tree], rounds: int, scratch: Path, results: Any) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    model, alone, together = _for_timing(NodeLabeler, "cpu", batch_size=64).fit(trees[:30]), [], []
    for number in range(rounds):
        if rank == 0:  # The other process sleeps until this one joins the group.
            alone.append(_epoch_seconds(model, trees))
        dist.init_process_group("gloo", (scratch / f"group-{number}").as_uri(), world_size=2, rank=rank)
        together.append(_epoch_seconds(model, trees))
        dist.barrier()  # gloo can deadlock if it is destroyed while it still holds a tensor.
        dist.destroy_process_group()
    if rank == 0:
        results.put({"One": Timing.of(alone), "Two": Timing.of(together)})


def _for_timing(kind: Any, device: Any, **keywords: Any) -> Any:
    return kind(epochs=1, validation_fraction=0, device=str(device), **keywords)


def _epoch_seconds(model: Any, trees: list[Tree]) -> float:
    return model.fit(trees).history_[0]["seconds"]
