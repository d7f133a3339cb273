"""Write CoNLL-U. A sentence that was read from it comes back whole, with only its changes filled in."""

import re
from numbers import Integral
from typing import Any

from ..streams import excerpt
from ..trees.tree import Tree
from .conllu import FIELDS, SENTENCE_ID, Layout, parents_of

_UNSAFE = re.compile(r"[\t\n\r]")
_TEXT = re.compile(r"#\s*text\s*=")
_NO_SPACE = "SpaceAfter=No"


class _Sentence:
    """A sentence's lines, each as a list of cells."""

    def __init__(self, text: str, layout: Layout) -> None:
        self.layout = layout
        self.lines = [
            line.split("\t") if line.lstrip()[:1].isdecimal() else [line] for line in text.split("\n")
        ]
        self.words = [cells for cells in self.lines if len(cells) > 1 and cells[0].strip().isdecimal()]
        self.is_pruned = False

    def get(self, cells: list[str], column: str) -> str:
        position = self.layout.positions.get(column, len(cells))
        return cells[position] if position < len(cells) else "_"

    def set(self, cells: list[str], column: str, text: str) -> None:
        if (self.get(cells, column) or "_") == text:
            return
        if column not in self.layout.positions:
            raise ValueError(f"its global.columns have no {column.upper()}. Write another column, or jsonl")
        cells += ["_"] * (len(self.layout.names) - len(cells))
        cells[self.layout.positions[column]] = text

    def column(self, name: str) -> list[str]:
        return [self.get(cells, name) or "_" for cells in self.words]

    def keep(self, nodes: list[int]) -> None:
        """Cut down to these words, without what refers to the others: empty nodes, ranges and DEPS."""
        number = {node + 1: new for new, node in enumerate(nodes, 1)}
        lines, text, covered = [], "", 0
        for cells in self.lines:
            if len(cells) > 1:
                first, _, last = cells[0].strip().partition("-")
                ids = range(0) if "." in first else range(int(first), int(last or first) + 1)
                if not ids or not all(word in number for word in ids):
                    continue
                cells[0] = f"{number[ids[0]]}-{number[ids[-1]]}" if last else str(number[ids[0]])
                self.set(cells, "deps", "_")
                notes = self.get(cells, "misc").split("|")
                if _NO_SPACE in notes and ids[-1] + 1 not in number:
                    notes.remove(_NO_SPACE)
                    self.set(cells, "misc", "|".join(notes) or "_")
                if ids[0] > covered:
                    text += self.get(cells, "form") + " " * (_NO_SPACE not in notes)
                    covered = ids[-1]
            lines.append(cells)
        self.lines = [[f"# text = {text.rstrip()}"] if _TEXT.match(cells[0]) else cells for cells in lines]
        self.words, self.is_pruned = [self.words[node] for node in nodes], True

    def attach(self, parents: list[int]) -> None:
        for cells, parent in zip(self.words, parents, strict=True):
            self.set(cells, "head", str(parent + 1))

    def mend_root_relations(self) -> None:
        """Pruning may make a root of a dependent, and a dependent of one of several roots."""
        for cells in self.words:
            relation, is_root = self.get(cells, "deprel"), self.get(cells, "head") == "0"
            if relation != "_" and is_root != (relation.lower() == "root"):
                self.set(cells, "deprel", "root" if is_root else "dep")

    def rename(self, name: str | None) -> None:
        for at, cells in enumerate(self.lines):
            match = SENTENCE_ID.match(cells[0].lstrip())
            if match or len(cells) > 1:
                if not match or match[1] != name:
                    self.lines[at : at + bool(match)] = [] if name is None else [[_id_comment(name)]]
                return


def serialize(tree: Tree, previous: Tree | None, column: str | None = None) -> str:
    source = tree.source if tree.source and tree.source.format == "conllu" else None
    sentence = _sentence_of(tree)
    sentence.rename(tree.name)
    targets = None if _has_old_numbers(tree) else tree.node_targets
    column = column or (source and source.column) or "upos"
    as_read = sentence.column(column)
    for name in FIELDS:
        if name in tree.fields:
            for cells, value in zip(sentence.words, tree.fields[name], strict=True):
                sentence.set(cells, name, "_" if value is None else _cell(str(value), name))
    for cells, label, target, old in zip(
        sentence.words, tree.labels, targets or [None] * len(tree), as_read, strict=True
    ):
        if target == "_":
            raise ValueError("conllu reads the node target '_' as no target. Write jsonl instead")
        if targets and (text := "_" if target is None else _cell(target, "node target")) != old:
            sentence.set(cells, column, text)
        # A relabelled tree has its predictions as labels too, and they are no words.
        if label != target or not sentence.get(cells, "form"):
            cells[sentence.layout.positions["form"]] = _cell(label, "label")
    if sentence.is_pruned:
        sentence.mend_root_relations()
    text = "\n".join("\t".join(cells) for cells in sentence.lines) + "\n\n"
    if sentence.layout != _layout_of(previous) and not Layout.declared(text):
        text = f"# global.columns = {' '.join(sentence.layout.names).upper()}\n{text}"
    return text


def _has_old_numbers(tree: Tree) -> bool:
    """Whether the node targets are what a pruner notes there: each word's number in the whole sentence."""
    numbers = tree.node_targets or []
    if not tree.dependency or (tree.source and tree.source.nodes is None):
        return False
    return all(isinstance(number, Integral) for number in numbers) and numbers == sorted(set(numbers))


def _layout_of(tree: Tree | None) -> Layout:
    return tree.source.original[1] if tree and tree.source and tree.source.format == "conllu" else Layout()


def _sentence_of(tree: Tree) -> _Sentence:
    """The tree's own lines if they still fit it, or else blank ones. Either way they get its heads."""
    if tree.source and tree.source.format == "conllu":
        sentence = _Sentence(*tree.source.original)
        heads = sentence.column("head")
        nodes = tree.source.nodes or list(range(len(heads)))
        if len(nodes) == len(tree) and nodes[-1] < len(heads):
            if len(nodes) < len(heads):
                sentence.keep(nodes)
            elif tree.parents == parents_of(heads):
                return sentence
            sentence.attach(tree.parents)
            return sentence
    layout = _layout_of(tree)
    blank = "\t" + "\t".join("" if name == "form" else "_" for name in layout.names[1:])
    sentence = _Sentence("\n".join(f"{node + 1}{blank}" for node in range(len(tree))), layout)
    sentence.attach(tree.parents)
    return sentence


def _id_comment(name: str) -> str:
    if _cell(name, "name") != name.strip():
        raise ValueError(f"conllu cannot hold the spaces around {excerpt(name)}. Remove them")
    return f"# sent_id = {name}"


def _cell(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value or _UNSAFE.search(value):
        raise ValueError(f"conllu cannot hold the {what} {excerpt(value)}. Write jsonl instead")
    return value
