"""Strip a Penn-style tree of the annotation that parsers and taggers are not asked to predict."""

import re
from collections import Counter
from dataclasses import replace

from .tree import Tree

PENN_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}

_EMPTY_ELEMENT = "-NONE-"
_CATEGORY = re.compile(r"-[^-=]+-|[^-=]+")
_MORPHOLOGY = re.compile(r"(?<=.)##.*##")  # SPMRL's NN##lem=Berg|num=sg##
_NO_CATEGORIES = ("xml", "html", "json", "python", "ids", "unlabelled")
_WORD = re.compile(r"^[a-z]|^[A-Z][a-z]+(-|$)|^[A-Z]-[a-z]|-[a-z]{4}")  # bites, Anglo-Saxon, X-ray, US-based
_HYPHENATED_WORD = re.compile(r"(?=[^-=]*[a-z])[^-=]*[-=][^a-z]*[a-z].*|[^\x00-\x7f].*")

# The historical corpora have no -NONE-. A trace is all that its phrase holds: (NP-SBJ *con*), (WNP-1 0).
_KNOWN_TRACE = re.compile(r"\*(T|ICH|CL|con|pro|PRO|exp|arb)\*(-[0-9]+)?")
_TRACE = re.compile(r"\*([^*]+\*)?(-[0-9]+)?")
_PHRASE = re.compile(r"(W?(NP|PP|ADVP|ADJP|QP)|IP|CP|C|SCON|CONJ)([-=].*)?")
_MAY_BE_SILENT = re.compile(r"(W(NP|PP|ADVP|ADJP|QP|Q)|C|P|TO)([-=].*)?")
_EDITORS_NOTE = re.compile(r"\{.*\}|<.*>")


def unescaped_word(word: str) -> str:
    """A word with Penn's names for brackets, such as `-LRB-`, turned into the brackets."""
    return re.sub("|".join(PENN_BRACKETS), lambda match: PENN_BRACKETS[match[0]], word)


def clean_treebank(tree: Tree) -> Tree:
    """A copy without empty elements, the nodes that they leave empty, function tags and indices.

    `NP-SBJ-1`, `NP=2` and `NP##case=nom##` become `NP`. Categories such as `-LRB-` and all words stay as
    they are. So does a tree whose inner nodes are no categories: one of dependencies, markup or code.
    """
    if not _has_categories(tree):
        return replace(tree)
    empty = set()
    for node in tree.preorder():
        parent = tree.parents[node]
        if parent in empty or (parent >= 0 and tree.labels[parent] == _EMPTY_ELEMENT):
            empty.add(node)
    sizes = Counter(tree.parents)
    leaves = (node for node in range(len(tree)) if node not in sizes and node not in empty)
    words = [node for node in leaves if sizes[tree.parents[node]] > 1 or not _is_trace(tree, node)]
    if not words:
        name = tree.name or tree.source or "the tree"
        raise ValueError(f"{name} has only empty elements ({_EMPTY_ELEMENT}): leave it out")
    cleaned = tree.with_leaves(words)
    for node in set(cleaned.parents) - {-1}:
        label = _MORPHOLOGY.sub("", cleaned.labels[node])
        if (category := _CATEGORY.match(label)) and not _HYPHENATED_WORD.fullmatch(label):
            cleaned.labels[node] = category[0]
    return cleaned


def _has_categories(tree: Tree) -> bool:
    format = tree.source.format if tree.source else None
    if tree.dependency or format in _NO_CATEGORIES:
        return False
    # Nothing says that a tree made from lists is one of dependencies, but the words on its inner nodes.
    inner = (_MORPHOLOGY.sub("", tree.labels[node]) for node in set(tree.parents) - {-1})
    return format == "brackets" or not any(map(_WORD.search, inner))


def _is_trace(tree: Tree, leaf: int) -> bool:
    """Whether an only child is no word of the text."""
    word, parent = tree.labels[leaf], tree.parents[leaf]
    if parent < 0 or not word.startswith(("*", "0", "{", "<")):
        return False
    category = tree.labels[parent]
    if category == "CODE":
        return parent != tree.root and bool(_EDITORS_NOTE.fullmatch(word))
    if word == "0":
        return bool(_MAY_BE_SILENT.fullmatch(category))
    return bool(_KNOWN_TRACE.fullmatch(word) or (_TRACE.fullmatch(word) and _PHRASE.fullmatch(category)))
