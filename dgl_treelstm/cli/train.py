"""The `train` command."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch.distributed as dist

from ..tasks.catalog import tasks
from ..tasks.saving import load
from ..tasks.settings import available_device
from ..training.model_file import check_writable
from ..training.process_group import ProcessGroup
from .glyph_commands import fit_options
from .reading import trees_in


def train(arguments: Namespace) -> None:
    out, task = Path(arguments.out), tasks()[arguments.task]
    settings = {name: value for name, value in vars(arguments).items() if name in task.keywords}
    defaults = {
        "verbose": not arguments.quiet,
        "checkpoint": f"{out}.checkpoint",
        "vectors_encoding": arguments.encoding,
    }
    settings = defaults | settings
    if settings["checkpoint"] and Path(settings["checkpoint"]).resolve() == out.resolve():
        raise ValueError(f"--checkpoint and --out both name {out}: give each a file of its own")
    with _torchrun_group(settings.get("device", "cpu")) as device:
        first = ProcessGroup().rank == 0
        if first:
            check_writable(out, "model")
        model = load(out) if settings.get("warm_start") and out.exists() else task.estimator()()
        if model.verb != arguments.task:
            raise ValueError(
                f"{out} was trained to {model.verb}, so --warm-start cannot {arguments.task} with it"
            )
        model.set_params(**settings | {"device": device})
        trees = list(trees_in(arguments.path, arguments))
        validation = list(trees_in(arguments.dev, arguments)) if arguments.dev else None
        model.fit(trees, validation=validation, **fit_options(arguments))
        if first:
            model.save(out)
            if model.checkpoint:
                Path(model.checkpoint).unlink(missing_ok=True)
            if not model.verbose:  # Or else `fit` has said it.
                print(model.summary(), file=sys.stderr)
            print(f"Saved {out} after {len(model.history_)} epochs", file=sys.stderr)


@contextmanager
def _torchrun_group(device: str) -> Iterator[str]:
    """Under torchrun, join its processes, and take this one's GPU."""
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield device
        return
    if device == "cuda":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    dist.init_process_group("nccl" if available_device(device).type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()
