"""The section on a user's own cell."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from dgl_treelstm import Tree, accelerate, to_graph

from .contest import require_close
from .measuring import Row, Run, sampler, speed_up
from .workloads import chain


class TutorialCell(nn.Module):
    """The model of DGL's tutorial, with all three functions, and no effort to be fast."""

    def __init__(self, binary: bool, x: int = 300, h: int = 150) -> None:
        super().__init__()
        self.binary, width = binary, (1 + binary) * h
        self.W, self.U, self.U_f = nn.Linear(x, 3 * h), nn.Linear(width, 3 * h), nn.Linear(width, width)

    def forward(self, graph: dgl.DGLGraph, feat: Tensor) -> Tensor:
        graph.ndata["iou"] = self.W(feat)
        graph.ndata["h"] = graph.ndata["c"] = feat.new_zeros(len(feat), self.W.out_features // 3)
        dgl.prop_nodes_topo(graph, self.message, self.reduce, apply_node_func=self.update)
        return graph.ndata["h"]

    def message(self, edges: Any) -> dict[str, Tensor]:
        return {"h": edges.src["h"], "c": edges.src["c"]}

    def reduce(self, nodes: Any) -> dict[str, Tensor]:
        h_k, c_k = nodes.mailbox["h"], nodes.mailbox["c"]
        joined = h_k.flatten(1) if self.binary else h_k.sum(1)
        f = self.U_f(joined if self.binary else h_k).sigmoid().view_as(c_k)
        return {"iou": self.U(joined), "c": (f * c_k).sum(1)}

    def update(self, nodes: Any) -> dict[str, Tensor]:
        i, o, u = nodes.data["iou"].chunk(3, 1)
        c = i.sigmoid() * u.tanh() + nodes.data["c"]
        return {"h": o.sigmoid() * c.tanh(), "c": c}


def cells(run: Run) -> Iterator[Row]:
    """Your own cell

    The cells of DGL's tutorial with X=300 and H=150, on the CPU, through `dgl.prop_nodes_topo` on a stock
    graph and on `accelerate(graph)`. That call is timed too, and the two must agree.
    """
    warnings.filterwarnings("ignore", "The input graph for the user-defined edge function")  # of the leaves
    batches = {f"{count} SST": run.workloads.sample("SST", count) for count in (1, 25, 256)[: run.size(3, 1)]}
    races = [(kind, name, trees) for kind in ("Child-Sum", "binary") for name, trees in batches.items()]
    for kind, name, trees in *races, ("Child-Sum", "a chain of 500", [chain(run.size(500, quick=9))]):
        for mode in "training", "inference":
            if run.wants(case := f"{kind}, {name}, {mode}"):
                feat = torch.randn(sum(map(len, trees)), 300, requires_grad=mode == "training")
                trial = partial(_trial, TutorialCell(kind == "binary"), trees, feat)
                trials = {
                    "accelerate": partial(trial, accelerate),
                    "stock": partial(trial, lambda graph: graph),
                }
                require_close(trials["accelerate"]()(), trials["stock"]()(), f"stock DGL in {case}")
                timings = run.race({name: sampler(trial) for name, trial in trials.items()}, 0.4)
                yield {"Case": case, **timings, "vs stock": speed_up(timings, "accelerate", "stock")}


def _trial(cell: nn.Module, trees: list[Tree], feat: Tensor, wrap: Any) -> Callable[[], list[Tensor]]:
    graph = to_graph(trees)

    def step() -> list[Tensor]:
        with torch.set_grad_enabled(feat.requires_grad):
            h = cell(wrap(graph), feat)
        return [h, *(torch.autograd.grad(h.sum(), [feat, *cell.parameters()]) if feat.requires_grad else ())]

    return step
