"""Fast top-down, Child-Sum, N-ary and Cross Tree-LSTMs on DGL."""

from importlib import import_module
from typing import Any

from .dgl_setup import prepare_dgl

prepare_dgl()

# Names load on first use, so that `--help` and the readers do not wait for torch.
_MODULES = {
    "Tree": "tree",
    "read_trees": "formats",
    "write_trees": "formats",
    "read_vectors": "formats.vectors",
    "parse_ids": "formats.ids",
    "clean_treebank": "treebank",
    "draw": "drawing",
    "to_graph": "graphs",
    "to_networkx": "graphs",
    "from_networkx": "graphs",
    "TreeCell": "cells",
    "TreeLayer": "layers",
    "ChildSumTreeLSTM": "layers",
    "NaryTreeLSTM": "layers",
    "TopDownTreeLSTM": "layers",
    "CrossTreeLSTM": "layers",
    "BidirectionalTreeLSTM": "layers",
    "TreeClassifier": "estimators",
    "TreeRegressor": "estimators",
    "NodeLabeler": "estimators",
    "TreePruner": "estimators",
    "TreeEmbedder": "estimators",
    "load": "estimators",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
