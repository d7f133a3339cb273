"""JSON Lines: one object per tree or pair, with the attributes of `Tree` as its keys."""

import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..streams import excerpt, lines, located
from ..trees.pair import Pair
from ..trees.source import Source
from ..trees.tree import Tree
from . import brackets

_SHAPE = 'Write one object a line, such as {"parents": [-1, 0], "labels": ["a", "b"]} or {"tree": "(a b)"}'
_SCALARS = {str, int, float, bool}
_ANNOTATIONS = ("name", "target", "node_targets", "features", "fields", "dependency")
_KEYS = {"parents", "labels", "tree", "pair", *_ANNOTATIONS}
_NO_TARGETS = {"id", "text", "sentence"}  # Keys of the user's own that nobody means as a class.


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree | Pair]:
    for number, line in lines(stream, encoding):
        if line.strip():
            with located(f"line {number}"):
                record = _record(line)
                item = _item(record)
            item.source = Source("jsonl", None, number, None, _missing_target(record), line)
            if isinstance(item, Tree) and item.node_targets is None:
                item.source.missing_node_targets = _missing_node_targets(record, len(item))
            yield item


def serialize(item: Tree | Pair, previous: object) -> str:
    original = item.source.original if item.source and item.source.format == "jsonl" else None
    as_read = {} if original is None else _record(original)
    record = _updated(as_read, item)
    if original is not None and record is as_read:
        return original + "\n"
    line = json.dumps(record, ensure_ascii=False, default=_plain)
    _check_annotations(_record(line))
    return line.encode(errors="backslashreplace").decode() + "\n"  # A lone surrogate needs JSON's escape.


def _updated(record: Any, item: Tree | Pair) -> Any:
    """The record itself if it spells the item, or else a copy with the keys that differ filled in."""
    if isinstance(record, str):  # A pair's tree in brackets.
        updated = _updated({"tree": record}, item)
        return updated if len(updated) > 1 else record if updated["tree"] == record else updated["tree"]
    old = _values(_item(record)) if record else {}
    new = _values(item)
    changes = {key: value for key, value in new.items() if not _same(value, old.get(key))}
    if isinstance(item, Pair):
        sides = record.get("pair") or [{}, {}]
        updated = [_updated(side, tree) for side, tree in zip(sides, item, strict=True)]
        if any(side is not before for side, before in zip(updated, sides, strict=True)):
            changes = {"pair": updated} | changes
    elif {"parents", "labels"} & changes.keys():
        changes = _respelled(record, item) | {key: changes[key] for key in _ANNOTATIONS if key in changes}
    if not changes:
        return record
    return {
        key: value for key, value in (record | changes).items() if value is not None or key not in changes
    }


def _respelled(record: dict[str, Any], tree: Tree) -> dict[str, Any]:
    """The keys for a new shape or new labels, spelled as the record spelled the old ones."""
    if "tree" in record and "parents" not in record and tree.preorder() == list(range(len(tree))):
        return {"tree": brackets.serialize(tree, None).rstrip("\n")}
    root = None if None in record.get("parents", ()) else -1
    spellings = {str(label): label for label in record.get("labels", ())}
    return {
        "parents": [root if parent < 0 else parent for parent in tree.parents],
        "labels": [spellings.get(label, label) for label in tree.labels],
    } | ({} if "parents" in record else {"tree": None})


def _values(item: Tree | Pair) -> dict[str, Any]:
    if isinstance(item, Pair):
        return {"name": item.name, "target": item.target}
    values = {key: getattr(item, key) for key in ("parents", "labels", *_ANNOTATIONS)}
    return values | {"fields": item.fields or None, "dependency": item.dependency or None}


def _same(new: Any, old: Any) -> bool:
    if new is None or old is None:
        return new is old
    return json.dumps(new, default=_plain) == json.dumps(old, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "indptr"):
        ends = value.indptr[1:-1]
        return {
            "size": value.shape[1],
            "indices": np.split(value.indices, ends),
            "values": np.split(value.data, ends),
        }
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


