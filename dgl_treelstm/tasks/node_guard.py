"""Decide what a model may read when nodes have targets."""

import re
from itertools import chain
from typing import Any

import numpy as np

from ..trees.forest import Forest
from ..trees.tree import Tree
from .encoding.vectorizer import Shown
from .guard import (
    INNER_LABELS,
    LEAF_LABELS,
    SCORES_OVER_WORDS,
    Hidden,
    ambiguous_labels,
    may_be_annotated,
    readable_fields,
)
from .leaks import Relation, has_scores_over_words, relation

_ANNOTATION = dict.fromkeys(
    ("lemma", "upos", "xpos", "feats", "deprel"), "a tagger reads annotation only if fields= names it"
)
_SUFFIX = re.compile(r"(?<=\w)[-=:#^|/_].*")  # NP-SBJ is a kind of NP.
_COPY = "they are a copy of the targets"


class NodeGuard:
    """Compares the nodes' inputs with their targets: `values` has one for each node, or None."""

    def __init__(self, trees: list[Tree], values: list[Any], numeric: bool) -> None:
        self.trees, self.forest, self.numeric = trees, Forest.of(trees), numeric
        self.values = np.fromiter(values, object)
        self.known = np.not_equal(self.values, np.array(None))
        self.inner_only = not (self.known & ~self.forest.is_inner).any()
        self.annotated = may_be_annotated(trees[0])

    def inputs(self, inputs: str, fields: Any, source: str) -> tuple[Shown, Hidden]:
        reserved = _ANNOTATION if self.trees[0].dependency else {}
        read, hidden = readable_fields(self.trees, fields, self.field_relation, reserved)
        if inputs != "auto":
            return Shown(inputs != "features", inputs == "all", True, read), hidden
        if source == INNER_LABELS:
            return Shown(True, False, True, read), {INNER_LABELS: "they are the targets"} | hidden
        labels = np.fromiter(chain.from_iterable(tree.labels for tree in self.trees), object)
        leaves_leak = self._relation(labels, ~self.forest.is_inner) == "copies"
        why = {LEAF_LABELS: _COPY if leaves_leak else None, INNER_LABELS: self._why_inner_labels_leak(labels)}
        leaking = {name: reason for name, reason in why.items() if reason}
        return Shown(not leaves_leak, INNER_LABELS not in leaking, True, read), leaking | hidden

    def field_relation(self, name: str) -> Relation:
        columns = (tree.fields.get(name) or [None] * len(tree) for tree in self.trees)
        column = np.fromiter(chain.from_iterable(columns), object)
        found = self._relation(column, self.known)
        if found != "decides":
            return found
        # A node's own content may well decide its class. Only a one-to-one match looks like a renaming.
        from_a_parser = self.trees[0].source is not None and not self.annotated
        backwards = self.numeric or relation(
            self.values[self.known].tolist(), column[self.known].tolist(), False
        )
        return found if backwards and not from_a_parser else None

    def _why_inner_labels_leak(self, labels: np.ndarray) -> str | None:
        inner, parents = self.forest.is_inner, self.forest.parents
        are_words = self._inner_nodes_are_words(labels)
        found = self._relation(labels, inner, by_accident=are_words or not self.annotated)
        if found == "copies":
            return _COPY
        if not self.annotated:
            return None
        if has_scores_over_words(self.trees):
            return SCORES_OVER_WORDS
        if self._relation(labels[parents], ~inner & (parents >= 0)) == "copies":
            return "the leaves' targets are their parents' labels"
        if found == "decides":
            stems = {label: _SUFFIX.sub("", label) for label in set(labels[inner])}
            if self._relation(np.fromiter(map(stems.get, labels), object), inner) == "copies":
                return "the targets are these labels cut short"
            if not are_words:
                raise ambiguous_labels("the inner labels")
        return None

    def _inner_nodes_are_words(self, labels: np.ndarray) -> bool:
        """A word may honestly decide its tag. Categories are few, and no leaf has them."""
        inner, leaves = set(labels[self.forest.is_inner]), set(labels[~self.forest.is_inner])
        are_categories = 3 * len(inner) <= len(leaves) and 2 * len(inner & leaves) < len(inner)
        return not self.inner_only and not are_categories

    def _relation(self, inputs: np.ndarray, nodes: np.ndarray, by_accident: bool = True) -> Relation:
        nodes = nodes & self.known
        return relation(inputs[nodes].tolist(), self.values[nodes].tolist(), self.numeric, by_accident)
