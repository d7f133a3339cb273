"""Cut up many CoNLL-U sentences at once, on arrays. Line by line takes several times as long.

Only plain, sound text is taken: ten columns, one blank line after each sentence, and under 1,000 words in
each. Anything else is left to `conllu.py`, which also says what is wrong with it.
"""

import re
from functools import reduce
from operator import iadd
from sys import intern
from typing import NamedTuple

import numpy as np

from ..trees.columns import Fields

NOT_A_WORD = r"[0-9]+[-.][0-9]+\t"  # A range such as 1-2, or an empty node such as 8.1.

_NOT_A_WORD = re.compile(NOT_A_WORD.encode())
_TAB, _NEWLINE, _COMMENT = b"\t\n#"
_WIDTH = 10
_ID, _FORM, _LEMMA, _FEATS, _HEAD, _DEPREL = 0, 1, 2, 5, 6, 7
# UPOS, XPOS and FEATS stay in one piece, since they have few combinations.
_CUT_AFTER = np.array([_ID, _FORM, _LEMMA, _FEATS, _HEAD, _DEPREL])
_DIGITS = np.array([byte - ord("0") if chr(byte) in "0123456789" else -10_000 for byte in range(256)])


class Words(NamedTuple):
    """The words of several sentences, one after another."""

    parents: list[int]
    forms: list[str]
    fields: Fields
    ends: list[int]  # of each sentence
    lines: list[int]  # on which each sentence starts, from 0
    texts: list[str]
    line_count: int
    has_several_roots: bool


class _Tags(dict[str, list[str | None]]):
    def __missing__(self, cells: str) -> list[str | None]:
        tags = self[cells] = [None if cell in ("_", "") else intern(cell) for cell in cells.split("\t")]
        return tags


class Values:
    """The cells met so far, so that all equal ones share a string. A blank is None, except as a form."""

    def __init__(self) -> None:
        self._forms: dict[str, str] = {}
        self._others: dict[str, str | None] = {"_": None, "": None}
        self._tags = _Tags()

    def __len__(self) -> int:
        return len(self._forms) + len(self._others) + len(self._tags)

    def forms(self, cells: list[str]) -> list[str]:
        return list(map(self._forms.setdefault, cells, cells))

    def others(self, cells: list[str]) -> list[str | None]:
        return list(map(self._others.setdefault, cells, cells))

    def tags(self, pieces: list[str]) -> list[str | None]:
        """The cells of all these pieces, one after another."""
        return reduce(iadd, map(self._tags.__getitem__, pieces), [])


def words_of(text: str, values: Values) -> Words | None:
    """The words of a text that ends in a blank line, or None unless it is plain and sound."""
    raw = bytearray(text, "utf-8")
    data = np.frombuffer(raw, np.uint8)
    cell_ends = np.flatnonzero(data <= _NEWLINE)
    separators = data[cell_ends]
    last_cells = np.flatnonzero(separators == _NEWLINE)
    first_cells = np.append(0, last_cells[:-1] + 1)
    line_starts = np.append(0, cell_ends[last_cells[:-1]] + 1)
    is_blank = data[line_starts] == _NEWLINE
    is_comment = data[line_starts] == _COMMENT
    rows = np.flatnonzero(~is_blank & ~is_comment)
    if _may_name_columns(data, line_starts[is_comment]) and b"global.columns" in raw:
        return None
    if separators.min() < _TAB or ((last_cells - first_cells)[rows] != _WIDTH - 1).any():
        return None
    ids = _numbers(data, line_starts[rows], cell_ends[first_cells[rows]])
    if not all(_NOT_A_WORD.match(raw, start) for start in line_starts[rows[ids < 0]].tolist()):
        return None
    rows, ids = rows[ids >= 0], ids[ids >= 0]

    blanks, cells = np.flatnonzero(is_blank), first_cells[rows]
    ends = np.searchsorted(rows, blanks)
    sizes = ends - np.append(0, ends[:-1])
    first_words = np.repeat(ends - sizes, sizes)
    heads = _numbers(data, cell_ends[cells + _HEAD - 1] + 1, cell_ends[cells + _HEAD])
    if (
        not sizes.all()
        or (ids != np.arange(1, len(ids) + 1) - first_words).any()
        or ((heads < 0) | (heads > np.repeat(sizes, sizes))).any()
        or (cell_ends[cells + _FORM] == cell_ends[cells + _ID] + 1).any()
        or _has_cycle(np.where(heads, first_words + heads, 0), int(sizes.max()))
    ):
        return None

    starts = np.append(0, blanks[:-1] + 1)
    spans = zip(line_starts[starts].tolist(), (line_starts[blanks] - 1).tolist(), strict=True)
    texts = [raw[start:end].decode() for start, end in spans]
    data[cell_ends[cells[:, None] + _CUT_AFTER]] = 0
    pieces, step = raw.decode().split("\0"), len(_CUT_AFTER)
    tags, forms = values.tags(pieces[3::step]), values.forms(pieces[1::step])
    fields = {
        "lemma": values.others(pieces[2::step]),
        "upos": tags[0::3],
        "xpos": tags[1::3],
        "feats": tags[2::3],
        "deprel": values.others(pieces[5::step]),
    }
    several_roots = len(heads) - np.count_nonzero(heads) > len(ends)
    return Words(
        (heads - 1).tolist(),
        forms,
        fields,
        ends.tolist(),
        starts.tolist(),
        texts,
        len(line_starts),
        bool(several_roots),
    )


def _numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The numbers that these spans spell in one to three digits, and a negative one for anything else."""
    lengths = ends - starts
    numbers = _DIGITS[data[ends - 1]]
    numbers += 10 * _DIGITS[data[ends - 2]] * (lengths > 1)
    numbers += 100 * _DIGITS[data[ends - 3]] * (lengths > 2)
    return np.where(lengths > 3, -1, numbers)


def _may_name_columns(data: np.ndarray, comments: np.ndarray) -> bool:
    """Whether a comment may be `# global.columns`. Searching the whole text for it takes longer."""
    second, third = data[comments + 1], data[comments + 2]
    return bool(((second != ord(" ")) | (third == ord("g")) | (third <= ord(" ")) | (third > 127)).any())


def _has_cycle(heads: np.ndarray, longest: int) -> bool:
    ancestors = np.append(0, heads)
    for _ in range(longest.bit_length()):
        ancestors = ancestors[ancestors]
    return bool(ancestors.any())
