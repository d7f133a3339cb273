"""Nested JSON, as `from_nested` reads it: one tree for each value in the file, or each item of its array."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from ..streams import MAX_LINE, located, whole_text
from ..trees.converters import from_nested
from ..trees.source import Source
from ..trees.tree import Tree

_VALUE = re.compile(r"\S")


def read(
    stream: io.BufferedReader,
    encoding: str,
    children: str | None = None,
    label: str | None = None,
    target: str | None = None,
) -> Iterator[Tree]:
    missing = (
        "json gives a target only from the key that you name: pass --target KEY (target= in Python)"
        if target is None
        else f"it has no value under the key {target!r}: add one, or name another key with --target"
    )
    for line, value in _values(whole_text(stream, encoding, MAX_LINE)):
        is_collection = isinstance(value, list) and all(isinstance(item, dict | list) for item in value)
        for number, item in enumerate(value if is_collection else [value], 1):
            with located(f"line {line}, item {number}" if is_collection else f"line {line}"):
                if isinstance(item, dict) and not (children or label) and _is_jsonl_record(item):
                    raise ValueError("this is a jsonl record. Put one on each line, and pass --format jsonl")
                tree = from_nested(item, children, label, target)
            tree.source = Source("json", line=line, missing_target=missing if tree.target is None else None)
            yield tree


def _is_jsonl_record(item: dict[str, Any]) -> bool:
    """As a nested object it would be one node, with the whole tree as its text."""
    return {"parents", "labels"} <= item.keys() or (
        isinstance(item.get("tree"), str) and item["tree"][:1] == "("
    )


def _values(text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while match := _VALUE.search(text, end):
        line += text.count("\n", start, start := match.start())
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {error.lineno}: not JSON at column {error.colno} ({error.msg}). Fix it there"
            ) from None
        except RecursionError:
            raise ValueError(
                f"line {line}: nested more deeply than Python's JSON parser allows. "
                'Write jsonl with "parents" and "labels" instead'
            ) from None
        if not isinstance(value, dict | list):
            raise ValueError(f"line {line}: a single value is no tree. Write an object or an array")
        yield line, value
