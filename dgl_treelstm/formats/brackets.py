"""Penn Treebank brackets: `(NP (DT the) (NN cat))`."""

import re
from collections.abc import Iterable, Iterator
from sys import intern

from ..tree import Tree
from .nesting import MAX_LABEL, PIECE, check_size, closing_counts, token_blocks
from .streams import excerpt

_PENN_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}

# Penn has no escape for spaces or empty labels. Ours is \u{hex}, which leaves the corpora's \/ and \* alone.
_CATEGORY_ESCAPE = re.compile(r"\\u\{((?:10|[0-9a-f])?[0-9a-f]{0,4})\}")
_WORD_ESCAPE = re.compile(_CATEGORY_ESCAPE.pattern + "|-[LR][RSC]B-")
_UNSAFE = r"[ \t-\r\ud800-\udfff]|\\(?=u\{)"
_UNSAFE_IN_CATEGORY = re.compile(_UNSAFE + "|[()]")
_UNSAFE_IN_WORD = re.compile(_UNSAFE + "|-(?=[LR][RSC]B)")


def parse(pieces: Iterable[str]) -> Iterator[Tree]:
    """The trees in a text, however it is laid out in lines."""
    parents: list[int] = []
    labels: list[str] = []
    current, line, first_line = -1, 1, 1
    awaiting_label = wrapped = False
    for tokens in token_blocks(pieces):
        for token in tokens:
            if token == "(":
                if current < 0:
                    first_line, wrapped = line, False
                elif awaiting_label:
                    if current > 0:
                        raise ValueError(
                            f"line {line}: a bracket has no label inside the tree that starts on line "
                            f"{first_line}. Give it one, or add the ')' that is missing before it"
                        )
                    labels.append("")
                    wrapped = True
                parents.append(current)
                current = len(labels)
                awaiting_label = True
            elif token == ")":
                if awaiting_label:
                    raise ValueError(
                        f"line {line}: empty brackets, which a parser writes when it fails. "
                        "Parse that sentence again, or remove it"
                    )
                if current < 0:
                    raise ValueError(f"line {line}: a ')' closes nothing. Remove it, or add the missing '('")
                current = parents[current]
                if current < 0:
                    if wrapped and parents.count(0) == 1:
                        parents, labels = [parent - 1 for parent in parents[1:]], labels[1:]
                    check_size(first_line, parents)
                    yield Tree(parents, labels)
                    parents, labels = [], []
            elif token == "\n":
                line += 1
            elif awaiting_label:
                labels.append(intern(_CATEGORY_ESCAPE.sub(_unescape, token) if "\\" in token else token))
                awaiting_label = False
            elif current >= 0:
                parents.append(current)
                escaped = "B-" in token or "\\" in token
                labels.append(intern(_WORD_ESCAPE.sub(_unescape, token) if escaped else token))
            else:
                raise ValueError(
                    f"line {line}: {excerpt(token)} is outside any tree. Remove it, or balance the brackets"
                )
        check_size(first_line, parents)
    if parents:
        raise ValueError(f"line {first_line}: the tree that starts here never closes. Add the missing ')'")


def parse_tree(text: str) -> Tree:
    """The one tree in a string."""
    trees = parse(text[start : start + PIECE] for start in range(0, len(text), PIECE))
    tree = next(trees, None)
    if tree is None or next(trees, None) is not None:
        raise ValueError(f"expected exactly one bracketed tree, such as (NP the cat), in {excerpt(text)}")
    return tree


def serialize(tree: Tree) -> str:
    """The tree on one line."""
    parts = []
    for label, closing in zip(tree.labels, closing_counts(tree), strict=True):
        if closing < 0 or len(tree) == 1:
            parts.append("(" + _escaped(label, _UNSAFE_IN_CATEGORY) + ")" * (closing + 1))
        else:
            parts.append(_escaped(label, _UNSAFE_IN_WORD) + ")" * closing)
    return " ".join(parts) + "\n"


def _unescape(match: re.Match[str]) -> str:
    if match[1] is None:
        return _PENN_BRACKETS[match[0]]
    return match[1] and chr(int(match[1], 16))


def _escaped(label: str, unsafe: re.Pattern[str]) -> str:
    text = unsafe.sub(lambda match: f"\\u{{{ord(match[0]):x}}}", label)
    text = text.replace("(", "-LRB-").replace(")", "-RRB-")
    if len(text) > MAX_LABEL:
        raise ValueError(f"a label passes the limit of {MAX_LABEL:,} characters. Write jsonl instead")
    return text or "\\u{}"
