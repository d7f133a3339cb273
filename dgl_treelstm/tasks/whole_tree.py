"""What classification and regression share: one target for a whole tree."""

from typing import Any

from ..trees.tree import Tree
from .base import Task
from .inputs import gives_away, has_scores_over_words


class WholeTreeTask(Task):
    def _own_targets(self, trees: list[Tree]) -> list[Any]:
        if all(tree.target is None for tree in trees):
            return _root_labels(trees)
        return super()._own_targets(trees)

    def _safe_labels(self, trees: list[Tree], targets: list[Any]) -> tuple[bool, bool]:
        leaks = gives_away(_root_labels(trees), targets, has_scores_over_words(trees), renamed=True)
        return True, not leaks


def _root_labels(trees: list[Tree]) -> list[str]:
    return [tree.labels[tree.root] for tree in trees]
