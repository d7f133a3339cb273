"""The sections on what comes before a model runs: reading, graph building and start-up."""

import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dgl

from dgl_treelstm import TreeClassifier, read_trees, to_graph, write_trees

from .measuring import Record, alternate, seconds_of, warm_and_alternate
from .settings import Settings
from .workloads import SOURCES

# Run in a new interpreter, with a model, a file of trees and a device as arguments.
_FIRST_PREDICTION = """
import sys, time
start = time.perf_counter()
import dgl_treelstm
before_torch = time.perf_counter() - start
import torch, dgl
model, trees, device = sys.argv[1:]
start = time.perf_counter()
{}
print(before_torch + time.perf_counter() - start)
"""
PREDICTIONS = {
    "dgl-treelstm predict": "from dgl_treelstm.cli import main\n"
    "assert main(['predict', model, trees, '--device', device]) == 0",
    "load(model).predict(trees)": "dgl_treelstm.load(model, device).predict(dgl_treelstm.read_trees(trees))",
}
HELP = "dgl-treelstm --help"


def reading(settings: Settings) -> Iterator[Record]:
    """`read_trees` on files that the system has cached."""
    workloads = settings.workloads
    write_trees(workloads.trees("INEX"), jsonl := workloads.scratch / "inex.jsonl")
    files = [(shape, workloads.path(shape), source.format) for shape, source in SOURCES.items()]
    for shape, path, format in (
        *files,
        ("INEX", jsonl, "jsonl"),
        ("syntax", workloads.python_file(), "python"),
    ):
        read = partial(read_trees, path, format)
        nodes = sum(map(len, read()))
        seconds = alternate({format: partial(seconds_of, read)}, settings.budget(0.3))[format]
        yield {"shape": shape, "format": format, "nodes": nodes, "seconds": seconds}


def graphs(settings: Settings) -> Iterator[Record]:
    """`to_graph` from trees, beside `dgl.batch` from graphs that are ready."""
    for batch in 1, 25, 256:
        trees = settings.workloads.sample("SST", batch)
        calls = {
            "to_graph": partial(to_graph, trees),
            "dgl.batch": partial(dgl.batch, list(map(to_graph, trees))),
        }
        seconds = warm_and_alternate(calls, settings.budget(0.3))
        yield {"batch": batch, "nodes": sum(map(len, trees)), "seconds": seconds}


def startup(settings: Settings) -> Iterator[Record]:
    """New processes: `--help` as a whole, and a first prediction without importing torch and DGL."""
    workloads, device = settings.workloads, str(settings.device)
    trees = workloads.sample("INEX", 30)
    model, file = workloads.scratch / "model.pt", workloads.scratch / "tree.jsonl"
    estimator = TreeClassifier(epochs=1, device=device).fit(trees)
    estimator.predict(trees[:1])  # Caches the kernels on disk.
    estimator.save(model)
    write_trees(trees[:1], file)
    command = Path(sysconfig.get_path("scripts")) / "dgl-treelstm"
    samplers = {HELP: partial(seconds_of, partial(_output_of, command, "--help"))}
    for name, code in list(PREDICTIONS.items())[: settings.size(None, quick=1)]:
        samplers[name] = partial(_printed_seconds, _FIRST_PREDICTION.format(code), model, file, device)
    for name, seconds in alternate(samplers, settings.budget(0)).items():
        yield {"command": name, "seconds": seconds}


def _printed_seconds(code: str, *arguments: str | Path) -> float:
    return float(_output_of(sys.executable, "-c", code, *arguments).split()[-1])


def _output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
