"""What users would run otherwise, with the weights of one of our layers.

A peer's `plan` works out its evaluation order, which is never timed, and `forward` returns every `h`.
"""

from typing import Any

import dgl
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Weights = dict[str, Tensor]


class PyTorchTreeLSTM(nn.Module):
    """The Child-Sum model of `pytorch-tree-lstm`, which is top-down on parent-to-child edges."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        import treelstm

        self.model = model = treelstm.TreeLSTM(*reversed(weights["W_f"].shape))
        for name, gates in ("iou", "ior"), ("f", "f"):
            getattr(model, f"W_{name}").weight = stacked(weights, "W", gates)
            getattr(model, f"W_{name}").bias = stacked(weights, "b", gates)
            getattr(model, f"U_{name}").weight = stacked(weights, "U", gates)

    def plan(self, graph: dgl.DGLGraph, device: torch.device) -> list[Tensor]:
        sources, targets = graph.edges()
        edges = torch.stack((targets, sources), 1)[targets.argsort(stable=True)]
        levels = levels_of(graph)
        return [order.to(device) for order in (levels, edges, levels[edges[:, 0]])]

    def forward(self, plan: list[Tensor], feat: Tensor) -> Tensor:
        return self.model(feat, *plan)[0]


class _Cell(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.W_iou, self.b_iou = stacked(weights, "W", "ior"), stacked(weights, "b", "ior")
        self.W_f, self.b_f = stacked(weights, "W", "f"), stacked(weights, "b", "f")
        self.U_iou, self.U_f = stacked(weights, "U", "ior", dim=-2), stacked(weights, "U", "f")


class TutorialChildSum(_Cell):
    """A cell in the manner of DGL's tutorial: messages, mailboxes and autograd.

    It saves what that manner can: leaves skip `W_f` and the traversal, and a level writes only `h` and `c`.
    """

    def plan(self, graph: dgl.DGLGraph, device: torch.device) -> tuple[dgl.DGLGraph, list[Tensor]]:
        return graph.to(device), [nodes.to(device) for nodes in dgl.topological_nodes_generator(graph)]

    def forward(self, plan: tuple[dgl.DGLGraph, list[Tensor]], feat: Tensor) -> Tensor:
        graph, (leaves, *frontiers) = plan
        inner = torch.cat([leaves[:0], *frontiers])
        zeros = feat.new_zeros(len(feat), len(self.b_f))
        with graph.local_scope():
            graph.ndata["iou"] = iou = linear(feat, self.W_iou, self.b_iou)
            f = linear(feat.index_select(0, inner), self.W_f, self.b_f)
            graph.ndata["f"] = zeros.index_copy(0, inner, f)
            for name, state in zip("hc", _step(iou.index_select(0, leaves)), strict=True):
                graph.ndata[name] = zeros.index_copy(0, leaves, state)
            dgl.prop_nodes(graph, frontiers, self.message_func, self.reduce_func, apply_node_func=None)
            return graph.ndata["h"]

    def message_func(self, edges: Any) -> dict[str, Tensor]:
        return {"h": edges.src["h"], "c": edges.src["c"]}

    def reduce_func(self, nodes: Any) -> dict[str, Tensor]:
        iou, f, c_k = self.from_children(nodes.mailbox["h"], nodes.mailbox["c"])
        f = torch.sigmoid(nodes.data["f"][:, None] + f)
        h, c = _step(nodes.data["iou"] + iou, (f * c_k).sum(1))
        return {"h": h, "c": c}

    def from_children(self, h_k: Tensor, c_k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return linear(h_k.sum(1), self.U_iou), linear(h_k, self.U_f), c_k


class TutorialNary(TutorialChildSum):
    """Full forget gates on the children's joined states. Children past the last position share it."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.positions = len(self.U_f)
        self.U_iou = nn.Parameter(self.U_iou.detach().transpose(0, 1).flatten(1))
        self.U_f = nn.Parameter(self.U_f.detach().transpose(1, 2).flatten(2).flatten(0, 1))

    def from_children(self, h_k: Tensor, c_k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if h_k.shape[1] > self.positions:
            last = self.positions - 1
            h_k, c_k = (torch.cat((s[:, :last], s[:, last:].sum(1, keepdim=True)), 1) for s in (h_k, c_k))
        joined = h_k.flatten(1)
        size = joined.shape[1]
        return linear(joined, self.U_iou[:, :size]), linear(joined, self.U_f[:size, :size]).view_as(c_k), c_k


class LevelLoop(_Cell):
    """Child-Sum in torch alone, with one batch of operations per level."""

    def plan(self, graph: dgl.DGLGraph, device: torch.device) -> list[tuple[Tensor, ...]]:
        (sources, targets), levels = graph.edges(), levels_of(graph)
        plan = []
        for level in range(int(levels.max()) + 1):
            nodes, edges = (levels == level).nonzero()[:, 0], levels[targets] == level
            indices = nodes, sources[edges], torch.searchsorted(nodes, targets[edges])
            plan.append(tuple(index.to(device) for index in indices))
        return plan

    def forward(self, plan: list[tuple[Tensor, ...]], feat: Tensor) -> Tensor:
        sizes = [len(nodes) for nodes, _, _ in plan]
        x = feat.index_select(0, torch.cat([nodes for nodes, _, _ in plan]))
        leaf_iou, *inner_iou = linear(x, self.W_iou, self.b_iou).split(sizes)
        inner_f = linear(x[sizes[0] :], self.W_f, self.b_f).split(sizes[1:])
        h, c = (s.new_zeros(len(x), s.shape[1]).index_copy_(0, plan[0][0], s) for s in _step(leaf_iou))
        for (nodes, children, parents), iou, f in zip(plan[1:], inner_iou, inner_f, strict=True):
            h_k, c_k = h.index_select(0, children), c.index_select(0, children)
            f_k = torch.sigmoid(f.index_select(0, parents) + linear(h_k, self.U_f))
            h_sum, kept = (torch.zeros_like(f).index_add_(0, parents, s) for s in (h_k, f_k * c_k))
            new_h, new_c = _step(torch.addmm(iou, h_sum, self.U_iou.T), kept)
            h.index_copy_(0, nodes, new_h)
            c.index_copy_(0, nodes, new_c)
        return h


class SequenceLSTM(nn.Module):
    """`torch.nn.LSTM`, on chains of one length whose nodes are numbered along them."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.lstm = nn.LSTM(*reversed(weights["W_f"].shape), batch_first=True)
        with torch.no_grad():
            for name, ours in ("weight_ih_l0", "W"), ("weight_hh_l0", "U"), ("bias_ih_l0", "b"):
                getattr(self.lstm, name).copy_(stacked(weights, ours, "ifro"))
            self.lstm.bias_hh_l0.zero_()

    def plan(self, graph: dgl.DGLGraph, device: torch.device) -> tuple[int, bool]:
        sources, targets = graph.edges()
        return graph.batch_size, bool(sources[0] > targets[0])

    def forward(self, plan: tuple[int, bool], feat: Tensor) -> Tensor:
        chains, backwards = plan
        x = feat.unflatten(0, (chains, -1))
        return (self.lstm(x.flip(1))[0].flip(1) if backwards else self.lstm(x)[0]).flatten(0, 1)


def levels_of(graph: dgl.DGLGraph) -> Tensor:
    """The frontier in which each node is evaluated."""
    levels = torch.empty(graph.num_nodes(), dtype=torch.int64)
    for level, nodes in enumerate(dgl.topological_nodes_generator(graph)):
        levels[nodes] = level
    return levels


def stacked(weights: Weights, name: str, gates: str, dim: int = 0) -> nn.Parameter:
    return nn.Parameter(torch.cat([weights[f"{name}_{gate}"].detach() for gate in gates], dim))


def _step(iou: Tensor, kept: Tensor | None = None) -> tuple[Tensor, Tensor]:
    i, o, u = iou.chunk(3, 1)
    c = torch.sigmoid(i) * torch.tanh(u)
    if kept is not None:
        c = c + kept
    return torch.sigmoid(o) * torch.tanh(c), c
