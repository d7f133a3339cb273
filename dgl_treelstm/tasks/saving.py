"""What a fitted model keeps in its file."""

from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

import torch

from ..streams import PathLike
from ..training.model_file import read_file, write_file
from .catalog import tasks
from .encoding.features import FeatureReader
from .encoding.scaling import Scaling
from .encoding.tokens import NumberField
from .encoding.vectorizer import Shown, Vectorizer
from .encoding.vocabulary import Vocabulary
from .migration import migrated
from .network import build_network

# These say where and how a run happens, not what it learns.
_INCIDENTAL = "device", "checkpoint", "verbose", "callback", "warm_start"
# These apply when a model predicts, so they are saved as they are now, and all others as they were fitted.
_LIVE = "max_nodes", "rate"


def save(model: Any, path: PathLike) -> None:
    vectorizer = model.vectorizer_
    vocabulary = vectorizer.vocabulary
    inputs = vars(vectorizer) | {
        "vectors": None,  # The network holds them.
        "shown": vectorizer.shown._asdict(),
        "features": asdict(vectorizer.features),
        "numbers": {name: asdict(field) for name, field in vectorizer.numbers.items()},
        "vocabulary": {
            "words": vocabulary.words,
            "tokens": vocabulary.tokens,
            "spellings": vocabulary.spellings,
        },
    }
    header = {
        "task": model.verb,
        "settings": saved_settings(model),
        "inputs": inputs,
        "hidden": model.hidden_inputs_,
        "source": model.target_source_,
        "networks": model.networks_,
        "targets": model._saved_targets(),
        "history": model.history_,
    }
    extras, tensors = model._saved_extras()
    write_file(path, "model", header | extras, model.network_.state_dict() | tensors)


def saved_settings(model: Any) -> dict[str, Any]:
    """The settings as JSON can hold them. A user's own encoder is None."""
    settings = {
        name: getattr(model, name) if name in _LIVE else value
        for name, value in model.settings_.items()
        if name in tasks()[model.verb].keywords and name not in _INCIDENTAL
    }
    if isinstance(settings["vectors"], Mapping):
        settings["vectors"] = None
    if not isinstance(settings["encoder"], str):
        settings["encoder"] = None
    if not isinstance(settings["random_state"], Integral):
        settings["random_state"] = None
    if isinstance(settings.get("class_weight"), Mapping):
        settings["class_weight"] = list(settings["class_weight"].items())  # JSON's keys are all strings.
    return settings


def load(path: PathLike, device: str | torch.device = "cpu", *, encoder: Any = None) -> Any:
    """The estimator that `save` wrote, in this release or an earlier one. No code runs from the file.

    Args:
        device: where the model computes.
        encoder: for a model with an encoder of your own, the same `encoder` again. The file has its weights.
    """
    version, header, tensors = read_file(path, "model")
    try:
        header = migrated(header, version)
        has_own_encoder = header["settings"]["encoder"] is None
        model = _restored(header, tensors, encoder) if has_own_encoder == (encoder is not None) else None
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        doubt = "damaged, or from a newer release" if encoder is None else "from another encoder than this"
        raise ValueError(f"{path} is {doubt}: its parts do not fit ({cause})") from None
    if model is None and has_own_encoder:
        raise ValueError(
            f"{path} has an encoder of your own, and holds its weights but no code: in Python, call "
            "load(path, encoder=...) with the encoder that it was trained with"
        )
    if model is None:
        raise ValueError(f"{path} has a built-in encoder: leave out encoder=")
    return model.to(device)


def _restored(header: dict[str, Any], tensors: dict[str, torch.Tensor], encoder: Any) -> Any:
    settings = header["settings"] | ({} if encoder is None else {"encoder": encoder})
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    model = tasks()[header["task"]].estimator()(**settings)
    model._check_settings()
    vectorizer = _vectorizer(header["inputs"])
    if vectorizer.vocabulary.words:
        vectorizer.vectors = tensors[
            "members.0." * (header["networks"] > 1) + "encoder.embedding.pretrained"
        ].numpy()
        model.vectors = model.vectors or dict(
            zip(vectorizer.vocabulary.words, vectorizer.vectors[1:], strict=True)
        )
    model._set_inputs(vectorizer, header["hidden"], header["source"], header["networks"])
    model.history_ = header["history"]
    model._restore_targets(header["targets"])
    model._restore_extras(header, tensors)
    # A user's own layer may hold tensors that it does not save, so only ours can skip their starting values.
    with torch.device("meta" if encoder is None else "cpu"), torch.random.fork_rng([]):
        model.network_ = build_network(model).eval()
    model.network_.load_state_dict(tensors, assign=encoder is None)
    return model


def _vectorizer(saved: dict[str, Any]) -> Vectorizer:
    scaling = saved["features"]["scaling"]
    parts: dict[str, Any] = {
        "shown": Shown(**saved["shown"]),
        "features": FeatureReader(**saved["features"] | {"scaling": scaling and Scaling(**scaling)}),
        "numbers": {name: NumberField(**field) for name, field in saved["numbers"].items()},
        "vocabulary": Vocabulary(**saved["vocabulary"]),
    }
    return Vectorizer(**saved | parts)
