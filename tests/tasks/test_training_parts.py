import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import ENCODERS, phrases, small

from dgl_treelstm import Tree, to_graph
from dgl_treelstm.nn.edge_index import ordered_edges
from dgl_treelstm.tasks.encoding.sharing import merge_repeats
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
    model = small("regress", encoder=encoder, dropout=0.0, inputs=inputs, max_children=3, networks=1)
    batch = model.prepare(trees, range(len(trees))).batch(range(len(trees)))
    network = model.network_.encoder
    states, rows = network(batch)
    feat = network.embedding(batch)[batch.rows]
    expected = network.layer(to_graph(trees, network.layer.direction), feat)
    upstream = torch.randn_like(expected)

    def results(h):
        return h, *(part.to_dense() for part in torch.autograd.grad(h, list(network.parameters()), upstream))

    torch.testing.assert_close(results(states[rows]), results(expected), atol=1e-4, rtol=1e-4)


def test_only_equal_subtrees_are_merged():
    forest = Forest.of([Tree([-1, 0, 0], "rab")] * 3)
    edges, _, rows = merge_repeats(ordered_edges(9, *forest.edges()), np.array([0, 1, 2, 0, 1, 2, 0, 2, 1]))
    assert edges.size == 4 and rows.tolist() == [0, 1, 2, 0, 1, 2, 3, 2, 1]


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
