"""Fitting and evaluating: the steps that all tasks share."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
import psutil
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ..training.checkpoint import Checkpoint
from ..training.loop import Trainer, infer
from ..training.optimizer import LazyAdam
from ..training.process_group import ProcessGroup
from ..trees.forest import as_trees
from ..trees.tree import Tree
from .encoding.encoder import ENCODERS, LabelEmbedding, TreeEncoder
from .encoding.examples import Examples
from .encoding.vectorizer import Vectorizer, name_of
from .network import TaskNetwork
from .saving import Saved
from .settings import available_device

Self = TypeVar("Self", bound="TreeEstimator")
# Training holds the weights, their gradient, two moments, the average and the best average.
_COPIES_IN_TRAINING = 6


@dataclass(kw_only=True, eq=False, repr=False)
class TreeEstimator(Saved, BaseEstimator):
    """A task says what its targets are, which network learns them, and how to score the result."""

    _metric: ClassVar[str] = "accuracy"
    _per_node: ClassVar[bool] = False

    def fit(self: Self, X: Iterable[Tree], y: Any = None, *, validation: Any = None) -> Self:
        """Train on the trees `X`.

        Args:
            y: one target for each tree. By default the trees' own.
            validation: trees, or `(trees, y)`, for early stopping. By default a share of `X`.
        """
        self._check_settings()
        group, device = ProcessGroup(), available_device(self.device)
        trees, targets = self._paired(X, y)
        seed = group.gather(self._seed())[0]
        if validation is None:
            held = _held_out(self._strata(targets), self.validation_fraction, seed)
            held_trees, held_targets = _where(trees, held), _where(targets, held)
        else:
            held = np.zeros(len(trees), bool)
            paired = (
                isinstance(validation, tuple) and len(validation) == 2 and not isinstance(validation[0], Tree)
            )
            held_trees, held_targets = self._paired(*(validation if paired else (validation, None)))
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(seed)
            examples = self._prepare(trees, targets, ~held)
            held_examples = self._examples(held_trees, held_targets) if held_trees else None
            checkpoint = None
            if self.checkpoint is not None:
                checkpoint = Checkpoint(self.checkpoint, self._run_name(examples, held_examples), group)
            network = vars(self).pop("network_")  # A run that fails leaves no model that seems fitted.
            self.history_ = Trainer(
                network=network,
                examples=examples,
                validation=held_examples,
                metric=lambda outputs: self._validation_metric(
                    outputs, held_examples, held_trees, held_targets
                ),
                optimizer=LazyAdam(network.parameters(), self.learning_rate, self.weight_decay),
                epochs=self._epochs(examples),
                patience=self.patience,
                batch_size=self.batch_size or min(max(len(examples) // 64, 16), 64),
                max_nodes=self.max_nodes,
                seed=seed,
                group=group,
                checkpoint=checkpoint,
                verbose=self.verbose,
            ).run()
        self.network_ = network
        if held_examples is None:
            self._calibrate(examples, trees, targets)
        else:
            self._calibrate(held_examples, held_trees, held_targets)
        return self

    def prepare(self, X: Iterable[Tree], y: Any = None) -> Examples:
        """Set up an untrained `network_` for a training loop of your own, and return its examples."""
        self._check_settings()
        trees, targets = self._paired(X, y)
        self.history_ = []
        return self._prepare(trees, targets, np.ones(len(trees), bool))

    def evaluate(self, X: Iterable[Tree], y: Any = None) -> dict[str, float]:
        """All of the task's metrics, over the whole set."""
        self._check_fitted()
        trees, targets = self._paired(X, y)
        examples = self._examples(trees, targets)
        return self._metrics(infer(self.network_, examples, self.max_nodes)[0], examples, trees, targets)

    def to(self: Self, device: Any) -> Self:
        """Move the model to a device."""
        checked = available_device(device)
        self.device = device
        if hasattr(self, "network_"):
            self.network_.to(checked)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _epochs(self, examples: Examples) -> int:
        return self.epochs

    def _own_targets(self, trees: list[Tree]) -> list[Any]:
        """The targets when the caller gives none."""
        for number, tree in enumerate(trees):
            if tree.target is None:
                raise ValueError(f'{name_of(tree, number)} has no target: pass y, or a "target" in jsonl')
        return [tree.target for tree in trees]

    def _checked_target(self, tree: Tree, target: Any) -> Any:
        return target

    def _strata(self, targets: list[Any]) -> list[Any]:
        """The groups that the validation split keeps in proportion."""
        return [0] * len(targets)

    def _learn_targets(self, trees: list[Tree], targets: list[Any]) -> None:
        """Set the attributes in `_learned`."""

    def _safe_labels(self, trees: list[Tree], targets: list[Any]) -> tuple[bool, bool]:
        """Whether the leaves' labels, and the inner ones, can be read without giving the targets away."""
        return True, True

    def _encode_targets(self, trees: list[Tree], targets: list[Any]) -> np.ndarray:
        raise NotImplementedError

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        raise NotImplementedError

    def _layer_options(self) -> dict[str, Any]:
        if self.encoder != "nary":
            return {}
        return {
            "max_children": self.vectorizer_.max_children,
            "forget": self.forget,
            "overflow": "share",
            "sparse": True,
        }

    def _metrics(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> dict[str, float]:
        raise NotImplementedError

    def _validation_metric(
        self, outputs: np.ndarray, examples: Any, trees: list[Tree], targets: list[Any]
    ) -> float:
        """What early stopping maximises."""
        return self._metrics(outputs, examples, trees, targets)[self._metric]

    def _calibrate(self, examples: Examples, trees: list[Tree], targets: list[Any]) -> None:
        """Adjust the trained network to the validation set, or else to the training set."""

    def _paired(self, X: Iterable[Tree], y: Any) -> tuple[list[Tree], list[Any]]:
        trees = as_trees(X)
        if not trees:
            raise ValueError("there are no trees: give at least one")
        targets = self._own_targets(trees) if y is None else as_list(y, "y")
        if len(targets) != len(trees):
            raise ValueError(f"{len(trees)} trees but {len(targets)} targets: give one for each tree")
        for number, tree in enumerate(trees):
            try:
                targets[number] = self._checked_target(tree, targets[number])
            except ValueError as error:
                raise ValueError(f"{name_of(tree, number)}: {error}") from None
        return trees, targets

    def _prepare(self, trees: list[Tree], targets: list[Any], training: np.ndarray) -> Examples:
        vars(self).pop("network_", None)
        self.reading_ = {}
        self._learn_targets(trees, targets)
        shown = {"all": (True, True), "leaves": (True, False), "features": (False, False)}.get(self.inputs)
        shown = shown or self._safe_labels(trees, targets)
        trees, targets = _where(trees, training), _where(targets, training)
        self.vectorizer_, vectors = Vectorizer.learn(trees, self, *shown)
        examples, device = self._examples(trees, targets), available_device(self.device)
        self._check_memory(device)
        network = self._network()
        network.encoder.embedding.initialise(self.vectorizer_.vocabulary, vectors)
        self.network_ = network.to(device)
        return examples

    def _network(self) -> TaskNetwork:
        inputs = self.vectorizer_
        size = inputs.embedding_size + inputs.feature_size
        layer = ENCODERS[self.encoder](size, self.hidden_size, **self._layer_options())
        return self._head(
            TreeEncoder(LabelEmbedding(inputs.vocabulary, inputs.embedding_size), layer, self.dropout)
        )

    def _check_memory(self, device: torch.device) -> None:
        with torch.device("meta"):
            needed = _COPIES_IN_TRAINING * sum(parameter.nbytes for parameter in self._network().parameters())
        free = (
            torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
        )
        if needed > free:
            raise ValueError(
                f"training these weights needs {needed / 2**30:,.1f} GiB of memory, and "
                f"{free / 2**30:,.1f} are free: "
                'lower hidden_size or max_children, or use forget="diagonal"'
            )

    def _examples(self, trees: list[Tree], targets: list[Any]) -> Examples:
        examples = self.vectorizer_.encode(trees)
        examples.targets, examples.per_node = self._encode_targets(trees, targets), self._per_node
        return examples

    def _outputs(self, X: Iterable[Tree]) -> tuple[list[Tree], Examples, np.ndarray]:
        """The trees, their encoding, and the network's decoded outputs."""
        self._check_fitted()
        trees = as_trees(X)
        examples = self.vectorizer_.encode(trees)
        if not trees:
            return (
                trees,
                examples,
                self.network_.decode(torch.empty(0, self.network_.head.out_features)).numpy(),
            )
        return trees, examples, infer(self.network_, examples, self.max_nodes)[0]

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _run_name(self, *sets: Examples | None) -> str:
        """A digest of all that decides a run. `epochs` is left out, so that a run can be made longer."""
        settings = self._saved_settings() | {"epochs": None, "vectors": None}
        digest = hashlib.sha256(repr((self.verb, settings)).encode())
        digest.update(self.network_.encoder.embedding.pretrained.cpu().numpy().tobytes())
        for examples in filter(None, sets):
            for array in (
                *examples.forest,
                examples.rows,
                examples.entries,
                examples.features,
                examples.targets,
            ):
                digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


def as_list(values: Any, name: str) -> list[Any]:
    """A sequence, array or tensor as a list of Python values."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list, not {values!r}")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _where(items: list[Any], mask: np.ndarray) -> list[Any]:
    return [items[number] for number in np.flatnonzero(mask).tolist()]


def _held_out(strata: list[Any], fraction: float, seed: int) -> np.ndarray:
    """A mask of `fraction` of each stratum. One of each always trains, and a tiny set keeps them all."""
    members: dict[Any, list[int]] = {}
    for number in np.random.default_rng(seed).permutation(len(strata)).tolist():
        members.setdefault(strata[number], []).append(number)
    held = np.zeros(len(strata), bool)
    for numbers in members.values():
        held[numbers[: min(round(fraction * len(numbers)), len(numbers) - 1)]] = True
    return held & (held.sum() >= 5)
