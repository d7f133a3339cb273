"""Strip a Penn-style tree of the annotation that parsers and taggers are not asked to predict."""

import re

from .tree import Tree

_EMPTY_ELEMENT = "-NONE-"
_CATEGORY = re.compile(r"-[^-=]+-|[^-=]+")


def clean_treebank(tree: Tree) -> Tree:
    """A copy without empty elements, the nodes that they leave empty, function tags and indices.

    `NP-SBJ-1` and `NP=2` become `NP`. Categories such as `-LRB-` and all words stay as they are.
    """
    empty = set()
    for node in tree.preorder():
        parent = tree.parents[node]
        if parent in empty or (parent >= 0 and tree.labels[parent] == _EMPTY_ELEMENT):
            empty.add(node)
    inner = set(tree.parents)
    words = [node for node in range(len(tree)) if node not in inner and node not in empty]
    if not words:
        raise ValueError(
            f"{tree.name or 'the tree'} has only empty elements ({_EMPTY_ELEMENT}): leave it out"
        )
    cleaned = tree.with_leaves(words)
    for node in set(cleaned.parents) - {-1}:
        if category := _CATEGORY.match(cleaned.labels[node]):
            cleaned.labels[node] = category[0]
    return cleaned
