"""The INEX document-mining format: a line is `CLASS:LABEL(CHILD CHILD)`, and a leaf is `LABEL($)`."""

import re
from collections.abc import Iterable, Iterator
from numbers import Integral
from sys import intern

from ..tree import Tree
from .nesting import MAX_LABEL, check_size, closing_counts, token_blocks
from .streams import excerpt

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_UNSAFE = re.compile(r"[ \t-\r()]|^\ufeff")
_SHAPE = "Write one tree a line, as CLASS:LABEL(CHILD CHILD), with a leaf as LABEL($)"


def parse(pieces: Iterable[str]) -> Iterator[Tree]:
    parents: list[int] = []
    labels: list[str] = []
    current, line = -1, 1
    label = ""
    for tokens in token_blocks(pieces):
        for token in tokens:
            if token == "(":
                if not label:
                    raise ValueError(f"line {line}: a '(' has no label before it. {_SHAPE}")
                parents.append(current)
                current = len(labels)
                labels.append(intern(label))
                label = ""
            elif token == ")":
                if current < 0 or (label and label != "$"):
                    raise ValueError(f"line {line}: did not expect {excerpt(label + ')')}. {_SHAPE}")
                current, label = parents[current], ""
                if current < 0:
                    check_size(line, parents)
                    yield _classified(line, parents, labels)
                    parents, labels = [], []
            elif token == "\n":
                if parents or label:
                    raise ValueError(f"line {line}: the line ends before its tree does. {_SHAPE}")
                line += 1
            elif not label:
                label = token
            elif current < 0 and ":" in (label[-1], token[0]):
                label += token
            else:
                raise ValueError(f"line {line}: no '(' follows {excerpt(label)}. {_SHAPE}")
        check_size(line, parents)


def serialize(tree: Tree) -> str:
    for label in tree.labels:
        if not 0 < len(label) <= MAX_LABEL // 2 or _UNSAFE.search(label):
            raise ValueError(f"inex cannot hold the label {excerpt(label)}. Write jsonl instead")
    parts = (
        f"{label}(" if closing < 0 else f"{label}($){')' * closing} "
        for label, closing in zip(tree.labels, closing_counts(tree), strict=True)
    )
    return _class_prefix(tree) + "".join(parts)[:-1] + "\n"


def _classified(line: int, parents: list[int], labels: list[str]) -> Tree:
    name, colon, root = labels[0].partition(":")
    if not colon:
        return Tree(parents, labels)
    if not (name and root):
        raise ValueError(f"line {line}: {excerpt(labels[0])} lacks its class or its label. {_SHAPE}")
    labels[0] = root
    return Tree(parents, labels, target=_class(name))


def _class(name: str) -> int | str:
    return int(name) if _INTEGER.fullmatch(name) else name


def _class_prefix(tree: Tree) -> str:
    if tree.target is None:
        if ":" in tree.labels[0]:
            raise ValueError("inex would read the ':' in the root's label as a class. Write jsonl instead")
        return ""
    name = str(tree.target)
    fits = 0 < len(name) < MAX_LABEL // 2 and ":" not in name and not _UNSAFE.search(name)
    if not (fits and isinstance(tree.target, str | Integral) and _class(name) == tree.target):
        raise ValueError(f"inex cannot hold the class {excerpt(tree.target)}. Write jsonl instead")
    return name + ":"
