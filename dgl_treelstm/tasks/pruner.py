"""Keep some of each tree's leaves, as in sentence compression."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional

from ..training.loop import infer
from ..trees.tree import Tree
from .encoding.encoder import TreeEncoder
from .encoding.examples import Batch, Examples
from .estimator import TreeEstimator, as_list
from .labeler import LabelerNetwork
from .network import TaskNetwork
from .settings import Encoder


class PrunerNetwork(LabelerNetwork):
    """One score for each node. `decode` gives the probability that it stays."""

    def __init__(self, encoder: TreeEncoder) -> None:
        super().__init__(encoder, 1)

    def loss(self, scores: Tensor, batch: Batch) -> Tensor:
        targets = torch.as_tensor(batch.targets).to(scores)
        return functional.binary_cross_entropy_with_logits(scores[:, 0], targets, reduction="sum")

    def decode(self, scores: Tensor) -> Tensor:
        return scores[:, 0].sigmoid()


@dataclass(kw_only=True, eq=False, repr=False)
class TreePruner(TreeEstimator):
    """Keeps some of each tree's words."""

    verb = "prune"
    _per_node = True

    encoder: Encoder = "bidirectional"
    spelling: bool = True
    dropout: float = 0.4
    rate: float | Literal["references"] | None = "references"
    """The share of the words to keep."""

    def predict(self, X: Iterable[Tree]) -> list[Tree]:
        """The pruned trees. Their `node_targets` give each node's number in the tree that it came from."""
        trees, examples, outputs = self._outputs(X)
        return [
            replace(tree, node_targets=list(range(len(tree)))).with_leaves(surviving_leaves(tree, keep))
            for tree, keep in zip(trees, examples.forest.by_tree(outputs), strict=True)
        ]

    def predict_proba(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, each node's probability of staying."""
        _, examples, outputs = self._outputs(X)
        return examples.forest.by_tree(outputs)

    def score(self, X: Iterable[Tree], y: Any = None) -> float:
        """Simple string accuracy, over the whole set."""
        return self.evaluate(X, y)["accuracy"]

    def _check_settings(self) -> None:
        TreeEstimator._check_settings(self)
        if self.rate not in ("references", None) and not (isinstance(self.rate, Real) and 0 < self.rate <= 1):
            raise ValueError(f'rate must be "references", None, or above 0 and at most 1, not {self.rate!r}')

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        words = list(map(str, as_list(target, "the kept words")))
        remaining = iter(tree.leaves())
        for word in words:
            if word not in remaining:
                raise ValueError(f"the kept word {word!r} is not among the leaves, or is out of order")
        return words

    def _encode_targets(self, trees: list[Tree], targets: list[Any]) -> np.ndarray:
        keeps = []
        for tree, words in zip(trees, targets, strict=True):
            leaves, keep = tree.leaf_nodes(), np.zeros(len(tree), np.float32)
            for place in align(tree.leaves(), words):
                node = leaves[place]
                while node >= 0 and not keep[node]:
                    keep[node], node = 1, tree.parents[node]
            keeps.append(keep)
        return np.concatenate(keeps)

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        return PrunerNetwork(encoder)

    def _metrics(
        self, outputs: np.ndarray, examples: Examples, trees: list[Tree], targets: list[Any]
    ) -> dict[str, float]:
        pairs = zip(trees, examples.forest.by_tree(outputs), strict=True)
        kept = [[tree.labels[leaf] for leaf in surviving_leaves(tree, keep)] for tree, keep in pairs]
        return compression_metrics([tree.leaves() for tree in trees], kept, targets)

    def _validation_metric(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> float:
        shifted = 1 / (1 + np.exp(-_logits(outputs) - self._shift(outputs, examples, trees, targets)))
        return trade_off(self._metrics(shifted, examples, trees, targets))

    def _calibrate(self, examples: Examples, trees: list[Tree], targets: list[Any]) -> None:
        outputs = infer(self.network_, examples, self.max_nodes)[0]
        self.network_.head.bias.data += self._shift(outputs, examples, trees, targets)

    def _shift(self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]) -> float:
        """What to add to every score so that the wanted share of words stays.

        Most words are kept, so without it the doubtful ones all stay, and too little is pruned.
        """
        if self.rate is None:
            return 0.0
        pairs = zip(trees, examples.forest.by_tree(outputs), strict=True)
        chances = np.sort([chance for pair in pairs for chance in _leaf_chances(*pair).values()])
        kept = sum(map(len, targets)) if isinstance(self.rate, str) else round(self.rate * len(chances))
        dropped = len(chances) - kept
        around = _logits(np.concatenate(([0], chances, [1]))[dropped : dropped + 2])
        # Move no further than needed, and keep a margin from the nearest word where there is room.
        margin = min(1.0, (around[1] - around[0]) / 2)
        return -float(np.clip(0.0, around[0] + margin, around[1] - margin))


def _logits(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.astype(np.float64).clip(1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))


def trade_off(metrics: dict[str, float]) -> float:
    """accuracy² / compression rate, with the accuracy's sign."""
    return metrics["accuracy"] * abs(metrics["accuracy"]) / metrics["compression_rate"]


def compression_metrics(
    sentences: Sequence[list[str]], outputs: Sequence[list[str]], references: Sequence[list[str]]
) -> dict[str, float]:
    """Simple string accuracy, compression rate and kept-word F1 as corpus totals, and the mean accuracy."""
    pairs = list(zip(outputs, references, strict=True))
    errors = np.array([Levenshtein.distance(*pair) for pair in pairs])
    lengths = np.array([len(reference) for reference in references])
    common = sum((Counter(output) & Counter(reference)).total() for output, reference in pairs)
    kept = sum(map(len, outputs))
    return {
        "accuracy": float(1 - errors.sum() / max(1, lengths.sum())),
        "compression_rate": kept / sum(map(len, sentences)),
        "sentence_accuracy": float(np.mean(1 - errors / lengths.clip(1))),
        "f1": float(2 * common / (kept + lengths.sum())),
    }


def surviving_leaves(tree: Tree, keep: np.ndarray) -> list[int]:
    """The leaves with no node under 0.5 between them and the root, or else the most probable leaf."""
    chances = _leaf_chances(tree, keep)
    return [leaf for leaf, chance in chances.items() if chance >= 0.5] or [max(chances, key=keep.__getitem__)]


def _leaf_chances(tree: Tree, keep: np.ndarray) -> dict[int, float]:
    """For each leaf in order, the lowest probability on its path, leaving out the root's."""
    weakest, inner, chances = keep.tolist(), set(tree.parents), {}
    for node in tree.preorder():
        parent = tree.parents[node]
        weakest[node] = 1.0 if parent < 0 else min(weakest[node], weakest[parent])
        if node not in inner:
            chances[node] = weakest[node]
    return chances


def align(words: Sequence[str], kept: Sequence[str]) -> list[int]:
    """The places of `kept`, a subsequence of `words`. Of several alignments, one with the fewest gaps."""
    places: dict[str, list[int]] = {}
    for place, word in enumerate(words):
        places.setdefault(word, []).append(place)
    # For each place that the latest word may take: the gaps so far, and the chain of places up to it.
    reached: dict[int, tuple[int, Any]] = {-1: (0, None)}
    for word in kept:
        earlier, best, extended = list(reached.items())[::-1], None, {}
        for place in places[word]:
            while earlier and earlier[-1][0] < place:
                candidate = earlier.pop()[1]
                best = candidate if best is None or candidate[0] < best[0] else best
            if best is not None:
                adjacent = reached.get(place - 1)
                gaps, chain = adjacent if adjacent and adjacent[0] <= best[0] + 1 else (best[0] + 1, best[1])
                extended[place] = gaps, (place, chain)
        reached = extended
    last = min(reached, key=lambda place: reached[place][0] + (place < len(words) - 1))
    aligned, chain = [], reached[last][1]
    while chain:
        place, chain = chain
        aligned.append(place)
    return aligned[::-1]
