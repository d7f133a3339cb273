"""The tasks without scikit-learn, which the command line need not wait for. See `estimators` for the rest."""

from .base import Task, load_task
from .classification import Classification
from .pruning import Pruning
from .regression import Regression
from .relabelling import Relabelling

TASKS = (Classification, Regression, Relabelling, Pruning)

__all__ = ["TASKS", "Classification", "Pruning", "Regression", "Relabelling", "Task", "load_task"]
