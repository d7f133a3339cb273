"""Keep some of each tree's words, as in sentence compression."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from ..trees.tree import Tree
from .alignment import align
from .dataset import Dataset, as_list
from .encoding.encoder import TreeEncoder
from .encoding.examples import Examples
from .encoding.vectorizer import Shown
from .estimator import TreeEstimator
from .guard import Hidden, readable_fields
from .network import NodeNetwork, ensemble_size
from .node_guard import NodeGuard
from .settings import Encoder

_CALIBRATION_WORDS = 5_000
_SURE = 16.0  # a score whose probability is 1 in float32


class PrunerNetwork(NodeNetwork):
    """One score for each node: the log-odds that it stays."""

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            scores[:, 0], targets.to(scores.dtype), reduction="none"
        )


@dataclass(kw_only=True, eq=False, repr=False)
class TreePruner(TreeEstimator):
    """Keeps some of each tree's words.

    `fit(trees, y)` takes for each tree the words that stay, in order. A dependency tree may keep any of its
    words. In other trees the words are the leaves, and a node that goes takes its subtree with it.
    """

    verb = "prune"
    _per_node = True

    encoder: Encoder = "bidirectional"
    spelling: bool = True
    dropout: float = 0.4
    networks: int | None = None
    """How many networks train side by side and are averaged. By default three up to 500,000 nodes."""
    rate: float | Literal["references"] | None = "references"
    """The share of the words to keep. "references" is the share that the targets keep, and None keeps each
    word that more likely stays than goes. It can be changed after training."""

    def predict(self, X: Iterable[Tree]) -> list[Tree]:
        """The pruned trees. Their `node_targets` give each node's number in the tree that it came from."""
        return [
            replace(tree, node_targets=list(range(len(tree)))).with_words(
                surviving_words(tree, scores + self._shift())
            )
            for tree, scores in self._by_tree(X, self._decisions)
        ]

    def predict_proba(self, X: Iterable[Tree]) -> list[np.ndarray]:
        """For each tree, each node's probability of staying, adjusted to `rate`."""
        return [expit(scores + self._shift()) for _, scores in self._by_tree(X, self._decisions)]

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_rate()

    def _check_rate(self) -> None:
        if self.rate not in ("references", None) and not (isinstance(self.rate, Real) and 0 < self.rate <= 1):
            raise ValueError(f'rate must be "references", None, or above 0 and at most 1, not {self.rate!r}')

    def _preprocessed(self, items: list[Any]) -> list[Any]:
        trees = super()._preprocessed(items)
        if hasattr(self, "vectorizer_") and not self.vectorizer_.word_order:
            # A model from format 1 learned to prune every tree by its leaves.
            return [replace(tree, dependency=False) if tree.dependency else tree for tree in trees]
        return trees

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        words = list(map(str, as_list(target, "the kept words")))
        remaining = iter(tree.words())
        for word in words:
            if word not in remaining:
                raise ValueError(f"the kept word {word!r} is not among the tree's words, or is out of order")
        return words

    def _describe_targets(self) -> str:
        return "the words that stay"

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        # Only words have a target that was given, and nothing but a field can hold it.
        stays = self._encode_targets(dataset).astype(int).tolist()
        is_word = [
            node in words
            for tree in dataset.items
            for words in [set(tree.word_nodes())]
            for node in range(len(tree))
        ]
        values = [value if given else None for value, given in zip(stays, is_word, strict=True)]
        fields, hidden = readable_fields(
            dataset.items, self.fields, NodeGuard(dataset.items, values, False).field_relation, {}
        )
        return Shown(self.inputs != "features", self.inputs in ("auto", "all"), True, fields), hidden

    def _encode_targets(self, dataset: Dataset) -> np.ndarray:
        keeps = []
        for tree, words in zip(dataset.items, dataset.targets, strict=True):
            nodes, keep = tree.word_nodes(), np.zeros(len(tree), np.float32)
            for place in align(tree.words(), words):
                node = nodes[place]
                while node >= 0 and not keep[node]:
                    keep[node], node = 1, -1 if tree.dependency else tree.parents[node]
            keeps.append(keep)
        return np.concatenate(keeps)

    def _network_count(self, dataset: Dataset) -> int:
        return self.networks or ensemble_size(dataset.items)

    def _head(self, encoder: TreeEncoder) -> PrunerNetwork:
        return PrunerNetwork(encoder, 1)

    def _decide(self, scores: Tensor) -> Tensor:
        return scores[:, 0]

    def _tally(self, decisions: np.ndarray, examples: Examples) -> Counter:
        pairs = zip(examples.trees, examples.whole.forest.by_tree(decisions + self._shift()), strict=True)
        kept = [[tree.labels[node] for node in surviving_words(tree, scores)] for tree, scores in pairs]
        weights = examples.whole.weights
        weights = None if weights is None else weights[examples.whole.forest.starts[:-1]]
        return _compression_tally(
            [tree.words() for tree in examples.trees], kept, examples.references, weights
        )

    def _metrics(self, tally: Counter) -> dict[str, float]:
        return _compression_metrics(tally)

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        self._calibrate(decisions, examples)
        return trade_off(self._metrics(self._tally(decisions, examples)))

    def _finish(self, examples: Examples, validation: Examples | None, was_split: bool) -> None:
        self._calibrate(self._run(validation or examples, self._decisions), validation or examples)

    def _set_inputs(self, *parts: Any) -> None:
        super()._set_inputs(*parts)
        self.calibration_: dict[str, Any] | None = None

    def _calibrate(self, decisions: np.ndarray, examples: Examples) -> None:
        """Remember how the words' scores are spread, which says where to cut for any rate."""
        pairs = zip(examples.trees, examples.whole.forest.by_tree(decisions), strict=True)
        scores = np.sort([score for pair in pairs for score in _word_scores(*pair).values()]).clip(
            -_SURE, _SURE
        )
        share = sum(map(len, examples.references)) / len(scores)
        self.calibration_ = {
            "scores": scores[:: 1 + len(scores) // _CALIBRATION_WORDS].tolist(),
            "references": share,
        }

    def _shift(self) -> float:
        """What to add to every score so that the wanted share of words stays.

        Most words are kept, so without it the doubtful ones all stay, and too little is pruned.
        """
        self._check_rate()
        if self.calibration_ is None and self.rate != self.settings_["rate"]:
            raise ValueError(
                f"this pruner knows only its rate of {self.settings_['rate']!r}: fit it again for another"
            )
        if self.rate is None or self.calibration_ is None:
            return 0.0
        scores = self.calibration_["scores"]
        kept = round(
            (self.calibration_["references"] if self.rate == "references" else self.rate) * len(scores)
        )
        dropped = len(scores) - kept
        below, above = scores[dropped - 1] if dropped else -2 * _SURE, scores[dropped] if kept else 2 * _SURE
        # Move no further than needed, and keep a margin from the nearest word where there is room.
        margin = min(1.0, (above - below) / 2) if dropped else _SURE
        return -min(max(0.0, below + margin), above - margin)

    def _saved_targets(self) -> dict[str, Any]:
        self._shift()  # A rate that it cannot serve must not be saved as its own.
        return {"calibration": self.calibration_}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        self.calibration_ = saved["calibration"]


def trade_off(metrics: dict[str, float]) -> float:
    """accuracy² / compression rate, with the accuracy's sign."""
    return metrics["accuracy"] * abs(metrics["accuracy"]) / metrics["compression_rate"]


def compression_metrics(
    sentences: Sequence[list[str]], outputs: Sequence[list[str]], references: Sequence[list[str]]
) -> dict[str, float]:
    """Simple string accuracy, compression rate and kept-word F1 as corpus totals, and the mean accuracy."""
    return _compression_metrics(_compression_tally(sentences, outputs, references, None))


def _compression_tally(sentences: Any, outputs: Any, references: Any, weights: np.ndarray | None) -> Counter:
    rows = []
    for sentence, output, reference in zip(sentences, outputs, references, strict=True):
        errors, common = (
            Levenshtein.distance(output, reference),
            (Counter(output) & Counter(reference)).total(),
        )
        rows.append(
            (1, len(sentence), len(output), len(reference), common, errors, errors / max(1, len(reference)))
        )
    totals = (np.ones(len(rows)) if weights is None else weights) @ np.array(rows)
    names = "sentences", "words", "kept", "wanted", "common", "errors", "error_rates"
    return Counter(dict(zip(names, totals.tolist(), strict=True)))


def _compression_metrics(tally: Counter) -> dict[str, float]:
    return {
        "accuracy": 1 - tally["errors"] / (tally["wanted"] or 1),
        "compression_rate": tally["kept"] / tally["words"],
        "sentence_accuracy": 1 - tally["error_rates"] / tally["sentences"],
        "f1": 2 * tally["common"] / (tally["kept"] + tally["wanted"]),
    }


def surviving_words(tree: Tree, scores: np.ndarray) -> list[int]:
    """The words whose score is not below 0, or else the most probable one."""
    words = _word_scores(tree, scores)
    return [node for node, score in words.items() if score >= 0] or [max(words, key=scores.__getitem__)]


def _word_scores(tree: Tree, scores: np.ndarray) -> dict[int, float]:
    """Each word's score, in order. A leaf has the lowest on its path, leaving out the root's."""
    weakest = scores.tolist()
    if not tree.dependency:
        for node in tree.preorder():
            parent = tree.parents[node]
            weakest[node] = _SURE if parent < 0 else min(weakest[node], weakest[parent])
    return {node: weakest[node] for node in tree.word_nodes()}
