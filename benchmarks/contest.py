"""One layer on one batch: who competes, whether they agree, and the least arithmetic that they need."""

from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor, nn

import dgl_treelstm
from dgl_treelstm import Tree, to_graph

from . import peers

MAX_POSITIONS = 4
TOLERANCE = 1e-4
LAYERS = {
    "Child-Sum": dgl_treelstm.ChildSumTreeLSTM,
    "N-ary": dgl_treelstm.NaryTreeLSTM,
    "top-down": dgl_treelstm.TopDownTreeLSTM,
    "Cross": dgl_treelstm.CrossTreeLSTM,
    "bidirectional": dgl_treelstm.BidirectionalTreeLSTM,
}
PEERS = "DyNet", "pytorch-tree-lstm", "tutorial", "level loop"
RIVALS = *PEERS, "plain", "nn.LSTM"
_CHILD_SUM_MODULES = {
    "pytorch-tree-lstm": peers.PyTorchTreeLSTM,
    "tutorial": peers.TutorialChildSum,
    "level loop": peers.LevelLoop,
    "nn.LSTM": peers.SequenceLSTM,
}


class Case(NamedTuple):
    """A cell of the grid. The defaults are the base case, around which the axes vary."""

    layer: str = "Child-Sum"
    shape: str = "SST"
    batch: int = 25
    input_size: int = 300
    hidden: int = 150
    one_thread: bool = False
    mode: str = "training"

    def __str__(self) -> str:
        sizes = f", X={self.input_size}" * (self.input_size != 300) + f", H={self.hidden}" * (
            self.hidden != 150
        )
        return (
            f"{self.layer}, {self.batch} {self.shape}{sizes}{', one thread' * self.one_thread}, {self.mode}"
        )

    def rivals(self, device: torch.device, named: Collection[str] | None = None) -> list[str]:
        """The peers and references that can run this case here, or those of them that are `named`."""
        child_sum = self.layer in ("Child-Sum", "top-down")
        applies = {
            "DyNet": child_sum and device.type == "cpu" and find_spec("dynet"),
            "pytorch-tree-lstm": child_sum and find_spec("treelstm"),
            "tutorial": (child_sum or self.layer == "N-ary") and dgl_runs_on(device),
            "level loop": child_sum and (device.type == "cuda" or named),
            "nn.LSTM": child_sum and "chain" in self.shape,
        }
        return [name for name in (RIVALS if named is None else named) if applies.get(name, True)]


class Contest:
    """Our fused layer and its rivals, with the same weights, features and upstream gradient."""

    def __init__(self, case: Case, trees: list[Tree], device: torch.device, rivals: Iterable[str] = ()):
        self.case, self.trees, self.device, self.training = case, trees, device, case.mode == "training"
        self.child_counts = to_graph(trees).in_degrees().numpy()
        torch.manual_seed(0)
        self.layer, nodes = self._our_layer("fused"), len(self.child_counts)
        self.feat = torch.randn(nodes, case.input_size, device=device, requires_grad=self.training)
        self.upstream = torch.randn(nodes, self.layer.output_size, device=device)
        self.contenders = {"fused": self.layer} | {name: self._rival(name) for name in rivals}

    def trial(self, name: str) -> Callable[[], Any]:
        """One call on a fresh graph, ready to be timed."""
        module, graph = self.contenders[name], to_graph(self.trees, self.layer.direction)
        if name == "DyNet":
            return module.trial(graph)
        module.zero_grad()
        self.feat.grad = None
        ours = name in ("fused", "plain")
        return partial(self._step, module, graph if ours else module.plan(graph, self.device))

    def check_agreement(self) -> None:
        """Refuse states or gradients that differ from the fused engine's. This warms everyone up."""
        ours = [self.trial("fused")(), self.feat.grad][: 1 + self.training]
        for name, rival in list(self.contenders.items())[1:]:
            graph = to_graph(self.trees, self.layer.direction)
            theirs = rival.outcome(graph) if name == "DyNet" else [self.trial(name)(), self.feat.grad]
            require_close(theirs[: len(ours)], ours, f"{name} in {self.case}")

    def flops(self) -> int:
        """Of the matrix products that the equations need. The backward pass has two for each."""
        return 2 * _multiply_adds(self.layer, self.child_counts) * (3 if self.training else 1)

    def _step(self, module: nn.Module, graph: Any) -> Tensor:
        with torch.set_grad_enabled(self.training):
            h = module(graph, self.feat)
        if self.training:
            h.backward(self.upstream)
        return h

    def _our_layer(self, engine: str) -> Any:
        case, positions = self.case, int(self.child_counts.max().clip(1, MAX_POSITIONS))
        options = {"max_children": positions, "overflow": "share"} if case.layer == "N-ary" else {}
        layer = LAYERS[case.layer](case.input_size, case.hidden, engine=engine, **options)
        return layer.to(self.device).train(self.training)

    def _rival(self, name: str) -> Any:
        if name == "plain":
            (plain := self._our_layer("plain")).load_state_dict(self.layer.state_dict())
            return plain
        if name == "DyNet":
            from .dynet_peer import DyNetChildSum

            return DyNetChildSum(
                self.layer.equation_weights(), self.feat, self.upstream if self.training else None
            )
        kind = peers.TutorialNary if self.case.layer == "N-ary" else _CHILD_SUM_MODULES[name]
        return kind(self.layer.equation_weights()).to(self.device).train(self.training)


@torch.no_grad()
def require_close(theirs: list[Tensor], ours: list[Tensor], who: str) -> None:
    for found, expected in zip(theirs, ours, strict=True):
        if not (error := float((found - expected).abs().max() / expected.abs().max())) <= TOLERANCE:
            raise RuntimeError(f"{who} differs from ours by {error:.1e} of the largest, so nothing was timed")


@cache
def dgl_runs_on(device: torch.device) -> bool:
    try:
        dgl.graph(([0], [1])).to(device)
    except dgl.DGLError:
        return False
    return True


def _multiply_adds(layer: Any, child_counts: np.ndarray) -> int:
    if isinstance(layer, LAYERS["bidirectional"]):
        return _multiply_adds(layer.up, child_counts) + _multiply_adds(layer.down, child_counts)
    nodes, inner, edges = len(child_counts), np.count_nonzero(child_counts), child_counts.sum()
    widths = child_counts.clip(max=MAX_POSITIONS)
    # How many (H, X) and (H, H) matrices meet a vector. A node without incoming memory needs no W_f.
    inputs, states = {
        LAYERS["Child-Sum"]: (3 * nodes + inner, 3 * inner + edges),
        LAYERS["N-ary"]: (3 * nodes + inner, (widths * (3 + widths)).sum()),
        LAYERS["top-down"]: (3 * nodes + edges, 4 * inner),
        LAYERS["Cross"]: (4 * nodes, 8 * edges),
    }[type(layer)]
    return int(layer.hidden_size * (inputs * layer.input_size + states * layer.hidden_size))
