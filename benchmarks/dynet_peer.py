"""Child-Sum in DyNet, whose autobatching finds the batches in a graph that is built node by node."""

from collections.abc import Callable
from functools import partial

import dgl
import dynet_config
import torch
from torch import Tensor

from .peers import Weights, stacked

dynet_config.set(mem=2048, autobatch=1)

import dynet as dy  # noqa: E402  It reads the settings above.


class DyNetChildSum:
    """The features are a lookup table, as word vectors would be, and no array is converted in the timer."""

    def __init__(self, weights: Weights, feat: Tensor, upstream: Tensor | None) -> None:
        self.model = model = dy.ParameterCollection()
        self.weights = [
            model.parameters_from_numpy(stacked(weights, name, gates).detach().numpy())
            for gates in ("ior", "f")
            for name in "bWU"
        ]
        self.feat = model.lookup_parameters_from_numpy(feat.detach().numpy())
        self.upstream = upstream if upstream is None else model.parameters_from_numpy(upstream.numpy().T)

    def trial(self, graph: dgl.DGLGraph) -> Callable[[], dy.Expression]:
        children: list[list[int]] = [[] for _ in range(graph.num_nodes())]
        for source, target in torch.stack(graph.edges(), 1).tolist():
            children[target].append(source)
        return partial(self._step, torch.cat(dgl.topological_nodes_generator(graph)).tolist(), children)

    def outcome(self, graph: dgl.DGLGraph) -> list[Tensor]:
        """The states, and the gradient that a step adds to the features'."""
        before = self.feat.grad_as_array()
        h = self.trial(graph)().npvalue().T.reshape(len(before), -1)
        return [torch.tensor(h), torch.tensor(self.feat.grad_as_array() - before)]

    def _step(self, order: list[int], children: list[list[int]]) -> dy.Expression:
        dy.renew_cg()
        b, W, U, b_f, W_f, U_f = (weight.expr() for weight in self.weights)
        size, h, c = b_f.dim()[0][0], [None] * len(order), [None] * len(order)
        for node in order:
            x, below = self.feat[node], children[node]
            if below:
                iou = dy.affine_transform([b, W, x, U, dy.esum([h[k] for k in below])])
                f = dy.affine_transform([b_f, W_f, x])
                kept = [dy.cmult(dy.logistic(f + U_f * h[k]), c[k]) for k in below]
            else:
                iou, kept = dy.affine_transform([b, W, x]), []
            i, o = dy.logistic(dy.pick_range(iou, 0, size)), dy.logistic(dy.pick_range(iou, size, 2 * size))
            new = dy.cmult(i, dy.tanh(dy.pick_range(iou, 2 * size, 3 * size)))
            c[node] = dy.esum([new, *kept]) if kept else new
            h[node] = dy.cmult(o, dy.tanh(c[node]))
        states = dy.concatenate_cols(h)
        if self.upstream is None:
            states.forward()
        else:
            loss = dy.sum_elems(dy.cmult(states, self.upstream.expr(update=False)))
            loss.forward()
            loss.backward()
        return states
