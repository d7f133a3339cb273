"""CoNLL-U dependency trees: node `n` is word `n + 1`, labelled with its form."""

import io
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_token_and_metadata

from ..streams import excerpt, lines, located
from ..trees.tree import MAX_NODES, Tree

_SHAPE = "Give each word ten tab-separated columns, and end each sentence with a blank line"
_FIELDS = DEFAULT_FIELDS[:8]
# Left as text, since parsing the features takes most of the time.
_UNPARSED: dict[str, Any] = dict.fromkeys(("xpos", "feats"), list.__getitem__)
_UNSAFE = re.compile(r"[\t\n\r]")


def read(stream: io.BufferedReader, encoding: str, column: str = "upos") -> Iterator[Tree]:
    for blank, group in groupby(lines(stream, encoding), key=lambda numbered: not numbered[1].strip()):
        if blank:
            continue
        first_line, name, rows = 0, None, list[str]()
        for number, line in group:
            first_line = first_line or number
            if line.lstrip().startswith("#"):
                name = dict(parse_comment_line(line)).get("sent_id", name)
                continue
            if line.count("\t") < len(_FIELDS) - 1:
                raise ValueError(f"{_place(number, name)}: too few columns in {excerpt(line)}. {_SHAPE}")
            if len(rows) == MAX_NODES:
                raise ValueError(
                    f"{_place(first_line, name)}: over the limit of {MAX_NODES:,} words. {_SHAPE}"
                )
            rows.append(line)
        if rows or name:
            with located(_place(first_line, name)):
                tree = _tree(rows, name, column)
            yield tree


def serialize(tree: Tree, column: str = "upos") -> str:
    rows = []
    if tree.name is not None:
        if _cell(tree.name, "name") != tree.name.strip():
            raise ValueError(f"conllu cannot hold the spaces around {excerpt(tree.name)}. Remove them")
        rows.append(f"# sent_id = {tree.name}")
    for node, target in enumerate(tree.node_targets or [None] * len(tree)):
        if target == "_":
            raise ValueError("conllu reads the node target '_' as no target. Write jsonl instead")
        cells = dict.fromkeys(DEFAULT_FIELDS, "_")
        cells.update(
            id=str(node + 1), form=_cell(tree.labels[node], "label"), head=str(tree.parents[node] + 1)
        )
        if target is not None:
            cells[column] = _cell(target, "node target")
        rows.append("\t".join(cells.values()))
    return "\n".join(rows) + "\n\n"


def _place(line: int, name: str | None) -> str:
    return f"line {line}, sentence {name}" if name else f"line {line}"


def _cell(value: object, what: str) -> str:
    if not isinstance(value, str) or not value or _UNSAFE.search(value):
        raise ValueError(f"conllu cannot hold the {what} {excerpt(value)}. Write jsonl instead")
    return value


def _tree(rows: list[str], name: str | None, column: str) -> Tree:
    if not rows:
        raise ValueError("the sentence has no words. Add them, or remove its comments")
    try:
        tokens = parse_token_and_metadata("\n".join(rows), _FIELDS, _UNPARSED)
    except ParseException as error:
        raise ValueError(f"{str(error)[:120]} {_SHAPE}") from None
    words = [token for token in tokens if not isinstance(token["id"], tuple)]  # Not 1-2 or 8.1.
    for number, word in enumerate(words, 1):
        if word["id"] != number or len(word) < len(_FIELDS):
            raise ValueError(f"word {number} has the id {word['id']}, or empty columns. {_SHAPE}")
        if word["head"] is None or not 0 <= word["head"] <= len(words):
            head = "_" if word["head"] is None else word["head"]
            raise ValueError(f"word {number} has head {head}. Give it a head from 0 to {len(words)}")
    parents = [word["head"] - 1 for word in words]
    if (roots := parents.count(-1)) != 1:
        raise ValueError(f"the sentence has {roots} roots. Give exactly one word the head 0")
    targets = [None if word[column] in ("_", "") else word[column] for word in words]
    try:
        return Tree(parents, [word["form"] for word in words], name, node_targets=targets)
    except ValueError:
        raise ValueError("the heads form a cycle. Make every word lead to the root") from None
