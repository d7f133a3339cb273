"""CoNLL-U dependency trees: node `n` is word `n + 1`, labelled with its form."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from sys import intern

from ..streams import MAX_LINE, blocks, excerpt
from ..trees.shape import MAX_NODES, join_heads
from ..trees.source import Source
from ..trees.tree import Tree, parsed_tree

FIELDS = ("lemma", "upos", "xpos", "feats", "deprel")
SENTENCE_ID = re.compile(r"^[ \t]*#[ \t]*sent_id[ \t]*=[ \t]*(.*\S)", re.MULTILINE)
NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+\t")  # A range such as 1-2, or an empty node such as 8.1.

_SHAPE = "Give each word ten tab-separated columns, and end each sentence with a blank line"
_NAME_THE_COLUMNS = (
    "If the columns differ from CoNLL-U's, name them in a first line `# global.columns = ID FORM ...`"
)
_BLANK_LINES = re.compile(r"(\n(?:[ \t]*\n)+)")
_COMMENTS = re.compile(r"(?:#.*\n)*")
_COLUMNS = re.compile(r"#[ \t]*global\.columns[ \t]*=(.*)")
_IDS = [str(number) for number in range(1, 1000)]
_PARENT_OF_HEAD = {str(head): head - 1 for head in range(1000)}


@dataclass(frozen=True)
class Layout:
    """The names of a file's columns."""

    names: tuple[str, ...] = (
        "id",
        "form",
        "lemma",
        "upos",
        "xpos",
        "feats",
        "head",
        "deprel",
        "deps",
        "misc",
    )

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @classmethod
    def declared(cls, comments: str) -> "Layout | None":
        if not (match := _COLUMNS.search(comments)):
            return None
        names = tuple(match[1].lower().split())
        if names[:1] != ("id",) or not {"form", "head"} <= set(names):
            raise ValueError("global.columns must start with ID and have FORM and HEAD. Add what is missing")
        return cls(names)


class _Values(dict[str, str | None]):
    """Each cell's value: one string for all that are equal, and None for a blank."""

    def __missing__(self, cell: str) -> str | None:
        if len(self) > 100_000:
            self.clear()
        value = self[cell] = None if cell in ("_", "") else cell
        return value


def read(stream: io.BufferedReader, encoding: str, column: str = "upos") -> Iterator[Tree]:
    layout, values, header = Layout(), _Values(), ""
    for line, text in _paragraphs(blocks(stream, encoding)):
        name = match[1] if (match := _sentence_id(text)) else None
        try:
            if "global.columns" in text:
                layout = Layout.declared(text) or layout
            cells = _word_cells(text, layout)
            if not cells and name is None:
                header += text + "\n\n"  # Comments on the whole file go with the next sentence.
                continue
            source = Source("conllu", None, line, column, None, (header + text, layout))
            tree = _tree(cells, layout, values, source)
        except ValueError as error:
            raise ValueError(f"line {line}{f', sentence {name}' if name else ''}: {error}") from None
        tree.name, tree.node_targets, tree.dependency = name, tree.fields[column].copy(), True
        header = ""
        yield tree


def _sentence_id(text: str) -> re.Match[str] | None:
    at = text.find("sent_id")
    return None if at < 0 else SENTENCE_ID.search(text, text.rfind("\n", 0, at) + 1)


def _paragraphs(text: Iterator[str]) -> Iterator[tuple[int, str]]:
    """What stands between blank lines, and where each starts."""
    line, held, length, tail = -1, list[str](), 0, "\n\n"
    for block in text:
        *parts, rest = _BLANK_LINES.split(tail + block)
        if parts:
            parts[0], held, length = "".join([*held, parts[0]]), [], 0
        for paragraph, gap in zip(parts[::2], parts[1::2], strict=True):
            if paragraph:
                yield line, paragraph
            line += paragraph.count("\n") + gap.count("\n")
        # A gap may go on in the next block.
        kept = rest.rstrip(" \t\n")
        tail = rest[len(kept) :]
        if not kept and not length:
            tail, line = "\n\n" + tail.removeprefix("\n\n"), line - 2
        held.append(kept)
        if (length := length + len(kept)) + len(tail) > MAX_LINE:
            raise ValueError(f"line {line}: a sentence passes the limit of {MAX_LINE:,} characters. {_SHAPE}")
    if length:
        yield line, "".join(held) + tail.partition("\n")[0]


def _word_cells(text: str, layout: Layout) -> list[str]:
    """The cells of the ordinary words, row after row."""
    width = len(layout.names)
    rows = text[_COMMENTS.match(text).end() :]  # type: ignore[union-attr]
    size = rows.count("\n") + 1
    if size <= min(len(_IDS), MAX_NODES):
        # Most sentences are nothing but whole rows, numbered 1, 2, 3, and can be cut up in one call.
        cells = rows.replace("\n", "\t").split("\t")
        if len(cells) == size * width and cells[::width] == _IDS[:size]:
            return cells
    cells = []
    for row in rows.split("\n"):
        if row.lstrip().startswith("#") or NOT_A_WORD.match(row):
            continue
        cells += _row_cells(row, len(cells) // width + 1, layout)
    return cells


def _row_cells(row: str, word: int, layout: Layout) -> list[str]:
    cells, width = row.split("\t"), len(layout.names)
    if len(cells) < min(width, max(8, layout.positions["head"] + 1)):
        raise ValueError(f"too few columns in {excerpt(row)}. {_SHAPE}. {_NAME_THE_COLUMNS}")
    if cells[0].strip() != str(word):
        raise ValueError(f"word {word} has the id {excerpt(cells[0])}. {_SHAPE}")
    if word > MAX_NODES:
        raise ValueError(f"over the limit of {MAX_NODES:,} words. {_SHAPE}")
    if len(cells) == width:
        return cells
    if not cells[layout.positions["head"]].isdecimal():
        raise ValueError(f"word {word} has {len(cells)} columns, not {width}. {_NAME_THE_COLUMNS}")
    return (cells + ["_"] * width)[:width]


def _tree(cells: list[str], layout: Layout, values: _Values, source: Source) -> Tree:
    if not cells:
        raise ValueError("the sentence has no words. Add them, or remove its comments")
    width, at, value = len(layout.names), layout.positions, values.__getitem__
    forms = list(map(intern, cells[at["form"] :: width]))
    if "" in forms:
        raise ValueError(f"word {forms.index('') + 1} has an empty form. Write _ for a missing one")
    fields = {
        name: list(map(value, cells[at[name] :: width])) if name in at else [None] * len(forms)
        for name in FIELDS
    }
    return parsed_tree(parents_of(cells[at["head"] :: width]), forms, fields, source)


def parents_of(heads: list[str]) -> list[int]:
    try:
        return join_heads(list(map(_PARENT_OF_HEAD.__getitem__, heads)))
    except KeyError:
        for word, head in enumerate(heads, 1):
            if not re.fullmatch(r" *-?[0-9]{1,18} *", head):
                raise ValueError(
                    f"word {word} has head {excerpt(head)}. Parse the sentence, or give the head's number"
                ) from None
        return join_heads([int(head) - 1 for head in heads])
