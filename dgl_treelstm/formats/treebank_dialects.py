"""Trees whose brackets balance, but do not all mean a category and its children."""

import re

from ..streams import excerpt
from ..trees.tree import Tree, parsed_tree

UNLABELLED = "If no bracket has a label, as in SNLI's parses, pass --format unlabelled (format= in Python)"

_NOTES = ("ID", "METADATA", "META", "CODE")
_NUMBERED_WORD = re.compile(r"([0-9]{1,9})=(.+)")


def without_wrapper(tree: Tree, is_word: list[bool]) -> Tree:
    """One tree from the several children of an unlabelled bracket. The historical corpora's ID names it."""
    tops = [node for node, parent in enumerate(tree.parents) if parent < 0]
    spans = [range(top, end) for top, end in zip(tops, [*tops[1:], len(tree)], strict=True)]
    name = None
    for span in spans:
        if tree.labels[span[0]] == "ID" and len(span) == 2:
            name = tree.labels[span[1]]
    if name is not None:
        for note in _NOTES:
            spans = [span for span in spans if tree.labels[span[0]] != note] or spans
    nodes = [node for span in spans for node in span]
    if len(spans) > 1:
        _require_categories(
            [tree.labels[node] for node in nodes if not is_word[node]], any(is_word[top] for top in tops)
        )
    wrapper = [""] if len(spans) > 1 else []
    number = {node: new for new, node in enumerate([-1, *nodes], len(wrapper) - 1)}
    parents = [-1] * len(wrapper) + [number[tree.parents[node]] for node in nodes]
    whole = parsed_tree(parents, wrapper + [tree.labels[node] for node in nodes], {}, tree.source)
    whole.name = name
    return whole


def _require_categories(labels: list[str], beside_bare_words: bool) -> None:
    """Without labels, the first word in each bracket would be taken for one, and be lost from the text."""
    for label in labels:
        starts_small = (
            label[:1].isalpha() and not label[0].isupper() and not (len(label) == 1 and label.isascii())
        )
        if starts_small or (beside_bare_words and label != label.upper()):
            raise ValueError(
                f"the outer bracket has no label, and {excerpt(label)} seems to be no category. "
                f"{UNLABELLED}. Otherwise give the outer bracket one"
            )


def drop_word_numbers(labels: list[str], words: list[int]) -> None:
    """Read discbracket's `0=wake 1=up` as words, if they are in order."""
    matches = [match for word in words if (match := _NUMBERED_WORD.fullmatch(labels[word]))]
    numbers = [int(match[1]) for match in matches]
    if sorted(numbers) != list(range(len(words))):
        return
    if numbers != sorted(numbers):
        raise ValueError(
            "the words are numbered out of order, so the tree is discontinuous, and ours keep their words in "
            "order. Make it continuous with the treebank's own tools"
        )
    for word, match in zip(words, matches, strict=True):
        labels[word] = match[2]


def refuse_other_notations(tree: Tree, is_word: list[bool]) -> None:
    if any(label == "<L" and not word for label, word in zip(tree.labels, is_word, strict=True)):
        raise ValueError(
            "this is a CCG derivation, with several fields to a node. Export it as Penn brackets"
        )
    children = tree.children()
    # The brackets that hold no others. In (NN (ice cream)) they would be words, and their parents tags.
    lowest = {
        node
        for node, below in enumerate(children)
        if not is_word[node] and all(is_word[child] for child in below)
    }
    if (
        any(is_word)
        and any(not children[node] for node in lowest)
        and all(parent in lowest for parent, word in zip(tree.parents, is_word, strict=True) if word)
        and all(tree.parents[node] >= 0 and len(children[tree.parents[node]]) == 1 for node in lowest)
    ):
        raise ValueError(
            "the words seem to have brackets of their own, as in (NN (ice cream)), where ice would be read "
            "as a category. Write such a word as (NN ice_cream), and the others without brackets"
        )
