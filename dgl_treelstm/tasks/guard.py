"""Decide which labels and fields a model may read, and keep the reason for each input that it may not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..formats import FORMATS
from ..streams import excerpt
from ..trees.pair import Pair
from ..trees.tree import Tree
from .classes import class_key
from .dataset import Dataset, trees_of
from .encoding.vectorizer import Shown
from .leaks import Relation, has_scores_over_words, relation, strongest

Hidden = dict[str, str]  # an input, and why the model does not read it
INNER_LABELS, LEAF_LABELS, ROOT_LABELS = "inner labels", "leaves' labels", "roots' labels"
LABEL_SOURCES = ROOT_LABELS, INNER_LABELS  # of targets
SCORES_OVER_WORDS = "they are scores over words, which the targets may have been made from"

# What PostgreSQL's EXPLAIN ANALYZE adds to a plan: it is known only once the query has run.
_MEASURED = re.compile(
    r"Actual .*|Rows Removed .*|.* (Time|Blocks)|Peak Memory Usage|Workers Launched"
    r"|(Original )?Hash (Buckets|Batches)|Sort (Method|Space .*)|Heap Fetches"
    r"|HashAgg Batches|Disk Usage|Cache .*|WAL .*|Index Searches|Worker Number"
)
_SAMPLED_TREES = 500
_ESTIMATED = {"Startup Cost", "Total Cost", "Plan Rows", "Plan Width"}


def whole_tree_inputs(dataset: Dataset, inputs: str, fields: Any, numeric: bool) -> tuple[Shown, Hidden]:
    """What a model may read when each tree, or each pair, has one target."""
    trees = trees_of(dataset.items)
    sides = [trees[0::2], trees[1::2]] if isinstance(dataset.items[0], Pair) else [trees]

    read, hidden = readable_fields(
        trees,
        fields,
        lambda name: strongest(_field_relation(side, name, dataset, numeric) for side in sides),
        {},
    )
    if inputs != "auto":
        return Shown(inputs != "features", inputs == "all", inputs == "all", read), hidden
    why = next(filter(None, (_why_roots_leak(side, dataset, numeric) for side in sides)), None)
    return Shown(True, not why, not why, read), ({INNER_LABELS: why} if why else {}) | hidden


def readable_fields(
    trees: list[Tree], asked: Any, relation_of: Callable[[str], Relation], reserved: Hidden
) -> tuple[list[str], Hidden]:
    """The fields to read, and the hidden ones. Those in `reserved` are read only if `asked` for."""
    present = list(Counter(name for tree in trees for name in tree.fields))
    if not (isinstance(asked, str) and asked == "auto"):
        return _checked_names(asked, present), {}
    if is_plan := not {"Actual Total Time", "Actual Rows", "Actual Loops"}.isdisjoint(present):
        reserved = reserved | dict.fromkeys(
            filter(_MEASURED.fullmatch, present), "measured while the query ran"
        )
    hidden = {name: reserved[name] for name in present if name in reserved}
    deciding = []
    for name in present:
        found = None if name in hidden or (is_plan and name in _ESTIMATED) else relation_of(name)
        if found == "copies":
            hidden[name] = "it is a copy of the targets"
        elif found == "decides":
            deciding.append(name)
    read = [name for name in present if name not in hidden]
    if deciding:
        others = [name for name in read if name not in deciding]
        raise ValueError(
            f"the field {excerpt(deciding[0])} all but decides the targets, so it may be an honest input "
            f"or the target in disguise: pass fields={read!r} to read it, "
            f"or fields={others!r} to hide it (--fields)"
        )
    return read, {f"field {name!r}": why for name, why in hidden.items()}


def ambiguous_labels(which: str) -> ValueError:
    return ValueError(
        f"{which} all but decide the targets, so they may be honest inputs or the targets renamed: pass "
        'inputs="all" to read them, or inputs="leaves" to hide them (--inputs)'
    )


def may_be_annotated(tree: Tree) -> bool:
    """Whether a person may have put targets into its labels, unlike words or a parser's node types."""
    return not tree.dependency and (tree.source is None or FORMATS[tree.source.format].annotated)


def _field_relation(trees: list[Tree], name: str, dataset: Dataset, numeric: bool) -> Relation:
    """How the roots' values stand to the targets, unless a copy of those is kept at another node."""
    columns = [tree.fields.get(name) for tree in trees]
    at_roots = [column and column[tree.root] for column, tree in zip(columns, trees, strict=True)]
    found, step = relation(at_roots, dataset.targets, numeric), 1 + len(trees) // _SAMPLED_TREES
    targets = dataset.targets[::step]
    classes = set() if numeric else set(map(class_key, targets))

    def candidate(column: list[Any] | None) -> Any:
        """The tree's one value, or its first that is spelled like a class."""
        values = [value for value in dict.fromkeys(column or ()) if value is not None]
        return (
            values[0]
            if len(values) == 1
            else next((v for v in values if classes and class_key(v) in classes), None)
        )

    elsewhere = list(map(candidate, columns[::step]))
    in_most_trees = 2 * elsewhere.count(None) < len(elsewhere)
    return "copies" if in_most_trees and relation(elsewhere, targets, numeric, True) == "copies" else found


def _why_roots_leak(trees: list[Tree], dataset: Dataset, numeric: bool) -> str | None:
    if dataset.source == ROOT_LABELS:
        return "the targets are among them"
    tops = _top_labels(trees)
    if may_be_annotated(trees[0]) and len(set(tops)) > 1 and has_scores_over_words(trees):
        return SCORES_OVER_WORDS
    found = relation(tops, dataset.targets, numeric)
    if found == "decides" and not all(tree.dependency or len(tree) == 1 for tree in trees):
        raise ambiguous_labels("the roots' labels")
    return "the roots' labels are a copy of the targets" if found == "copies" else None


def _top_labels(trees: list[Tree]) -> list[str]:
    """The roots' labels. If all trees have the same wrapper, such as ROOT, the labels just below it."""
    labels = [tree.labels[tree.root] for tree in trees]
    if len(set(labels)) > 1:
        return labels
    below = []
    for tree in trees:
        children = Counter(tree.parents)
        if children[tree.root] != 1 or not children[child := tree.parents.index(tree.root)]:
            return labels
        below.append(tree.labels[child])
    return below


def _checked_names(asked: Any, present: list[str]) -> list[str]:
    if isinstance(asked, str) or not isinstance(asked, Iterable):
        raise ValueError(f'fields must be "auto" or a list of names, not {excerpt(asked)}')
    for name in asked:
        if name not in present:
            known = ", ".join(map(excerpt, present[:12])) or "none"
            raise ValueError(f"no training tree has the field {excerpt(name)}. Their fields are: {known}")
    return list(map(str, dict.fromkeys(asked)))
