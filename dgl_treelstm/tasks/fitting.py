"""The steps of `fit`, from a user's trees to a trained model."""

import copy
import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import psutil
import torch
from sklearn.utils import check_random_state

from ..training.checkpoint import Checkpoint
from ..training.loop import Trainer, seed_torch
from ..training.optimizer import LazyAdam
from ..training.process_group import ProcessGroup
from ..trees.pair import Pair
from ..trees.tree import Tree
from .classes import UNSEEN
from .dataset import Dataset, as_list, checked_weights, held_out, iter_items, trees_of
from .encoding.examples import Examples
from .encoding.vectorizer import Vectorizer
from .guard import INNER_LABELS, LABEL_SOURCES, LEAF_LABELS
from .network import build_network, encoders_of
from .saving import saved_settings
from .settings import ARCHITECTURE, available_device

# Training holds the weights, their gradient, two moments, the average and the best average.
_COPIES_IN_TRAINING = 6


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any, validation: Any) -> None:
    with _draft_of(estimator) as model, torch.inference_mode(False):
        group, device = ProcessGroup(), available_device(model.device)
        if device.type == "cuda" and group.size > 1:
            torch.cuda.set_device(device)  # NCCL gathers objects on the current device.
        dataset, seed = _dataset(model, X, y, sample_weight), group.gather(_seed(model.random_state))[0]
        if dataset.weights is not None:
            weights = dataset.weights
            dataset = dataset._replace(weights=weights / weights[weights > 0].mean()).where(weights > 0)
        held = held_out(
            model._strata(dataset.targets), model.validation_fraction * (validation is None), seed
        )
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            seed_torch(seed, device)
            _set_up(model, dataset, ~held)
            class_weights = model._target_weights(model._values(dataset.targets))
            examples = model._examples(dataset.where(~held), class_weights)
            held_set = dataset.where(held) if validation is None else _dataset(model, *_split(validation))
            held_examples = model._examples(held_set, class_weights) if held_set.items else None
            if held_examples and validation is not None:
                _check_scorable(model, held_examples)
            if model.verbose and group.rank == 0:
                print(model.summary(), file=sys.stderr, flush=True)
            _train(model, model._training_examples(examples), held_examples, seed, group)
            model._finish(examples, held_examples, was_split=bool(held.any()))
        group.wait()


def prepare(estimator: Any, X: Any, y: Any) -> Examples:
    with _draft_of(estimator) as model:
        dataset = _dataset(model, X, y)
        _set_up(model, dataset, np.ones(len(dataset.items), bool))
        class_weights = model._target_weights(model._values(dataset.targets))
        return model._training_examples(model._examples(dataset, class_weights))


@contextmanager
def _draft_of(estimator: Any) -> Iterator[Any]:
    """A copy to fit, which takes the estimator's place only if all goes well."""
    estimator._check_settings()
    draft = copy.copy(estimator)
    if estimator.warm_start and hasattr(estimator, "network_"):
        for name in ARCHITECTURE.intersection(estimator.settings_):
            if getattr(estimator, name) != estimator.settings_[name]:
                raise ValueError(
                    f"warm_start goes on with the fitted network, so {name} cannot change: set it back"
                )
        draft.network_ = copy.deepcopy(estimator.network_).to(available_device(estimator.device))
    else:
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
    yield draft
    estimator.__dict__ = vars(draft)


