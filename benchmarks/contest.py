"""One layer on one batch: who competes, whether they agree, and the least arithmetic that they need."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from dgl_treelstm import (
    BidirectionalTreeLSTM,
    ChildSumTreeLSTM,
    CrossTreeLSTM,
    NaryTreeLSTM,
    TopDownTreeLSTM,
    Tree,
    to_graph,
)

from . import peers
from .measuring import timed
from .names import FUSED, LEVEL_LOOP, LSTM, PLAIN, PYTORCH_TREE_LSTM, TRAINING, TUTORIAL

INPUT_SIZE = 300
MAX_POSITIONS = 4
TOLERANCE = 1e-4
LAYERS: dict[str, Any] = {
    "Child-Sum": ChildSumTreeLSTM,
    "N-ary": NaryTreeLSTM,
    "top-down": TopDownTreeLSTM,
    "Cross": CrossTreeLSTM,
    "bidirectional": BidirectionalTreeLSTM,
}
_CHILD_SUM_PEERS = {
    PYTORCH_TREE_LSTM: peers.PyTorchTreeLSTM,
    TUTORIAL: peers.TutorialChildSum,
    LEVEL_LOOP: peers.LevelLoop,
    LSTM: peers.SequenceLSTM,
}
PEERS_OF: dict[str, dict[str, Any]] = {
    "Child-Sum": _CHILD_SUM_PEERS,
    "top-down": _CHILD_SUM_PEERS,
    "N-ary": {TUTORIAL: peers.TutorialNary},
}


@dataclass(frozen=True)
class Case:
    """A cell of the grid. The defaults are the base case, around which the axes vary."""

    layer: str = "Child-Sum"
    shape: str = "SST"
    batch: int = 25
    hidden: int = 150
    one_thread: bool = False
    mode: str = TRAINING


class Contest:
    """Our fused layer and its rivals, with the same weights, features and upstream gradient."""

    def __init__(
        self, case: Case, trees: list[Tree], device: torch.device, rivals: Iterable[str] = ()
    ) -> None:
        self.case, self.trees, self.device = case, trees, device
        self.child_counts = to_graph(trees).in_degrees().numpy()
        self.training = case.mode == TRAINING
        torch.manual_seed(0)
        self.layer = self._our_layer("fused")
        modules = {FUSED: self.layer} | {name: self._rival(name) for name in rivals}
        self.modules = {name: module.to(device).train(self.training) for name, module in modules.items()}
        nodes = len(self.child_counts)
        self.feat = torch.randn(nodes, INPUT_SIZE, device=device, requires_grad=self.training)
        self.upstream = torch.randn(nodes, self.layer.output_size, device=device)

    def trial(self, name: str) -> Callable[[], Tensor]:
        """One call on a fresh graph, ready to be timed."""
        module, graph = self.modules[name], to_graph(self.trees, self.layer.direction)
        module.zero_grad()
        self.feat.grad = None
        return partial(
            self._step, module, module.plan(graph, self.device) if hasattr(module, "plan") else graph
        )

    def check_agreement(self) -> dict[str, float]:
        """Refuse states or gradients that differ from the fused engine's. Returns the rivals' seconds."""
        our_states, our_gradient = self.trial(FUSED)(), self.feat.grad
        seconds = {}
        for name in list(self.modules)[1:]:
            states, seconds[name] = timed(self.trial(name))
            require_close(states, our_states, f"{name}'s states in {self.case}")
            if self.training:
                require_close(self.feat.grad, our_gradient, f"{name}'s gradients in {self.case}")
        return seconds

    def flops(self) -> int:
        """Of the matrix products that the equations need. The backward pass has two for each."""
        forward = _multiply_adds(self.layer, self.child_counts)
        return 2 * forward * (3 if self.training else 1)

    def _step(self, module: nn.Module, graph: Any) -> Tensor:
        with torch.set_grad_enabled(self.training):
            h = module(graph, self.feat)
        if self.training:
            h.backward(self.upstream)
        return h

    def _our_layer(self, engine: str) -> Any:
        positions = int(self.child_counts.max().clip(1, MAX_POSITIONS))
        options = {"max_children": positions, "overflow": "share"} if self.case.layer == "N-ary" else {}
        return LAYERS[self.case.layer](INPUT_SIZE, self.case.hidden, engine=engine, **options)

    def _rival(self, name: str) -> nn.Module:
        if name != PLAIN:
            return PEERS_OF[self.case.layer][name](self.layer.equation_weights())
        plain = self._our_layer("plain")
        plain.load_state_dict(self.layer.state_dict())
        return plain


@torch.no_grad()
def require_close(theirs: Tensor, ours: Tensor, what: str) -> None:
    error = float((theirs - ours).abs().max() / ours.abs().max())
    if not error <= TOLERANCE:
        raise RuntimeError(f"{what} differ from ours by {error:.1e} of the largest, so nothing was timed")


def rivals_for(case: Case, device: torch.device) -> list[str]:
    """The peers and references that can run this case."""
    applies = {
        PLAIN: dgl_runs_on(device),
        TUTORIAL: dgl_runs_on(device),
        LEVEL_LOOP: device.type == "cuda",
        LSTM: "chain" in case.shape,
    }
    return [name for name in (*PEERS_OF.get(case.layer, ()), PLAIN) if applies.get(name, True)]


@cache
def dgl_runs_on(device: torch.device) -> bool:
    try:
        dgl.graph(([0], [1])).to(device)
    except dgl.DGLError:
        return False
    return True


def _multiply_adds(layer: Any, child_counts: np.ndarray) -> int:
    if isinstance(layer, BidirectionalTreeLSTM):
        return _multiply_adds(layer.up, child_counts) + _multiply_adds(layer.down, child_counts)
    nodes, inner, edges = len(child_counts), np.count_nonzero(child_counts), child_counts.sum()
    # How many (H, X) and (H, H) matrices meet a vector. A node without incoming memory needs no W_f.
    if isinstance(layer, TopDownTreeLSTM):
        inputs, states = 3 * nodes + edges, 4 * inner
    elif isinstance(layer, CrossTreeLSTM):
        inputs, states = 4 * nodes, 8 * edges
    elif isinstance(layer, NaryTreeLSTM):
        widths = child_counts.clip(max=MAX_POSITIONS)
        inputs, states = 3 * nodes + inner, (widths * (3 + widths)).sum()
    else:
        inputs, states = 3 * nodes + inner, 3 * inner + edges
    return int(layer.hidden_size * (inputs * layer.input_size + states * layer.hidden_size))
