"""JSON Lines: one object per tree, with the fields of `Tree` as its keys."""

import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..streams import excerpt, lines, located
from ..trees.tree import Tree
from . import brackets

_SHAPE = 'Write one object a line, such as {"parents": [-1, 0], "labels": ["a", "b"]} or {"tree": "(a b)"}'
_SCALARS = {str, int, float, bool}
_ANNOTATIONS = ("name", "target", "node_targets", "features")


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    for number, line in lines(stream, encoding):
        if line.strip():
            with located(f"line {number}"):
                tree = _tree(_record(line))
            yield tree


def serialize(tree: Tree) -> str:
    record = {key: getattr(tree, key) for key in ("parents", "labels", *_ANNOTATIONS)}
    record = {key: value for key, value in record.items() if value is not None}
    line = json.dumps(record, ensure_ascii=False, default=_plain)
    _check_annotations(_record(line))
    return line + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(f"jsonl cannot hold {excerpt(value)}. Use text or numbers")


def _record(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON at column {error.pos + 1} ({error.msg}). {_SHAPE}") from None
    except RecursionError:
        raise ValueError(f"the JSON is nested too deeply. {_SHAPE}") from None
    if not isinstance(record, dict):
        raise ValueError(f"not a JSON object. {_SHAPE}")
    return record


def _tree(record: dict[str, Any]) -> Tree:
    if "parents" in record and "labels" in record:
        parents = _list_of(record, "parents", {int, type(None)}, "whole numbers, -1 or null for the root")
        parents = [-1 if parent is None else parent for parent in parents]
        labels = _list_of(record, "labels", _SCALARS, "strings or numbers")
    elif isinstance(record.get("tree"), str):
        with located('in "tree"'):
            shape = brackets.parse_tree(record["tree"])
        parents, labels = shape.parents, shape.labels
    else:
        raise ValueError(f'needs the keys "parents" and "labels", or a string under "tree". {_SHAPE}')
    _check_annotations(record)
    name, *others = map(record.get, _ANNOTATIONS)
    with np.errstate(over="ignore"):  # Tree refuses the infinities that this gives.
        return Tree(parents, labels, None if name is None else str(name), *others)


def _check_annotations(record: dict[str, Any]) -> None:
    if isinstance(record.get("target"), list):
        _list_of(record, "target", _SCALARS, "words or numbers")
    elif not _is_one_of(record.get("target"), {*_SCALARS, type(None)}):
        raise ValueError('"target" must be a class, a finite number or a list of words')
    if not _is_one_of(record.get("name"), {*_SCALARS, type(None)}):
        raise ValueError('"name" must be a string')
    if record.get("node_targets") is not None:
        _list_of(record, "node_targets", {*_SCALARS, type(None)}, "classes, null where there is none")


def _is_one_of(value: Any, types: set[type]) -> bool:
    return type(value) in types and (type(value) is not float or math.isfinite(value))


def _list_of(record: dict[str, Any], key: str, types: set[type], what: str) -> list[Any]:
    values = record[key]
    if not isinstance(values, list):
        raise ValueError(f'"{key}" must be a list of {what}')
    found = set(map(type, values))
    if float in found or not found <= types:
        for position, value in enumerate(values):
            if not _is_one_of(value, types):
                raise ValueError(f'"{key}" must be a list of {what}, and item {position} is not one')
    return values
