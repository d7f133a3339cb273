"""The sections on what comes before a model runs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dgl_treelstm
from dgl_treelstm import TreeClassifier, read_trees, to_graph, write_trees

from .measuring import Row, Run, Timing, seconds_of
from .workloads import SOURCES


def reading(run: Run) -> Iterator[Row]:
    """Reading

    `read_trees` on files that the system has cached, and `to_graph` on the trees.
    """
    workloads = run.workloads
    write_trees(workloads.trees("INEX"), jsonl := workloads.scratch / "inex.jsonl")
    files = [(shape, workloads.path(shape), source.format) for shape, source in SOURCES.items()]
    for shape, path, format in (
        *files,
        ("INEX", jsonl, "jsonl"),
        ("syntax", workloads.python_file(), "python"),
    ):
        if run.wants(case := f"{shape}, {format}"):
            trees = (read := partial(read_trees, path, format))()
            timings = run.race_calls({"Read": read, "to_graph": partial(to_graph, trees)}, 0.3)
            nodes = sum(map(len, trees))
            yield {
                "Case": case,
                "Nodes": nodes,
                **timings,
                "Million nodes/s": nodes / timings["Read"].median / 1e6,
            }


def startup(run: Run) -> Iterator[Row]:
    """Start-up

    Whole processes. The prediction loads a classifier and reads one tree. Without cached kernels, it
    compiles those that it needs.
    """
    trees, scratch = run.workloads.sample("INEX", 30), run.workloads.scratch
    TreeClassifier(epochs=1).fit(trees).save(scratch / "model.safetensors")
    write_trees(trees[:1], scratch / "tree.jsonl")
    start = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    program = sys.executable, "-m", "dgl_treelstm"
    predict = [*program, "predict", scratch / "model.safetensors", scratch / "tree.jsonl"]
    commands = {
        "dgl-treelstm --help": [*program, "--help"],
        "dgl-treelstm predict": predict,
        "importing torch and DGL alone": [sys.executable, "-c", "import dgl_treelstm, torch, dgl"],
    }
    for case in filter(run.wants, list(commands)[: run.size(None, quick=1)]):
        yield {"Case": case} | run.race_calls({"Time": partial(start, commands[case])}, 0)
    if run.wants(case := "dgl-treelstm predict, without cached kernels") and not run.workloads.quick:
        # A copy of the package in the working folder is found first, and has no kernels beside it.
        package = Path(dgl_treelstm.__file__).parent
        shutil.copytree(package, scratch / package.name, ignore=shutil.ignore_patterns("__pycache__"))
        caches = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), str(scratch / "kernels"))
        cold = partial(start, predict, cwd=scratch, env=os.environ | caches)
        yield {"Case": case, "Time": Timing.of([seconds_of(cold)])}
