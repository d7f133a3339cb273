"""The layers and forests that the tests share."""

import random
from functools import partial

import dgl
import pytest
import reference
import torch

from dgl_treelstm import ChildSumTreeLSTM, CrossTreeLSTM, NaryTreeLSTM, TopDownTreeLSTM

LAYERS = {
    "child-sum": (ChildSumTreeLSTM, reference.child_sum),
    "top-down": (TopDownTreeLSTM, reference.child_sum),
    "nary": (partial(NaryTreeLSTM, max_children=3, overflow="share"), reference.nary),
    "diagonal": (partial(NaryTreeLSTM, max_children=3, forget="diagonal", overflow="share"), reference.nary),
    "cross": (CrossTreeLSTM, reference.cross),
}
each_layer = pytest.mark.parametrize("name", LAYERS)
each_engine = pytest.mark.parametrize("engine", ["fused", "plain"])


def build(name, input_size=5, hidden_size=9, **options):
    return LAYERS[name][0](input_size, hidden_size, **options)


def random_forest(size, seed=0, reach=6):
    """(child, parent) pairs, with nodes and edges in shuffled order."""
    rng = random.Random(seed)
    names = rng.sample(range(size), size)
    edges = [
        (names[k], names[rng.randrange(max(0, k - reach), k)]) for k in range(1, size) if rng.random() < 0.9
    ]
    rng.shuffle(edges)
    return edges


def directed(layer, edges):
    return edges if layer.direction == "up" else [(parent, child) for child, parent in edges]


def graph_of(edges, size, **options):
    ends = torch.tensor(edges, dtype=torch.int64).reshape(-1, 2)
    return dgl.graph((ends[:, 0].contiguous(), ends[:, 1].contiguous()), num_nodes=size, **options)


def gradients(outputs, upstream, inputs, **options):
    return torch.autograd.grad(outputs, inputs, upstream, materialize_grads=True, **options)


def assert_matches_reference(name, layer, edges, size, positions=None, tolerance=2e-5):
    """Compare values, and gradients under a random upstream gradient."""
    weight = next(layer.parameters())
    edges = directed(layer, edges)
    feat = torch.randn(size, layer.input_size).to(weight).requires_grad_()
    given = None if positions is None else torch.tensor(positions, dtype=torch.int64)
    found = layer(graph_of(edges, size), feat, positions=given, return_memory=True)
    expected = reference.run(LAYERS[name][1], layer.equation_weights(), edges, feat, positions)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)
    upstream, inputs = [torch.randn_like(part) for part in found], [feat, *layer.parameters()]
    torch.testing.assert_close(
        gradients(found, upstream, inputs),
        gradients(expected, upstream, inputs),
        atol=10 * tolerance,
        rtol=10 * tolerance,
    )
