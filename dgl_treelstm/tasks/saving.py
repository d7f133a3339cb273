"""What a fitted task keeps in its file."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral
from typing import Any, ClassVar

import torch
from sklearn.exceptions import NotFittedError

from ..streams import PathLike
from ..training.model_file import read_file, write_file
from .catalog import tasks
from .encoding.vectorizer import Vectorizer
from .encoding.vocabulary import Vocabulary
from .network import TaskNetwork
from .settings import Settings

# These say where and how loudly a run happens, not what it learns.
_INCIDENTAL = "device", "checkpoint", "verbose"


class Saved(Settings):
    """The settings, and all that fitting adds to them."""

    _learned: ClassVar[tuple[str, ...]] = ()  # the attributes that depend on the training targets

    network_: TaskNetwork
    vectorizer_: Vectorizer
    history_: list[dict[str, float]]
    reading_: dict[str, Any]  # how the command line read the training files

    def save(self, path: PathLike) -> None:
        """Write one file that holds the settings, the vocabulary and the weights."""
        self._check_fitted()
        header = {
            "task": self.verb,
            "settings": self._saved_settings(),
            "inputs": vars(self.vectorizer_) | {"vocabulary": _fields_of(self.vectorizer_.vocabulary)},
            "learned": {name: getattr(self, name) for name in self._learned},
            "history": self.history_,
            "reading": self.reading_,
        }
        extras, tensors = self._saved_extras()
        write_file(path, "model", header | extras, self.network_.state_dict() | tensors)

    def _check_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _saved_settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in _fields_of(self).items() if name not in _INCIDENTAL}
        if isinstance(self.vectors, Mapping):
            settings["vectors"] = None
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        return settings

    def _restore(self, name: str, value: Any) -> None:
        """Set a learned attribute from its JSON form."""
        setattr(self, name, value)

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """What else the file holds: entries of its header, and tensors."""
        return {}, {}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        """Take those back, removing them from `tensors`."""


def load(path: PathLike, device: Any = "cpu") -> Any:
    """The estimator that `save` wrote. Loading runs no code from the file."""
    header, tensors = read_file(path, "model")
    try:
        model = tasks()[header["task"]].estimator()(**header["settings"])
        model._check_settings()
        vocabulary = Vocabulary(**header["inputs"]["vocabulary"])
        model.vectorizer_, model.history_ = (
            Vectorizer(**header["inputs"] | {"vocabulary": vocabulary}),
            header["history"],
        )
        model.reading_ = header["reading"]
        for name in model._learned:
            model._restore(name, header["learned"][name])
        model._restore_extras(header, tensors)
        with torch.device("meta"):
            model.network_ = model._network().eval()
        model.network_.load_state_dict(tensors, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(
            f"{path} is damaged, or from a newer release: its parts do not fit ({cause})"
        ) from None
    if model.vectors is None and vocabulary.words:
        model.vectors = dict(
            zip(vocabulary.words, model.network_.encoder.embedding.pretrained[1:].numpy(), strict=True)
        )
    return model.to(device)


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
