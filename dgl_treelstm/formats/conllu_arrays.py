"""Cut up many CoNLL-U sentences at once, on arrays. Line by line takes several times as long.

Only plain, sound text is taken: ten columns, one blank line after each sentence, and under 1,000 words in
each. Anything else is left to `conllu.py`, which also says what is wrong with it.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..trees.columns import Fields

NOT_A_WORD = r"[0-9]+[-.][0-9]+\t"  # A range such as 1-2, or an empty node such as 8.1.

_NOT_A_WORD = re.compile(NOT_A_WORD.encode())
_TAB, _NEWLINE, _COMMENT = b"\t\n#"
_WIDTH = 10
_ID, _FORM, _LEMMA, _HEAD, _DEPREL = 0, 1, 2, 6, 7
# The columns from UPOS to DEPREL stay in one piece: with HEAD blanked, they have few combinations.
_CUT_AFTER = np.array([_ID, _FORM, _LEMMA, _DEPREL])
_DIGITS = np.array([byte - ord("0") if chr(byte) in "0123456789" else -10_000 for byte in range(256)])


class Words(NamedTuple):
    """The words of several sentences, one after another."""

    parents: list[int]
    forms: list[str]
    fields: Fields
    ends: list[int]  # of each sentence
    lines: list[int]  # on which each sentence starts, from 0, and then the number of lines
    texts: list[str]
    has_several_roots: bool


class Values:
    """The cells met so far, so that all equal ones share a string. A blank is None, except as a form."""

    def __init__(self) -> None:
        self._forms: dict[str, str] = {}
        self._others: dict[str, str | None] = {"_": None, "": None}
        self._tags: dict[str, tuple[str | None, ...]] = {}

    def __len__(self) -> int:
        return len(self._forms) + len(self._others) + len(self._tags)

    def forms(self, cells: list[str]) -> list[str]:
        return list(map(self._forms.setdefault, cells, cells))

    def others(self, cells: list[str]) -> list[str | None]:
        return list(map(self._others.setdefault, cells, cells))

    def tags(self, pieces: list[str]) -> list[str | None]:
        """The cells of all these pieces, one after another."""
        known = self._tags
        cells: list[str | None] = []
        for piece in pieces:
            if (tags := known.get(piece)) is None:
                tags = known[piece] = tuple(self.others(piece.split("\t")))
            cells += tags
        return cells


def words_of(text: str, values: Values) -> Words | None:
    """The words of a text that ends in a blank line, or None unless it is plain and sound."""
    raw = bytearray(f"\n{text}", "utf-8")  # So that a separator stands before every cell.
    data = np.frombuffer(raw, np.uint8)
    separators = (data <= _NEWLINE).nonzero()[0]
    kinds = data.take(separators)
    newlines = (kinds == _NEWLINE).nonzero()[0]  # Their places among the separators.
    line_starts = separators[newlines] + 1
    initials = data[line_starts[:-1]]
    is_blank, is_comment = initials == _NEWLINE, initials == _COMMENT
    rows = (~(is_blank | is_comment)).nonzero()[0]
    cells = newlines[rows]  # The separator before each row's first cell.
    if (
        kinds.min() < _TAB
        or (newlines[rows + 1] - cells != _WIDTH).any()
        or (_may_name_columns(data, line_starts[:-1][is_comment]) and b"global.columns" in raw)
    ):
        return None
    ids, heads = _numbers(data, separators, cells + np.array([[_ID], [_HEAD]]))
    is_word = ids >= 0
    if not all(_NOT_A_WORD.match(raw, start) for start in line_starts[rows[~is_word]].tolist()):
        return None
    rows, cells, ids, heads = rows[is_word], cells[is_word], ids[is_word], heads[is_word]
    blanks = is_blank.nonzero()[0]
    ends = rows.searchsorted(blanks)
    cuts = separators.take(cells + 1 + _CUT_AFTER[:, None])
    if not _are_trees(ids, heads, ends) or (cuts[_FORM] == cuts[_ID] + 1).any():
        return None

    lines = np.concatenate(([0], blanks + 1))
    bounds = line_starts[lines].tolist()
    texts = [raw[start : end - 2].decode() for start, end in pairwise(bounds)]
    data[separators[cells + _HEAD] + 1] = data[separators[cells + _HEAD + 1] - 1] = ord("_")
    data[cuts] = 0
    pieces, step = raw.decode().split("\0"), len(_CUT_AFTER)
    forms, lemmas, tags = (
        values.forms(pieces[1::step]),
        values.others(pieces[2::step]),
        values.tags(pieces[3::step]),
    )
    fields = {
        "lemma": lemmas,
        "upos": tags[0::5],
        "xpos": tags[1::5],
        "feats": tags[2::5],
        "deprel": tags[4::5],
    }
    several_roots = bool(len(heads) - np.count_nonzero(heads) > len(ends))
    return Words((heads - 1).tolist(), forms, fields, ends.tolist(), lines.tolist(), texts, several_roots)


def _numbers(data: np.ndarray, separators: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The numbers that these cells spell in one to three digits, and a negative one for anything else."""
    ends = separators.take(cells + 1)
    lengths = ends - separators.take(cells) - 1
    numbers = _DIGITS.take(data.take(ends - 1))
    numbers += 10 * _DIGITS.take(data.take(ends - 2)) * (lengths > 1)
    numbers += 100 * _DIGITS.take(data.take(ends - 3)) * (lengths > 2)
    return np.where(lengths > 3, -1, numbers)


def _may_name_columns(data: np.ndarray, comments: np.ndarray) -> bool:
    """Whether a comment may be `# global.columns`. Searching the whole text for it takes longer."""
    second, third = data[comments + 1], data[comments + 2]
    return bool(((second != ord(" ")) | (third == ord("g")) | (third <= ord(" ")) | (third > 127)).any())


def _are_trees(ids: np.ndarray, heads: np.ndarray, ends: np.ndarray) -> bool:
    """Whether each sentence counts its words from 1, and each word leads to a root of its own sentence."""
    starts = np.concatenate(([0], ends[:-1]))
    sizes = ends - starts
    offsets = starts.repeat(sizes)
    is_wrong = (ids + offsets != np.arange(1, len(ids) + 1)) | (heads < 0) | (heads > sizes.repeat(sizes))
    if is_wrong.any() or not sizes.all():
        return False
    ancestors = np.concatenate(([0], np.where(heads, offsets + heads, 0)))
    for _ in range(int(sizes.max()).bit_length()):
        ancestors = ancestors.take(ancestors)
    return not ancestors.any()
