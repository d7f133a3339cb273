"""The report's sections, in the order of the page."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import input_sections, layer_sections, size_sections, tables, task_sections
from .cells import Row
from .measuring import Record
from .settings import Settings


class Section(NamedTuple):
    title: str
    note: str
    measure: Callable[[Settings], Iterable[Record]]
    row: Callable[[Record], Row]
    needs_linux: bool = False
    table_for_each: str | None = None


SECTIONS = {
    "targets": Section(
        "Layers: the target cells",
        "Training is the forward and backward pass, down to the features. The `vs` columns say how many "
        "times as fast the fused engine is; `vs peer` takes the faster peer.",
        layer_sections.targets,
        tables.layer_row,
    ),
    "grid": Section(
        "Layers: the grid",
        "One axis at a time moves from 25 SST trees, H=150 and all threads. Cross and bidirectional have no "
        "peer. The base cells are timed again here, so they differ from those above by the machine's noise.",
        layer_sections.grid,
        tables.layer_row,
        table_for_each="Layer",
    ),
    "epochs": Section(
        "An epoch against a tutorial-style loop",
        "The same model, starting weights and batch size, with the optimiser and without dropout, on a "
        "random subset of the trees. The loop has fused Adam and a sparse embedding, and gets its batches "
        "ready-made. The estimator's time includes batching; it computes a batch's repeated subtrees once.",
        task_sections.epochs,
        tables.epoch_row,
    ),
    "tasks": Section(
        "Tasks",
        "Default settings, without validation. The pruner learns to keep every other word.",
        task_sections.tasks,
        tables.task_row,
    ),
    "processes": Section(
        "Two processes",
        "An epoch on the CPU, with one thread a process, over gloo. The batch is the joined one.",
        task_sections.processes,
        tables.processes_row,
        needs_linux=True,
    ),
    "memory": Section(
        "Memory",
        "Megabytes beyond the weights, features and graph: first each contender's peak in a training step, "
        "then the fused engine in inference. What inference keeps includes its output.",
        size_sections.memory,
        tables.memory_row,
        needs_linux=True,
    ),
    "scaling": Section(
        "Ten times the nodes",
        f"A training step on one tree, H={size_sections.SCALING_HIDDEN}. Bushy means three children each.",
        size_sections.scaling,
        tables.growth_row,
        needs_linux=True,
    ),
    "limits": Section(
        "Ten times the corpus",
        "One run each, on one CPU thread, of a Child-Sum `TreeClassifier` with X={embedding_size}, "
        "H={hidden_size} and batches of {batch_size}.".format(**size_sections.SMALL_MODEL),
        size_sections.limits,
        tables.growth_row,
        needs_linux=True,
    ),
    "reading": Section(
        "Reading", "`read_trees` on cached files.", input_sections.reading, tables.reading_row
    ),
    "graphs": Section(
        "Building graphs",
        "`to_graph` starts from trees, and `dgl.batch` from a ready graph for each tree.",
        input_sections.graphs,
        tables.graph_row,
    ),
    "startup": Section(
        "Start-up",
        "Each in a new process. The predictions load a model and classify one tree, with the kernels cached "
        "on disk; their time leaves out starting Python and importing torch and DGL.",
        input_sections.startup,
        tables.startup_row,
    ),
}
