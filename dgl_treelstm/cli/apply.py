"""The commands that apply a saved model: `evaluate` and `predict`."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import tee
from typing import Any

from ..formats import format_of, write_trees
from ..tasks.dataset import chunks
from ..tasks.saving import load
from ..trees.tree import Tree
from .printing import as_field
from .reading import trees_in


def evaluate(arguments: Namespace) -> None:
    model, trees = _model_and_trees(arguments)
    if arguments.per_class and not hasattr(model, "classes_"):
        raise ValueError(
            f"{arguments.model} was trained to {model.verb}, and has no classes: leave out --per-class"
        )
    metrics = model.evaluate(trees, **{"per_class": True} if arguments.per_class else {})
    if arguments.json:
        return print(json.dumps(metrics))
    classes, confusion = metrics.pop("classes", {}), metrics.pop("confusion", [])
    for name, value in metrics.items():
        _print_row(name, f"{value:.4f}")
    if classes:
        print("\nclass\tprecision\trecall\tf1\tsupport")
        for name, row in classes.items():
            _print_row(
                name,
                *(f"{row[figure]:.4f}" for figure in ("precision", "recall", "f1")),
                round(row["support"]),
            )
        print()
        _print_row("true \\ predicted", *classes)
        for name, row in zip(classes, confusion, strict=True):
            _print_row(name, *map(round, row))


def predict(arguments: Namespace) -> None:
    model, trees = _model_and_trees(arguments)
    if arguments.proba and not hasattr(model, "predict_proba"):
        raise ValueError(
            f"{arguments.model} was trained to {model.verb}, and has no probabilities: leave out --proba"
        )
    trees, copies = tee(trees)
    results = (result for chunk in chunks(copies) for result in _results(model, chunk, arguments.proba))
    if not model._per_node or arguments.proba or arguments.names:
        for number, (tree, result) in enumerate(zip(trees, results, strict=True), 1):
            if isinstance(result, Tree):
                result = result.words() if model.verb == "prune" else result.node_targets
            _print_row(
                *([tree.source and tree.source.file, tree.name or number] if arguments.names else []), result
            )
    elif (first := next(trees, None)) is not None:
        del trees  # Or else it would keep every tree that `copies` has passed.
        write_trees(results, sys.stdout, _output_format(model, first, arguments))


def _model_and_trees(arguments: Namespace) -> tuple[Any, Iterator[Tree]]:
    model = load(arguments.model, arguments.device)
    if arguments.clean is not None:
        model.settings_["clean"] = arguments.clean
    if "rate" in arguments:
        if model.verb != "prune":
            raise ValueError(f"{arguments.model} was trained to {model.verb}: --rate is for a pruner")
        model.rate = arguments.rate
    column = getattr(model, "column_", None)
    if column and arguments.column not in (None, column):
        raise ValueError(
            f"{arguments.model} predicts the column {column}, not {arguments.column}: leave out --column"
        )
    return model, trees_in(arguments.path, arguments, column=column)


def _results(model: Any, trees: list[Any], proba: bool) -> list[Any]:
    """Each tree's result, as a tree or as plain values."""
    if proba:
        rows = [part.tolist() for part in model.predict_proba(trees)]
        if not hasattr(model, "classes_"):
            return rows
        names = model.classes_.tolist()
        if model._per_node:
            return [[dict(zip(names, row, strict=True)) for row in nodes] for nodes in rows]
        return [dict(zip(names, row, strict=True)) for row in rows]
    results = model.predict(trees) if hasattr(model, "predict") else model.transform(trees)
    if not model._per_node:
        return results.tolist()
    return [
        result if isinstance(result, Tree) else replace(tree, node_targets=result.tolist())
        for tree, result in zip(model._preprocessed(trees), results, strict=True)
    ]


def _output_format(model: Any, tree: Tree, arguments: Namespace) -> str:
    """The input's own format where that has a place for the results, or else one that does."""
    given = format_of(arguments.path, arguments.format)
    is_one_page = given == "html" and not os.path.isdir(arguments.path)
    if given == "jsonl" or ((given == "conllu" or is_one_page) and model.verb in ("relabel", "prune")):
        return given
    shows_in_labels = model.verb == "prune" or (model.verb == "relabel" and not model.keeps_labels(tree))
    return "brackets" if shows_in_labels and not tree.dependency else "jsonl"


def _print_row(*cells: Any) -> None:
    """Text as itself, and anything that would not make exactly one cell as JSON."""
    print("\t".join(map(_as_cell, cells)))


def _as_cell(value: Any) -> str:
    return value if isinstance(value, str) and value and value == as_field(value) else json.dumps(value)
