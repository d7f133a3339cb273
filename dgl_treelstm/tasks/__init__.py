"""The tasks without scikit-learn, which the command line need not wait for. See `estimators` for the rest."""

from .base import Task
from .classification import Classification
from .embedding import Embedding
from .pruning import Pruning
from .regression import Regression
from .relabelling import Relabelling
from .saving import load_task

TASKS = (Classification, Regression, Relabelling, Pruning, Embedding)

__all__ = [
    "TASKS",
    "Classification",
    "Embedding",
    "Pruning",
    "Regression",
    "Relabelling",
    "Task",
    "load_task",
]
