"""The INEX document-mining format: a line is `CLASS:LABEL(CHILD CHILD)`, and a leaf is `LABEL($)`."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from numbers import Integral

import numpy as np

from ..streams import blocks, excerpt
from ..trees.tree import Tree
from .nesting import (
    CLOSE,
    LABEL,
    MAX_LABEL,
    NEWLINE,
    OPEN,
    Tokens,
    check_size,
    closing_counts,
    depths_after,
    previous_kinds,
    split_trees,
    token_runs,
)

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_UNSAFE = re.compile(r"[ \t-\r()]|^\ufeff")
_SHAPE = "Write one tree a line, as CLASS:LABEL(CHILD CHILD), with a leaf as LABEL($)"
_FAULTS = {
    OPEN: "a '(' has no label before it",
    CLOSE: "a ')' closes nothing",
    NEWLINE: "the line ends before its tree does",
}


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    for tokens in token_runs(blocks(stream, encoding), labels_per_node=2):
        kinds, depths = tokens.kinds, depths_after(tokens.kinds)
        words = np.array(tokens.labels, dtype=object)
        positions = np.flatnonzero(kinds == LABEL)
        following = kinds[positions + 1]
        # A space after the colon makes the class a token of its own.
        is_class = (following == LABEL) & (depths[positions] == 0)
        for word in np.flatnonzero(is_class):
            if words[word].endswith(":") or words[word + 1].startswith(":"):
                words[word + 1] = words[word] + words[word + 1]
            else:
                is_class[word] = False
        is_node = following == OPEN
        _check(tokens, depths, positions[~(is_node | is_class | ((following == CLOSE) & (words == "$")))])
        nodes = positions[is_node]
        starts = np.flatnonzero(depths[nodes] == 0)
        trees = split_trees(
            depths[nodes], starts, words[is_node].tolist(), "inex", tokens.lines(nodes[starts])
        )
        for tree, position in zip(trees, nodes[starts], strict=True):
            check_size(tokens.first_line, len(tree))
            name, colon, root = tree.labels[0].partition(":")
            if colon and not (name and root):
                raise ValueError(f"line {tokens.line(position)}: the class or the label is missing. {_SHAPE}")
            if colon:
                tree.labels[0], tree.target = root, _class(name)
            yield tree


def serialize(tree: Tree, previous: object) -> str:
    for label in tree.labels:
        if not 0 < len(label) <= MAX_LABEL // 8 or _UNSAFE.search(label):
            raise ValueError(f"inex cannot hold the label {excerpt(label)}. Write jsonl instead")
    parts = (
        f"{label}(" if closing < 0 else f"{label}($){')' * closing} "
        for label, closing in zip(tree.labels, closing_counts(tree), strict=True)
    )
    return _class_prefix(tree) + "".join(parts)[:-1] + "\n"


def _check(tokens: Tokens, depths: np.ndarray, stray_labels: np.ndarray) -> None:
    kinds = tokens.kinds
    faults = (depths < 0) | ((kinds == NEWLINE) & (depths > 0))
    faults |= (kinds == OPEN) & (previous_kinds(kinds) != LABEL)
    faults[stray_labels] = True
    if not faults.any():
        return
    at = int(faults.argmax())
    if kinds[at] == LABEL:
        fault = f"no '(' follows {excerpt(tokens.labels[np.count_nonzero(kinds[:at] == LABEL)])}"
    else:
        fault = _FAULTS[kinds[at]]
    raise ValueError(f"line {tokens.line(at)}: {fault}. {_SHAPE}")


@lru_cache(maxsize=1024)
def _class(name: str) -> int | str:
    return int(name) if _INTEGER.fullmatch(name) else name


def _class_prefix(tree: Tree) -> str:
    if tree.target is None:
        if ":" in tree.labels[0]:
            raise ValueError("inex would read the ':' in the root's label as a class. Write jsonl instead")
        return ""
    name = str(tree.target)
    fits = 0 < len(name) < MAX_LABEL // 8 and ":" not in name and not _UNSAFE.search(name)
    if not (fits and isinstance(tree.target, str | Integral) and _class(name) == tree.target):
        raise ValueError(f"inex cannot hold the class {excerpt(tree.target)}. Write jsonl instead")
    return name + ":"
