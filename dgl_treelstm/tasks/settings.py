"""The keywords that every task takes. `help()`, the command line and the manual quote their docstrings."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import cleandoc
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import torch
from numpy.random import RandomState

from ..checks import check_choice, check_positive
from ..streams import PathLike
from .catalog import tasks

Encoder = Literal["auto", "child-sum", "nary", "top-down", "cross", "bidirectional"] | Callable[..., Any]
# The keywords that shape a network and its inputs, so that a warm start cannot change them.
ARCHITECTURE = frozenset(
    (
        "encoder",
        "hidden_size",
        "embedding_size",
        "max_children",
        "forget",
        "tune_vectors",
        "spelling",
        "subwords",
        "inputs",
        "fields",
        "clean",
        "readout",
        "networks",
    )
)
_UPPER_LIMITS = {"dropout": 1, "validation_fraction": 1}


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """A task adds keywords of its own, and overrides the defaults that suit it badly."""

    verb: ClassVar[str]  # the task's name on the command line and in saved files

    encoder: Encoder = "auto"
    """The Tree-LSTM that reads the trees. "auto" is N-ary where no node has more than two children, and
    else Cross. In Python also your own: a function of (input_size, hidden_size)
    that makes a layer or a TreeCell. A layer is called as layer(graph, feat)."""
    hidden_size: int = 100
    """The size of a node's state."""
    embedding_size: int = 64
    """The size of a node's input, unless word vectors decide it."""
    max_children: int | None = None
    """For the N-ary encoder, the positions with weights of their own. Further children share the last.
    By default as many as the widest training node has, up to 10,000 / hidden_size."""
    forget: Literal["full", "diagonal"] = "full"
    """For the N-ary encoder, whether a child's forget gate reads all its siblings, or the child alone."""
    vectors: PathLike | Mapping[str, Any] | None = None
    """Pretrained word vectors: a GloVe or word2vec file, or in Python a mapping from word to vector."""
    vectors_encoding: str = "utf-8"
    """The text encoding of that file."""
    tune_vectors: bool = False
    """Train the pretrained words' vectors too."""
    spelling: bool = False
    """Add learned vectors for a label's shape and its last three letters."""
    subwords: bool = True
    """Split labels such as getUserName into their words. Fields are always split."""
    fields: Literal["auto"] | Sequence[str] = "auto"
    """The names of the fields to read. "auto" reads all that do not give the target away."""
    clean: bool = False
    """Drop a treebank's empty elements, function tags and indices, in training and ever after."""
    inputs: Literal["auto", "all", "leaves", "features"] = "auto"
    """The labels to read: all, the leaves', or none ("features"). "auto" hides those that give the
    target away."""
    dropout: float = 0.1
    """The share of inputs and outputs that training sets to zero."""
    epochs: int = 40
    """The most passes over the training trees."""
    patience: int = 5
    """Stop after this many epochs, and 150 steps at least, without a better validation metric or loss."""
    batch_size: int | None = None
    """The trees in one update. By default a 64th of the training trees, from 16 to 64."""
    max_nodes: int = 20_000
    """The nodes computed at once. Lower it to save memory: a larger batch is split, with the same result."""
    learning_rate: float = 5e-3
    """Adam's step size."""
    weight_decay: float = 0.0
    """The weight of the L2 penalty."""
    validation_fraction: float = 0.1
    """The share of the trees that decides when to stop, unless a validation set is given. Classes keep
    their proportions. A share of under five trees is not set aside."""
    random_state: int | RandomState | None = 0
    """The seed. The same seed and number of threads give the same model."""
    device: str | torch.device = "cpu"
    """Where to compute: cpu, cuda, cuda:1 and so on."""
    checkpoint: PathLike | None = None
    """A file that training saves its progress to, and resumes from."""
    warm_start: bool = False
    """Go on from the fitted network, with its vocabulary, classes and scaling. The command line takes it
    from the output file."""
    callback: Callable[[Any, dict[str, float]], Any] | None = None
    """Called after each epoch as callback(model, figures). Training stops if it returns something true."""
    verbose: bool = False
    """Say what the model reads, and show a progress bar."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if task := tasks().get(vars(cls).get("verb", "")):
            entries = (f"{name}: {keyword.help}" for name, keyword in task.keywords.items())
            wrapped = (
                textwrap.fill(entry, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
                for entry in entries
            )
            cls.__doc__ = cleandoc(cls.__doc__ or "") + "\n\nArgs:\n" + "\n".join(wrapped)

    def _check_settings(self) -> None:
        for name, types, choices, *_ in tasks()[self.verb].keywords.values():
            value = getattr(self, name)
            if name == "random_state" or (value is None and "None" in types):
                continue
            if "Callable" in types and callable(value):
                continue
            if name == "callback":
                raise ValueError(
                    f"callback must be a function of the model and an epoch's figures, not {value!r}"
                )
            if name == "fields":
                continue  # The guard checks them against the trees.
            if types <= {"bool", "None"}:
                check_choice(name, value, (True, False))
            elif choices and not isinstance(value, _other_type(types)):
                check_choice(name, value, choices)
            elif types <= {"int", "None"}:
                check_positive(**{name: value})
            elif types == {"float"}:
                limit = _UPPER_LIMITS.get(name, float("inf"))
                if not isinstance(value, Real) or not 0 <= float(value) < limit:
                    raise ValueError(f"{name} must be at least 0 and below {limit}, not {value!r}")
        if isinstance(self.random_state, Integral):
            if not 0 <= int(self.random_state) < 2**63:
                raise ValueError(f"random_state must be from 0 to 2**63 - 1, not {self.random_state}")
        elif self.checkpoint is not None:
            raise ValueError("a run can resume only with the same seed: give random_state a number")


def _other_type(types: frozenset[str]) -> Any:
    """What a keyword takes beside its choices."""
    return Mapping if "Mapping" in types else Real if "float" in types else ()


def available_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}. Try cpu") from None