def _dataset(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Dataset:
    return model._dataset(
        list(iter_items(X)), None if y is None else as_list(y, "y"), checked_weights(sample_weight)
    )


def _split(validation: Any) -> tuple[Any, Any]:
    has_targets = (
        isinstance(validation, tuple) and len(validation) == 2 and not isinstance(validation[0], Tree | Pair)
    )
    return validation if has_targets else (validation, None)


def _set_up(model: Any, dataset: Dataset, training: np.ndarray) -> None:
    """Settle the targets, the inputs and an untrained network, unless a warm start has them."""
    if hasattr(model, "network_"):
        _check_warm_start(model, dataset)
        model.settings_ = model.get_params(deep=False)
        for encoder in encoders_of(model.network_):
            encoder.dropout.p = model.dropout
        return
    model._learn_targets(model._values(dataset.targets), from_labels=dataset.source in LABEL_SOURCES)
    shown, hidden = model._guard(dataset)
    items = dataset.where(training).items
    vectorizer = Vectorizer.learn(trees_of(items), model, shown, paired=isinstance(items[0], Pair))
    model._set_inputs(vectorizer, hidden, dataset.source, model._network_count(dataset))
    device = available_device(model.device)
    if isinstance(model.encoder, str):
        _check_memory(model, device)
    with torch.device("cpu"):
        network = build_network(model)
        for encoder in encoders_of(network):
            encoder.embedding.initialise(vectorizer.vocabulary, vectorizer.vectors, model._embedding_scale)
    model.network_ = network.to(device)


def _check_warm_start(model: Any, dataset: Dataset) -> None:
    """The classes and the inputs are settled, so the new trees must suit them."""
    if not model._numeric and len(new := np.flatnonzero(model._encode_targets(dataset) == UNSEEN)):
        name = model._values(dataset.targets)[new[0]]
        raise ValueError(f"warm_start cannot add the class {name!r}: fit a new model on all the trees")
    shown = model.vectorizer_.shown
    read = {INNER_LABELS: shown.inner, LEAF_LABELS: shown.leaves} | {
        f"field {name!r}": True for name in shown.fields
    }
    for name, why in copy.copy(model)._guard(dataset)[1].items():
        if read.get(name):
            raise ValueError(
                f"the fitted network reads the {name}, and in these trees {why}: fit a new model"
            )


def _check_scorable(model: Any, validation: Examples) -> None:
    """Refuse a validation set that could not be scored before the first epoch, not after it."""
    model._validation_metric(model._run(validation, model._decisions), validation, 0.0)


def _train(
    model: Any, examples: Examples, validation: Examples | None, seed: int, group: ProcessGroup
) -> None:
    checkpoint = None
    if model.checkpoint is not None:
        run, is_clone = _run_name(model, examples, validation), hasattr(model, "_is_clone")
        checkpoint = Checkpoint(
            f"{model.checkpoint}.{run[:12]}" if is_clone else model.checkpoint, run, group
        )
    model.history_ = Trainer(
        network=model.network_,
        buffers=[buffer for encoder in encoders_of(model.network_) for buffer in encoder.layer.buffers()],
        examples=examples,
        validation=validation,
        decide=model._decide,
        metric=lambda decisions, loss: model._validation_metric(decisions, validation, loss),
        callback=model.callback and (lambda record: model.callback(model, record)),
        optimizer=LazyAdam(model.network_.parameters(), model.learning_rate, model.weight_decay),
        epochs=model._epochs(examples),
        patience=model.patience,
        batch_size=model.batch_size or min(max(len(examples) // 64, 16), 64),
        max_nodes=model._batch_nodes(examples),
        seed=seed,
        group=group,
        checkpoint=checkpoint,
        verbose=model.verbose,
    ).run()
    if checkpoint and is_clone:
        checkpoint.remove()


def _check_memory(model: Any, device: torch.device) -> None:
    with torch.device("meta"):
        needed = _COPIES_IN_TRAINING * sum(
            parameter.nbytes for parameter in build_network(model).parameters()
        )
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"training these weights needs {needed / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} are free: "
            'lower hidden_size or max_children, or use forget="diagonal"'
        )


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _run_name(model: Any, *sets: Examples | None) -> str:
    """A digest of all that decides a run. `epochs` is left out, so that a run can be made longer."""
    settings = saved_settings(model) | {"epochs": None, "vectors": None}
    digest = hashlib.sha256(repr((model.verb, settings)).encode())
    # The starting weights stand for the word vectors, a user's own encoder and a warm start.
    for tensor in model.network_.state_dict().values():
        digest.update(tensor.numpy(force=True).tobytes())
    for examples in filter(None, sets):
        for array in examples.arrays():
            digest.update(array.tobytes())
    return digest.hexdigest()
