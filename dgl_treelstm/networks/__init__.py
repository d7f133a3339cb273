"""The task networks, which are ordinary torch modules, and the batches that they take."""

from .batches import Batch, Examples
from .encoder import ENCODERS, LabelEmbedding, TreeEncoder
from .heads import ClassifierNetwork, LabelerNetwork, PrunerNetwork, RegressorNetwork, TaskNetwork
from .vocabulary import Vocabulary

__all__ = [
    "ENCODERS",
    "Batch",
    "ClassifierNetwork",
    "Examples",
    "LabelEmbedding",
    "LabelerNetwork",
    "PrunerNetwork",
    "RegressorNetwork",
    "TaskNetwork",
    "TreeEncoder",
    "Vocabulary",
]
