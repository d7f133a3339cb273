"""Penn Treebank brackets: `(NP (DT the) (NN cat))`."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np

from ..streams import BLOCK, blocks, excerpt
from ..trees.cleaning import PENN_BRACKETS
from ..trees.tree import Tree, parsed_tree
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

# Penn has no escape for spaces or empty labels. Ours is \u{hex}, which leaves the corpora's \/ and \* alone.
_CATEGORY_ESCAPE = re.compile(r"\\u\{((?:10|[0-9a-f])?[0-9a-f]{0,4})\}")
_WORD_ESCAPE = re.compile(_CATEGORY_ESCAPE.pattern + "|-[LR][RSC]B-")
_ESCAPE_HINT = re.compile(r"B-|\\u")
_UNSAFE = r"[ \t-\r\ud800-\udfff]|\\(?=u\{)"
_UNSAFE_IN_CATEGORY = re.compile(_UNSAFE + "|[()]")
_UNSAFE_IN_WORD = re.compile(_UNSAFE + "|-(?=[LR][RSC]B)")


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    return parse(blocks(stream, encoding))


def parse(text: Iterable[str]) -> Iterator[Tree]:
    """The trees in a text, however it is laid out in lines."""
    for tokens in token_runs(text, labels_per_node=1):
        kinds = tokens.kinds.compress(tokens.kinds != NEWLINE)
        depths, follows_open = depths_after(kinds), previous_kinds(kinds) == OPEN
        _check(tokens, kinds, depths, follows_open)
        nodes = np.flatnonzero(kinds == LABEL)
        is_word = ~follows_open[nodes]
        openings = np.flatnonzero((kinds == OPEN) & (depths == 1))
        starts, lines = (
            np.searchsorted(nodes, openings),
            tokens.lines(np.flatnonzero(tokens.kinds != NEWLINE)[openings]),
        )
        _unescape_all(tokens.labels, is_word)
        for tree in split_trees(depths[nodes] + is_word, starts, tokens.labels, "brackets", lines):
            if tree.parents.count(-1) > 1:  # An unlabelled wrapper with several children is a node.
                tree = parsed_tree(
                    [-1, *(parent + 1 for parent in tree.parents)], ["", *tree.labels], {}, tree.source
                )
            check_size(tokens.first_line, len(tree))
            yield tree


def parse_tree(text: str) -> Tree:
    """The one tree in a string."""
    trees = parse(text[start : start + BLOCK] for start in range(0, len(text), BLOCK))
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


def _check(tokens: Tokens, kinds: np.ndarray, depths: np.ndarray, follows_open: np.ndarray) -> None:
    faults = (
        ((kinds == LABEL) & (depths == 0))
        | ((kinds == CLOSE) & (follows_open | (depths < 0)))
        | ((kinds == OPEN) & follows_open & (depths > 2))
    )
    if not faults.any() and not depths[-1:].any():
        return
    at = int(faults.argmax()) if faults.any() else len(kinds)
    positions = np.flatnonzero(tokens.kinds != NEWLINE)
    outside = np.flatnonzero(depths[:at] == 0)
    start = tokens.line(positions[outside[-1] + 1 if len(outside) else 0])
    if at == len(kinds):
        raise ValueError(f"line {start}: the tree that starts here never closes. Add the missing ')'")
    if kinds[at] == LABEL:
        stray = tokens.labels[np.count_nonzero(kinds[:at] == LABEL)]
        fault = f"{excerpt(stray)} is outside any tree. Remove it, or balance the brackets"
    elif kinds[at] == OPEN:
        fault = (
            f"a bracket has no label inside the tree that starts on line {start}. "
            "Give it one, or add the ')' that is missing before it"
        )
    elif follows_open[at]:
        fault = "empty brackets, which a parser writes when it fails. Parse that sentence again, or remove it"
    else:
        fault = "a ')' closes nothing. Remove it, or add the missing '('"
    raise ValueError(f"line {tokens.line(positions[at])}: {fault}")


def _unescape_all(labels: list[str], is_word: np.ndarray) -> None:
    # One search of the whole run is quicker than a look at each label.
    text = " ".join(labels)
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
