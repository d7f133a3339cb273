"""What each command does."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from .. import NodeLabeler, TreeEmbedder, TreePruner, load
from ..formats import format_of, iter_trees, write_trees
from ..tasks.catalog import tasks
from ..tasks.settings import available_device
from ..training.model_file import check_writable
from ..training.process_group import ProcessGroup
from ..trees.cleaning import clean_treebank
from ..trees.tree import Tree
from .demo import demo
from .glyph_commands import export, fit_options, similar

__all__ = ["demo", "evaluate", "export", "predict", "similar", "train"]

_STREAMED_NODES = 100_000


def train(arguments: Namespace) -> None:
    out, task = Path(arguments.out), tasks()[arguments.task]
    settings = {name: value for name, value in vars(arguments).items() if name in task.keywords}
    settings = {"verbose": not arguments.quiet, "checkpoint": f"{out}.checkpoint"} | settings
    for source in filter(None, (arguments.path, arguments.dev, settings.get("vectors"))):
        if out.exists() and os.path.exists(source) and out.samefile(source):
            raise ValueError(f"--out would overwrite the input {source}: name another file")
    with _torchrun_group(settings.get("device", "cpu")) as device:
        first = ProcessGroup().rank == 0
        if first:
            check_writable(out)
        model = task.estimator()(**settings | {"device": device})
        reading: dict[str, Any] = {"column": arguments.column or "upos", "clean": bool(arguments.clean)}
        trees = list(_trees(arguments.path, arguments, **reading))
        validation = list(_trees(arguments.dev, arguments, **reading)) if arguments.dev else None
        model.fit(trees, validation=validation, **fit_options(arguments))
        model.reading_ = reading
        if first:
            model.save(out)
            Path(model.checkpoint).unlink(missing_ok=True)
            scores = [record["validation"] for record in model.history_ if "validation" in record]
            best = f", validation score {max(scores):.4f}" if scores else ""
            print(f"Saved {out} after {len(model.history_)} epochs{best}", file=sys.stderr)


def evaluate(arguments: Namespace) -> None:
    model = load(arguments.model, arguments.device)
    clean = model.reading_.get("clean", False) if arguments.clean is None else arguments.clean
    metrics = model.evaluate(_trees(arguments.path, arguments, _column(model, arguments), clean))
    lines = (f"{name}\t{value:.4f}" for name, value in metrics.items())
    print(json.dumps(metrics) if arguments.json else "\n".join(lines))


def predict(arguments: Namespace) -> None:
    model = load(arguments.model, arguments.device)
    column, format = _column(model, arguments), format_of(arguments.path, arguments.format)
    for trees in _chunks(_trees(arguments.path, arguments, column, bool(arguments.clean))):
        results = model.transform(trees) if isinstance(model, TreeEmbedder) else model.predict(trees)
        if not isinstance(model, NodeLabeler | TreePruner):
            print("\n".join(map(_as_line, results.tolist())))
            continue
        if isinstance(model, TreePruner):
            # Only jsonl has a place for the nodes' old numbers.
            dropped = ("target", "features") if format == "jsonl" else ("target", "node_targets")
            results = [replace(tree, **dict.fromkeys(dropped)) for tree in results]
        elif model.vectorizer_.show_inner and format in ("conllu", "jsonl"):
            # The labels were the input, so they stay, and the predictions stand beside them.
            results = [replace(new, labels=old.labels) for old, new in zip(trees, results, strict=True)]
        write_trees(
            results, sys.stdout, format if format in ("conllu", "jsonl") else "brackets", column=column
        )


def _column(model: Any, arguments: Namespace) -> str:
    return arguments.column or model.reading_.get("column", "upos")


def _trees(path: str, arguments: Namespace, column: str, clean: bool) -> Iterator[Tree]:
    trees = iter_trees(
        path, arguments.format, encoding=arguments.encoding, column=column, region=arguments.region
    )
    return map(clean_treebank, trees) if clean else trees


def _chunks(trees: Iterable[Tree]) -> Iterator[list[Tree]]:
    chunk, nodes = [], 0
    for tree in trees:
        chunk.append(tree)
        if (nodes := nodes + len(tree)) >= _STREAMED_NODES:
            yield chunk
            chunk, nodes = [], 0
    if chunk:
        yield chunk


def _as_line(result: Any) -> str:
    """A class or a number as itself, and anything that would not make exactly one line as JSON."""
    return result if isinstance(result, str) and result.splitlines() == [result] else json.dumps(result)


@contextmanager
def _torchrun_group(device: str) -> Iterator[str]:
    """Under torchrun, join its processes, and take this one's GPU."""
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield device
        return
    if device == "cuda":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    on_gpu = available_device(device).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()
