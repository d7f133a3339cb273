"""Decide which fields a model may read, and keep the reason for each input that it may not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..formats import FORMATS
from ..streams import excerpt
from ..trees.tree import Tree
from .leaks import Relation

Hidden = dict[str, str]  # an input, and why the model does not read it
INNER_LABELS, LEAF_LABELS = "inner labels", "leaves' labels"

# What PostgreSQL's EXPLAIN ANALYZE adds to a plan: it is known only once the query has run.
_MEASURED = re.compile(
    r"Actual .*|Rows Removed .*|.* (Time|Blocks)|Peak Memory Usage|Workers Launched"
    r"|(Original )?Hash (Buckets|Batches)|Sort (Method|Space .*)|Heap Fetches"
    r"|HashAgg Batches|Disk Usage|Cache .*|WAL .*|Index Searches|Worker Number"
)
_ESTIMATED = {"Startup Cost", "Total Cost", "Plan Rows", "Plan Width"}


def readable_fields(
    trees: list[Tree], asked: Any, relation_of: Callable[[str], Relation], reserved: Hidden
) -> tuple[list[str], Hidden]:
    """The fields to read, and the hidden ones. Those in `reserved` are read only if `asked` for."""
    present = list(Counter(name for tree in trees for name in tree.fields))
    if asked != "auto":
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


def _checked_names(asked: Any, present: list[str]) -> list[str]:
    if isinstance(asked, str) or not isinstance(asked, Iterable):
        raise ValueError(f'fields must be "auto" or a list of names, not {excerpt(asked)}')
    for name in asked:
        if name not in present:
            known = ", ".join(map(excerpt, present[:12])) or "none"
            raise ValueError(f"no training tree has the field {excerpt(name)}. Their fields are: {known}")
    return list(dict.fromkeys(asked))
