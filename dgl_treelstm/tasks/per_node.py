"""What the tasks with a target for each node share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from ..trees.forest import Forest
from ..trees.tree import Tree
from .dataset import Dataset, as_list, name_of
from .encoding.examples import Examples
from .encoding.vectorizer import Shown
from .estimator import TreeEstimator
from .guard import INNER_LABELS, LEAF_LABELS, Hidden, ambiguous_labels, may_be_annotated, readable_fields
from .leaks import Relation, has_scores_over_words, relation
from .settings import Encoder

NODE_TARGETS = "the trees' node_targets"
_ANNOTATION_COLUMNS = "lemma", "upos", "xpos", "feats", "deprel"
_SUFFIX = re.compile(r"(?<=\w)[-=:#^|/_].*")  # NP-SBJ is a kind of NP.


@dataclass(kw_only=True, eq=False, repr=False)
class PerNodeEstimator(TreeEstimator):
    _per_node = True
    _embedding_scale = 1.0

    encoder: Encoder = "bidirectional"
    spelling: bool = True
    dropout: float = 0.2
    epochs: int = 20
    patience: int = 3

    def transform(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, its nodes' states: what the network's last layer reads."""
        self._check_fitted()
        network: Any = self.network_
        return [states for _, states in self._by_tree(X, network.vectors)]

    def _with_targets(self, items: list[Any], y: list[Any] | None) -> tuple[list[Any], list[Any], str]:
        if y is None:
            return super()._with_targets(items, None)
        # The targets ride on the trees, so that cleaning drops them with their nodes.
        trees = []
        for number, (tree, target) in enumerate(zip(items, y, strict=True)):
            values = (
                _inner_labels(target) if isinstance(target, Tree) else as_list(target, "a tree's targets")
            )
            if isinstance(tree, Tree) and len(values) != len(tree):
                raise ValueError(
                    f"{name_of(tree, number)}: {len(tree)} nodes but {len(values)} targets: "
                    "give one each, None if unknown"
                )
            trees.append(replace(tree, node_targets=values) if isinstance(tree, Tree) else tree)
        trees = self._preprocessed(trees)
        are_own = all(target is tree for tree, target in zip(items, y, strict=True))
        return trees, [tree.node_targets for tree in trees], INNER_LABELS if are_own else "y"

    def _own_targets(self, items: list[Any]) -> tuple[list[Any], str]:
        column = getattr(self, "column_", None)
        if column and all(_column_of(tree) for tree in items):
            return [
                tree.node_targets if _column_of(tree) == column else tree.fields[column] for tree in items
            ], NODE_TARGETS
        if any(tree.node_targets is not None for tree in items):
            return [tree.node_targets or [None] * len(tree) for tree in items], NODE_TARGETS
        for number, tree in enumerate(items):
            if (
                cause := tree.source and getattr(tree.source, "missing_node_targets", None)
            ) or tree.dependency:
                repair = 'pass y, or "node_targets" in jsonl'
                raise ValueError(f"{name_of(tree, number)} has no node targets: {cause or repair}")
        return list(items), INNER_LABELS

    def _checked_target(self, tree: Any, target: Any) -> Any:
        values = _inner_labels(target) if isinstance(target, Tree) else target
        if isinstance(target, Tree) and not self._numeric:
            return values
        return [value if value is None else self._checked_value(value) for value in values]

    def _values(self, targets: list[Any]) -> list[Any]:
        values = list(chain.from_iterable(targets))
        if not hasattr(self, "vectorizer_") and values.count(None) == len(values):
            raise ValueError("no node has a target: give trees with inner nodes, or targets for their nodes")
        return values

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        trees, forest = dataset.items, Forest.of(dataset.items)
        values = np.fromiter(self._values(dataset.targets), object)
        known = np.not_equal(values, np.array(None))
        self.inner_only_ = not (known & ~forest.is_inner).any()
        self.column_ = _column_of(trees[0]) if dataset.source == NODE_TARGETS else None
        targets, annotated = values[known].tolist(), may_be_annotated(trees[0])

        def relation_of(name: str) -> Relation:
            column = np.fromiter(
                chain.from_iterable(tree.fields.get(name) or [None] * len(tree) for tree in trees), object
            )
            inputs = column[known].tolist()
            found = relation(inputs, targets, self._numeric, by_accident=True)
            # A node's own content may well decide its class. Only a one-to-one match looks like a renaming.
            from_a_parser = trees[0].source is not None and not annotated
            if found == "decides" and (
                from_a_parser or not (self._numeric or relation(targets, inputs, False))
            ):
                return None
            return found

        reserved = dict.fromkeys(_ANNOTATION_COLUMNS, "a tagger reads annotation only if fields= names it")
        fields, hidden = readable_fields(
            trees, self.fields, relation_of, reserved if trees[0].dependency else {}
        )
        if self.column_ in fields:
            raise ValueError(f"the field {self.column_!r} is the column to learn: leave it out of fields")
        if self.inputs != "auto":
            return Shown(self.inputs != "features", self.inputs == "all", True, fields), hidden
        leaking = {INNER_LABELS: "they are the targets"} if dataset.source == INNER_LABELS else {}
        leaking = leaking or self._leaking_labels(trees, forest, values, known)
        return Shown(LEAF_LABELS not in leaking, INNER_LABELS not in leaking, True, fields), leaking | hidden

    def _leaking_labels(
        self, trees: list[Tree], forest: Forest, values: np.ndarray, known: np.ndarray
    ) -> Hidden:
        labels, inner = (
            np.fromiter(chain.from_iterable(tree.labels for tree in trees), object),
            forest.is_inner,
        )
        annotated, hidden = may_be_annotated(trees[0]), {}

        def relation_at(
            nodes: np.ndarray, inputs: np.ndarray = labels, by_accident: bool = not annotated
        ) -> Relation:
            return relation(inputs[nodes].tolist(), values[nodes].tolist(), self._numeric, by_accident)

        if relation_at(known & ~inner, by_accident=True) == "copies":
            hidden[LEAF_LABELS] = "they are a copy of the targets"
        categories, words = set(labels[inner]), set(labels[~inner])
        # Inner nodes are words too where both kinds of node have targets and draw on a like vocabulary.
        are_words = not self.inner_only_ and (
            len(words) < 3 * len(categories) or 2 * len(categories & words) > len(categories) + 9
        )
        found = relation_at(known & inner, by_accident=are_words or not annotated)
        if found == "copies":
            return hidden | {INNER_LABELS: "they are a copy of the targets"}
        if not annotated:
            return hidden
        if has_scores_over_words(trees):
            return hidden | {
                INNER_LABELS: "they are scores over words, which the targets may have been made from"
            }
        if relation_at(known & ~inner & (forest.parents >= 0), labels[forest.parents], True) == "copies":
            return hidden | {INNER_LABELS: "the leaves' targets are their parents' labels"}
        if found == "decides":
            stems = {label: _SUFFIX.sub("", label) for label in categories}
            if (
                relation_at(known & inner, np.array([stems.get(label) for label in labels], object), True)
                == "copies"
            ):
                return hidden | {INNER_LABELS: "the targets are these labels cut short"}
            if not are_words:
                raise ambiguous_labels("the inner labels")
        return hidden

    def _layer_options(self) -> dict[str, Any]:
        shown = self.vectorizer_.shown
        if self.encoder == "bidirectional" and self.inner_only_:
            return {"reread_input": shown.inner or bool(shown.fields) or self.vectorizer_.features.size > 0}
        return super()._layer_options()

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        if not examples.target_counts().any():
            return 0.0  # Few nodes are labelled and the split got none, so the last epoch wins.
        return super()._validation_metric(decisions, examples, loss)

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {"inner_only": self.inner_only_, "column": self.column_}, {}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.inner_only_, self.column_ = header["inner_only"], header["column"]


def _inner_labels(tree: Tree) -> list[str | None]:
    inner = set(tree.parents)
    return [label if node in inner else None for node, label in enumerate(tree.labels)]


def _column_of(tree: Tree) -> str | None:
    """The CoNLL-U column that the tree's `node_targets` were read from."""
    return tree.source.column if tree.source else None