def _missing_target(record: dict[str, Any]) -> str | None:
    if "target" in record:
        return (
            'its "target" is null: give it one, or leave the line out' if record["target"] is None else None
        )
    unknown = [json.dumps(key[:40]) for key in record if key not in _KEYS and key not in _NO_TARGETS]
    if not unknown:
        return None
    keys = ", ".join(unknown[:5])
    return f'it has no "target" but has {keys}: rename the key that holds the target to "target"'


def _missing_node_targets(record: dict[str, Any], size: int) -> str | None:
    for key, value in record.items():
        if key not in _KEYS and isinstance(value, list) and len(value) == size:
            return (
                f'it has no "node_targets" but has {json.dumps(key[:40])}, with an item for each node: '
                'if those are the targets, rename the key to "node_targets"'
            )
    return None


def _item(record: dict[str, Any]) -> Tree | Pair:
    if "pair" not in record or "parents" in record or "tree" in record:
        return _tree(record)
    sides = record["pair"]
    if (
        not isinstance(sides, list)
        or len(sides) != 2
        or not all(isinstance(side, dict | str) for side in sides)
    ):
        raise ValueError('"pair" must be a list of two trees, each an object or a string in brackets')
    _check_annotations(record)
    with located('in "pair"'):
        first, second = (_tree({"tree": side} if isinstance(side, str) else side) for side in sides)
    return Pair(first, second, _name(record), record.get("target"))


def _tree(record: dict[str, Any]) -> Tree:
    if "parents" in record and "labels" in record:
        parents = _parents(record)
        labels = _list_of(record, "labels", _SCALARS, "strings or numbers")
    elif isinstance(record.get("tree"), str):
        with located('in "tree"'):
            shape = brackets.parse_tree(record["tree"])
        parents, labels = shape.parents, shape.labels
    else:
        raise ValueError(
            f'needs the keys "parents" and "labels", a string under "tree", or "pair". {_SHAPE}. '
            "For nested objects pass --format json"
        )
    _check_annotations(record)
    _, target, node_targets, features, fields, dependency = map(record.get, _ANNOTATIONS)
    features = _sparse(features) if isinstance(features, dict) else features
    return Tree(parents, labels, _name(record), target, node_targets, features, fields, bool(dependency))


def _parents(record: dict[str, Any]) -> list[int]:
    parents = _list_of(record, "parents", {int, float, type(None)}, "whole numbers, -1 or null for the root")
    if set(map(type, parents)) == {int}:
        return parents
    # pandas writes 1.0 for 1 in a column that has a null. Tree refuses a real fraction.
    return [-1 if parent is None else parent if parent % 1 else int(parent) for parent in parents]


def _name(record: dict[str, Any]) -> str | None:
    return None if record.get("name") is None else str(record["name"])


def _sparse(features: dict[str, Any]) -> Any:
    from scipy.sparse import csr_array

    try:
        indices, values = features["indices"], features["values"]
        if list(map(len, indices)) != list(map(len, values)):
            raise ValueError("they differ in length")
        columns = np.array([column for row in indices for column in row] or np.empty(0, int))
        starts = np.cumsum([0, *map(len, indices)])
        numbers = np.array([value for row in values for value in row], float)
        return csr_array(
            (numbers, columns.astype(int, casting="safe"), starts), (len(indices), features["size"])
        )
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f'sparse "features" need a "size", and "indices" and "values" for each node ({error})'
        ) from None


def _check_annotations(record: dict[str, Any]) -> None:
    if isinstance(record.get("target"), list):
        _list_of(record, "target", _SCALARS, "words or numbers")
    elif not _is_one_of(record.get("target"), {*_SCALARS, type(None)}):
        raise ValueError('"target" must be a class, a finite number or a list of words')
    if not _is_one_of(record.get("name"), {*_SCALARS, type(None)}):
        raise ValueError('"name" must be a string')
    if not _is_one_of(record.get("dependency"), {bool, type(None)}):
        raise ValueError('"dependency" must be true or false')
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
