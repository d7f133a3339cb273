"""CoNLL-U dependency trees: node `n` is word `n + 1`, labelled with its form."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..streams import MAX_LINE, blocks, excerpt, located
from ..trees.columns import Fields
from ..trees.shape import MAX_NODES, join_heads
from ..trees.source import Source
from ..trees.tree import Tree, parsed_tree
from .conllu_arrays import NOT_A_WORD, Values, Words, words_of

FIELDS = ("lemma", "upos", "xpos", "feats", "deprel")
SENTENCE_ID = re.compile(r"#[^\S\n]*sent_id[^\S\n]*=[^\S\n]*(.*\S)")

_SHAPE = "Give each word ten tab-separated columns, and end each sentence with a blank line"
_NAME_THE_COLUMNS = (
    "If the columns differ from CoNLL-U's, name them in a first line `# global.columns = ID FORM ...`"
)
_PARAGRAPH = re.compile(r"^[ \t]*[^ \t\n].*(?:\n[ \t]*[^ \t\n].*)*", re.MULTILINE)
_UP_TO_LAST_GAP = re.compile(r"(?s).*\n[ \t]*\n")
_NO_WORD_ROW = re.compile(rf"\s*#|{NOT_A_WORD}")
_HEAD = re.compile(r" *-?[0-9]{1,18} *")
_REMEMBERED_VALUES = 200_000
_COLUMNS = re.compile(r"#[^\S\n]*global\.columns\s*=(.*)")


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


class _Reader:
    """Reads a file's sentences, a run of them at a time."""

    def __init__(self, column: str) -> None:
        self._column, self._layout, self._values = column, Layout(), Values()
        self.line = 1
        self._header = ""  # Comments on the whole file go with the next sentence.

    def read(self, run: str) -> Iterator[Tree]:
        line = self.line
        if len(self._values) > _REMEMBERED_VALUES:
            self._values = Values()
        is_plain = self._layout == Layout() and not self._header
        if (
            is_plain
            and run.endswith("\n\n")
            and len(run) < MAX_NODES
            and (words := words_of(run, self._values))
        ):
            self.line += words.lines[-1]
            return self._from_arrays(line, words)
        self.line += run.count("\n")
        return self._line_by_line(line, run)

    def _from_arrays(self, first_line: int, words: Words) -> Iterator[Tree]:
        lemma, upos, xpos, feats, deprel = (words.fields[name] for name in FIELDS)
        spans = map(slice, [0, *words.ends], words.ends)
        for text, line, span in zip(words.texts, words.lines[:-1], spans, strict=True):
            parents = join_heads(words.parents[span]) if words.has_several_roots else words.parents[span]
            fields = {
                "lemma": lemma[span],
                "upos": upos[span],
                "xpos": xpos[span],
                "feats": feats[span],
                "deprel": deprel[span],
            }
            yield self._tree(parents, words.forms[span], fields, text, first_line + line)

    def _line_by_line(self, line: int, run: str) -> Iterator[Tree]:
        start = 0
        for paragraph in _PARAGRAPH.finditer(run):
            text, line = paragraph[0], line + run.count("\n", start, start := paragraph.start())
            name = _sentence_id(text)
            with located(f"line {line}, sentence {name}" if name else f"line {line}"):
                self._layout = Layout.declared(text) or self._layout
                rows = [row for row in text.split("\n") if not _NO_WORD_ROW.match(row)]
                if not rows and name is None:
                    self._header += text + "\n\n"
                    continue
                parents, forms, fields = self._columns(rows)
            text, self._header = self._header + text, ""
            yield self._tree(parents, forms, fields, text, line)

    def _columns(self, rows: list[str]) -> tuple[list[int], list[str], Fields]:
        if not rows:
            raise ValueError("the sentence has no words. Add them, or remove its comments")
        cells = [cell for word, row in enumerate(rows, 1) for cell in _row_cells(row, word, self._layout)]
        width = len(self._layout.names)
        columns = {name: cells[position::width] for name, position in self._layout.positions.items()}
        if "" in columns["form"]:
            raise ValueError(
                f"word {columns['form'].index('') + 1} has an empty form. Write _ for a missing one"
            )
        fields = {name: self._values.others(columns.get(name, ["_"] * len(rows))) for name in FIELDS}
        return parents_of(columns["head"]), self._values.forms(columns["form"]), fields

    def _tree(self, parents: list[int], forms: list[str], fields: Fields, text: str, line: int) -> Tree:
        tree = parsed_tree(
            parents, forms, fields, Source("conllu", None, line, self._column, None, (text, self._layout))
        )
        tree.name, tree.node_targets, tree.dependency = _sentence_id(text), fields[self._column].copy(), True
        return tree


def read(stream: io.BufferedReader, encoding: str, column: str = "upos") -> Iterator[Tree]:
    reader, held, length = _Reader(column), list[str](), 0
    for block in blocks(stream, encoding):
        if match := _UP_TO_LAST_GAP.match(block):
            yield from reader.read("".join([*held, match[0]]))
            held, length, block = [], 0, block[match.end() :]
        held.append(block)
        if (length := length + len(block)) > MAX_LINE:
            raise ValueError(
                f"line {reader.line}: a sentence passes the limit of {MAX_LINE:,} characters. {_SHAPE}"
            )
    yield from reader.read("".join(held).rstrip("\n") + "\n\n")


def _sentence_id(text: str) -> str | None:
    match = SENTENCE_ID.search(text)
    return match[1] if match else None


def _row_cells(row: str, word: int, layout: Layout) -> list[str]:
    cells, width = row.split("\t"), len(layout.names)
    if len(cells) < min(width, max(8, layout.positions["head"] + 1)):
        raise ValueError(f"too few columns in {excerpt(row)}. {_SHAPE}. {_NAME_THE_COLUMNS}")
    if cells[0].strip().lstrip("0") != str(word):
        raise ValueError(f"word {word} has the id {excerpt(cells[0])}. {_SHAPE}")
    if word > MAX_NODES:
        raise ValueError(f"over the limit of {MAX_NODES:,} words. {_SHAPE}")
    if len(cells) == width:
        return cells
    if not cells[layout.positions["head"]].isdecimal():
        raise ValueError(f"word {word} has {len(cells)} columns, not {width}. {_NAME_THE_COLUMNS}")
    return (cells + ["_"] * width)[:width]


def parents_of(heads: list[str]) -> list[int]:
    for word, head in enumerate(heads, 1):
        if not _HEAD.fullmatch(head):
            raise ValueError(
                f"word {word} has head {excerpt(head)}. Parse the sentence, or give the head's number"
            )
    return join_heads([int(head) - 1 for head in heads])
