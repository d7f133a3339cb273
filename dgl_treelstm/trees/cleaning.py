"""Strip a Penn-style tree of the annotation that parsers and taggers are not asked to predict."""

import re
from dataclasses import replace

from .tree import Tree

PENN_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}

_EMPTY_ELEMENT = "-NONE-"
_CATEGORY = re.compile(r"-[^-=]+-|[^-=]+")
_MORPHOLOGY = re.compile(r"(?<=.)##.*##")  # SPMRL's NN##lem=Berg|num=sg##
# The historical corpora put traces straight under a phrase: (NP-SBJ *con*), (WNP-1 0), (NP *T*-1).
_NAMED_TRACE = re.compile(r"\*(T|ICH|CL|con|pro|PRO|exp|arb|speaker|hearer)(\+[a-z]+)*\*(-[0-9]+)?")
_SHORT_TRACE = re.compile(r"0|\*(-[0-9]+)?")  # Under a tag such as CD or SYM, these are words.
_MAY_BE_EMPTY = re.compile(r"(C|W(NP|PP|ADVP|ADJP|QP)|(NP|PP|ADVP|ADJP|QP)[-=].+)([-=].*)?")


def unescaped_word(word: str) -> str:
    """A word with Penn's names for brackets, such as `-LRB-`, turned into the brackets."""
    return re.sub("|".join(PENN_BRACKETS), lambda match: PENN_BRACKETS[match[0]], word)


def clean_treebank(tree: Tree) -> Tree:
    """A copy without empty elements, the nodes that they leave empty, function tags and indices.

    `NP-SBJ-1`, `NP=2` and `NP##case=nom##` become `NP`. Categories such as `-LRB-` and all words stay as
    they are. So does a tree whose inner nodes are no categories: one of dependencies, markup or code.
    """
    if tree.dependency or (tree.source and tree.source.format in ("xml", "html", "json", "python", "ids")):
        return replace(tree)
    empty = set()
    for node in tree.preorder():
        parent = tree.parents[node]
        if parent in empty or (parent >= 0 and tree.labels[parent] == _EMPTY_ELEMENT):
            empty.add(node)
    inner = set(tree.parents)
    leaves = (node for node in range(len(tree)) if node not in inner and node not in empty)
    words = [node for node in leaves if not _is_bare_trace(tree, node)]
    if not words:
        raise ValueError(
            f"{tree.name or tree.source or 'the tree'} has only empty elements ({_EMPTY_ELEMENT}): leave it out"
        )
    cleaned = tree.with_leaves(words)
    for node in set(cleaned.parents) - {-1}:
        if category := _CATEGORY.match(_MORPHOLOGY.sub("", cleaned.labels[node])):
            cleaned.labels[node] = category[0]
    return cleaned


def _is_bare_trace(tree: Tree, leaf: int) -> bool:
    word, parent = tree.labels[leaf], tree.parents[leaf]
    if parent < 0 or not word.startswith(("*", "0")):
        return False
    if _SHORT_TRACE.fullmatch(word):
        return bool(_MAY_BE_EMPTY.fullmatch(tree.labels[parent]))
    return bool(_NAMED_TRACE.fullmatch(word))
