"""A training loop in the manner of DGL's tutorial, for the model of one of our estimators."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dgl_treelstm import Tree, to_graph

from .contest import require_close
from .peers import TutorialChildSum, TutorialNary

CELLS = {"child-sum": TutorialChildSum, "nary": TutorialNary}


class _Batch(NamedTuple):
    plan: Any
    labels: Tensor
    scored_nodes: Tensor
    targets: Tensor


class TutorialLoop:
    """Starts from the weights of an untrained classifier or labeller, and must give the same loss."""

    def __init__(self, estimator: Any, trees: list[Tree]) -> None:
        self.trees, self.examples = trees, estimator.prepare(trees)
        self.batch_size, self.rng = estimator.batch_size, np.random.default_rng(0)
        network = estimator.network_
        vectors = network.encoder.embedding(self.examples.entries).detach()
        self.device = vectors.device
        self.embedding = nn.Embedding.from_pretrained(
            nn.functional.pad(vectors, (0, 0, 1, 0)), freeze=False, padding_idx=0, sparse=True
        )
        self.cell = CELLS[estimator.encoder](network.encoder.layer.equation_weights())
        self.head = copy.deepcopy(network.head)
        rate = estimator.learning_rate
        self.optimizers = [
            torch.optim.Adam([*self.cell.parameters(), *self.head.parameters()], rate, fused=True),
            torch.optim.SparseAdam(self.embedding.parameters(), rate),
        ]
        first = np.arange(min(self.batch_size, len(trees)))
        ours, theirs = self.examples.batch(first), self._batch(first)
        require_close(self._loss(theirs), network.loss(network(ours), ours), "the tutorial loop's losses")
        self._train([self._batch(first)])

    def trial(self) -> Callable[[], None]:
        """An epoch, with its batches and their evaluation orders made beforehand."""
        order = self.rng.permutation(len(self.trees))
        parts = np.split(order, range(self.batch_size, len(order), self.batch_size))
        return partial(self._train, [self._batch(part) for part in parts])

    def _batch(self, numbers: np.ndarray) -> _Batch:
        examples = self.examples
        forest, nodes = examples.forest.select(numbers)
        if examples.per_node:
            scored = np.flatnonzero(examples.targets[nodes] >= 0)
            targets = examples.targets[nodes[scored]]
        else:
            scored, targets = forest.roots, examples.targets[numbers]
        plan = self.cell.plan(to_graph([self.trees[number] for number in numbers]), self.device)
        arrays = examples.inputs[nodes] + 1, scored, targets
        return _Batch(plan, *(torch.from_numpy(array).to(self.device) for array in arrays))

    def _loss(self, batch: _Batch) -> Tensor:
        h = self.cell(batch.plan, self.embedding(batch.labels))
        scores = self.head(h.index_select(0, batch.scored_nodes))
        return nn.functional.cross_entropy(scores, batch.targets, reduction="sum")

    def _train(self, batches: list[_Batch]) -> None:
        for batch in batches:
            (self._loss(batch) / len(batch.targets)).backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
