"""Penn Treebank brackets: `(NP (DT the) (NN cat))`."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from ..streams import BLOCK, blocks, excerpt, located
from ..trees.cleaning import PENN_BRACKETS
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
from .treebank_dialects import UNLABELLED, drop_word_numbers, refuse_other_notations, without_wrapper
from .treebank_text import TreebankText

# Penn has no escape for spaces or empty labels. Ours is \u{hex}, which leaves the corpora's \/ and \* alone.
_CATEGORY_ESCAPE = re.compile(r"\\u\{((?:10|[0-9a-f])?[0-9a-f]{0,4})\}")
_WORD_ESCAPE = re.compile(_CATEGORY_ESCAPE.pattern + "|-[LR][RSC]B-")
_ESCAPE_HINT = re.compile(r"B-|\\u")
_UNSAFE = r"[ \t-\r\ud800-\udfff]|\\(?=u\{|\Z)|(?<=^0)=|^<(?=L\Z)"
_UNSAFE_IN_CATEGORY = re.compile(_UNSAFE + "|[()]")
_UNSAFE_IN_WORD = re.compile(_UNSAFE + "|-(?=[LR][RSC]B)")


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    return _parse(blocks(stream, encoding), labelled=True)


def read_unlabelled(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    """Brackets without categories, `( ( two otters ) swim )`. Each is a node with an empty label."""
    return _parse(blocks(stream, encoding), labelled=False)


def _parse(text_blocks: Iterable[str], labelled: bool) -> Iterator[Tree]:
    """The trees in a text, however it is laid out in lines."""
    text, found = TreebankText(text_blocks, lone_words=not labelled), False
    for tokens in token_runs(text, labels_per_node=1):
        positions = np.flatnonzero(tokens.kinds != NEWLINE)
        kinds = tokens.kinds[positions]
        depths, follows_open = depths_after(kinds), previous_kinds(kinds) == OPEN
        _check(tokens, kinds, depths, follows_open, labelled)
        openings = np.flatnonzero((kinds == OPEN) & (depths == 1))
        lines = tokens.lines(positions[openings])
        if labelled:
            trees = _labelled_trees(tokens.labels, kinds, depths, follows_open, openings, lines)
        else:
            trees = _unlabelled_trees(tokens.labels, kinds, depths, openings, lines)
        for tree, line in zip(trees, lines, strict=True):
            check_size(line, len(tree.parents))
            if name := text.name_at(line):
                tree.name = name
            found = True
            yield tree
    if text.had_markup and not found:
        raise ValueError(
            "it has markup but no trees. If it is xml or html, pass --format (format= in Python)"
        )


def _labelled_trees(
    labels: list[str],
    kinds: np.ndarray,
    depths: np.ndarray,
    follows_open: np.ndarray,
    openings: np.ndarray,
    lines: list[int],
) -> Iterator[Tree]:
    nodes = np.flatnonzero(kinds == LABEL)
    is_word, starts = ~follows_open[nodes], np.searchsorted(nodes, openings)
    bounds = [*starts.tolist(), len(labels)]
    # One search of the whole run is quicker than a look at each label or tree.
    text = " ".join(labels)
    if " 0=" in text:
        for (start, end), line in zip(pairwise(bounds), lines, strict=True):
            with located(f"line {line}"):
                drop_word_numbers(labels, (start + np.flatnonzero(is_word[start:end])).tolist())
        text = " ".join(labels)
    _unescape_all(labels, text, is_word)
    is_odd = "<L " in text or bool((~is_word & (kinds[nodes + 1] == CLOSE) & (depths[nodes] > 1)).any())
    trees = split_trees(depths[nodes] + is_word, starts, labels, "brackets", lines)
    for tree, (start, end), line, wrapped in zip(
        trees, pairwise(bounds), lines, (kinds[openings + 1] == OPEN).tolist(), strict=True
    ):
        several = wrapped and tree.parents.count(-1) > 1
        if is_odd or several:
            with located(f"line {line}"):
                words = is_word[start:end].tolist()
                if is_odd:
                    refuse_other_notations(tree, words)
                tree = without_wrapper(tree, words) if several else tree
        yield tree


def _unlabelled_trees(
    words: list[str], kinds: np.ndarray, depths: np.ndarray, openings: np.ndarray, lines: list[int]
) -> Iterator[Tree]:
    _unescape_all(words, " ".join(words), np.ones(len(words), bool))
    nodes = np.flatnonzero(kinds != CLOSE)
    is_word = kinds[nodes] == LABEL
    labels = np.full(len(nodes), "", object)
    labels[is_word] = words
    return split_trees(
        depths[nodes] + is_word, np.searchsorted(nodes, openings), labels.tolist(), "unlabelled", lines
    )


def parse_tree(text: str) -> Tree:
    """The one tree in a string."""
    trees = _parse((text[start : start + BLOCK] for start in range(0, len(text), BLOCK)), labelled=True)
    tree = next(trees, None)
    if tree is None or next(trees, None) is not None:
        raise ValueError(f"expected exactly one bracketed tree, such as (NP the cat), in {excerpt(text)}")
    return tree


def serialize(tree: Tree, previous: object) -> str:
    """The tree on one line."""
    parts = []
    for label, closing in zip(tree.labels, closing_counts(tree), strict=True):
        if closing < 0 or len(tree) == 1:
            parts.append("(" + _escaped(label, _UNSAFE_IN_CATEGORY) + ")" * (closing + 1))
        else:
            parts.append(_escaped(label, _UNSAFE_IN_WORD) + ")" * closing)
    return " ".join(parts) + "\n"


def _check(
    tokens: Tokens, kinds: np.ndarray, depths: np.ndarray, follows_open: np.ndarray, labelled: bool
) -> None:
    strays = (kinds == LABEL) & (depths == 0)
    faults = strays | ((kinds == CLOSE) & (follows_open | (depths < 0)))
    if labelled:
        faults |= (kinds == OPEN) & follows_open & (depths > 2)
    if not faults.any() and not depths[-1:].any():
        return
    at = int(faults.argmax()) if faults.any() else len(kinds)
    positions = np.flatnonzero(tokens.kinds != NEWLINE)
    if (
        strays.any()
        and at < len(kinds)
        and tokens.line(positions[strays.argmax()]) == tokens.line(positions[at])
    ):
        at = int(strays.argmax())  # That says more, if the line is in another notation altogether.
    outside = np.flatnonzero(depths[:at] == 0)
    start = tokens.line(positions[outside[-1] + 1 if len(outside) else 0])
    if at == len(kinds):
        raise ValueError(f"line {start}: the tree that starts here never closes. Add the missing ')'")
    if kinds[at] == LABEL:
        stray = tokens.labels[np.count_nonzero(kinds[:at] == LABEL)]
        fault = (
            f"{excerpt(stray)} is outside any tree. Either a tree closes too early, or these are not Penn "
            "brackets: name the format with --format (format= in Python), or convert the file"
        )
    elif kinds[at] == OPEN:
        fault = (
            f"a bracket has no label inside the tree that starts on line {start}. "
            f"{UNLABELLED}. Otherwise add the ')' that is missing before it"
        )
    elif follows_open[at]:
        fault = "empty brackets, which a parser writes when it fails. Parse that sentence again, or remove it"
    else:
        fault = "a ')' closes nothing. Remove it, or add the missing '('"
    raise ValueError(f"line {tokens.line(positions[at])}: {fault}")


def _unescape_all(labels: list[str], text: str, is_word: np.ndarray) -> None:
    """Change the labels in place. `text` is all of them, joined by spaces."""
    node, position, done = 0, 0, -1
    for match in _ESCAPE_HINT.finditer(text):
        node += text.count(" ", position, position := match.start())
        if node > done:
            labels[node] = (_WORD_ESCAPE if is_word[node] else _CATEGORY_ESCAPE).sub(_unescape, labels[node])
            done = node


def _unescape(match: re.Match[str]) -> str:
    if match[1] is None:
        return PENN_BRACKETS[match[0]]
    return match[1] and chr(int(match[1], 16))


def _escaped(label: str, unsafe: re.Pattern[str]) -> str:
    text = unsafe.sub(lambda match: f"\\u{{{ord(match[0]):x}}}", label)
    text = text.replace("(", "-LRB-").replace(")", "-RRB-")
    if len(text.encode()) > MAX_LABEL:
        raise ValueError(f"a label passes the limit of {MAX_LABEL:,} bytes. Write jsonl instead")
    return text or "\\u{}"
