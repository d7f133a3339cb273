import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import ENCODERS, phrases, small

from dgl_treelstm import Tree, to_graph
from dgl_treelstm.nn.edge_index import ordered_edges
from dgl_treelstm.nn.plain import rows_of
from dgl_treelstm.tasks.encoding.sharing import merge_repeats
from dgl_treelstm.training.optimizer import LazyAdam
from dgl_treelstm.training.process_group import ProcessGroup
from dgl_treelstm.trees.forest import Forest


@st.composite
def repetitive_trees(draw):
    size = draw(st.integers(2, 9))
    parents = [-1] + [draw(st.integers(0, node - 1)) for node in range(1, size)]
    return Tree(parents, draw(st.text("ab", min_size=size, max_size=size)))


@pytest.mark.parametrize("encoder", ENCODERS)
@given(trees=st.lists(repetitive_trees(), min_size=1, max_size=6), inputs=st.sampled_from(["all", "leaves"]))
def test_sharing_repeats_changes_no_value_or_gradient(encoder, trees, inputs):
    trees = trees * 2
    model = small("regress", encoder=encoder, dropout=0.0, inputs=inputs, max_children=3)
    batch = model.prepare(trees, range(len(trees))).batch(range(len(trees)))
    network = model.network_.encoder
    states, rows = network(batch)
    feat = rows_of(network.embedding(batch.entries), batch.rows)
    expected = network.layer(to_graph(trees, network.layer.direction), feat)
    upstream = torch.randn_like(expected)

    def results(h):
        return h, *(part.to_dense() for part in torch.autograd.grad(h, list(network.parameters()), upstream))

    torch.testing.assert_close(results(states[rows]), results(expected), atol=1e-4, rtol=1e-4)


def test_only_equal_subtrees_are_merged():
    forest = Forest.of([Tree([-1, 0, 0], "rab")] * 3)
    edges, _, rows = merge_repeats(ordered_edges(9, *forest.edges()), np.array([0, 1, 2, 0, 1, 2, 0, 2, 1]))
    assert edges.size == 4 and rows.tolist() == [0, 1, 2, 0, 1, 2, 3, 2, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(7,), (3, 5, 4), (300, 150)])
def test_lazy_adam_is_adam_on_dense_gradients(dtype, shape):
    ours = torch.randn(shape, dtype=dtype, requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    optimizers = LazyAdam([ours], 0.01, 0.1), torch.optim.Adam([theirs], 0.01, weight_decay=0.1)
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape, dtype=dtype)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lazy_adam_sums_repeated_rows_and_leaves_the_others(dtype):
    weight = torch.ones(3, 2, dtype=dtype, requires_grad=True)
    optimizer = LazyAdam([weight], 0.25, 1e-6)
    for rows, factors in ([0, 0], [1.0, -3.0]), ([2], [1.0]):
        picked = torch.nn.functional.embedding(torch.tensor(rows), weight, sparse=True)
        (picked * torch.tensor(factors)[:, None]).sum().backward()
        optimizer.step()
    assert weight[:, 0].tolist() == pytest.approx([1.25, 1, 0.75])


def test_the_average_smooths_the_weights_and_is_put_back():
    weight = torch.zeros(1, requires_grad=True)
    optimizer = LazyAdam([weight], 1.0)
    for _ in range(2):
        weight.grad = torch.ones(1)
        optimizer.step()
    with optimizer.averaged():
        assert weight.item() == pytest.approx(-1 - 5 / 6)
    assert weight.item() == pytest.approx(-2)


def test_batches_are_split_by_nodes():
    trees = [Tree([-1] + [0] * (size - 1), "x" * size) for size in (3, 3, 50, 4, 2, 1)]
    parts = small("regress").prepare(trees, range(6)).split(np.arange(6), 6)
    assert [part.tolist() for part in parts] == [[0, 1], [2], [3, 4], [5]]


def test_shards_are_balanced_by_nodes():
    group, sizes, shares = ProcessGroup(), np.array([len(tree) for tree in phrases(20)] + [60]), []
    for group.rank, group.size in (0, 2), (1, 2):
        shares.append(group.share(np.arange(21), sizes))
    assert sorted(np.concatenate(shares)) == list(range(21))
    assert abs(sizes[shares[0]].sum() - sizes[shares[1]].sum()) <= sizes.min()
