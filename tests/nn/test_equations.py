import dgl
import pytest
import torch
import treelstm
from cases import (
    assert_matches_reference,
    build,
    directed,
    each_engine,
    each_layer,
    gradients,
    graph_of,
    random_forest,
)
from hypothesis import given
from hypothesis import strategies as st

from dgl_treelstm import BidirectionalTreeLSTM, NaryTreeLSTM, Tree, to_graph


@each_layer
@each_engine
@given(size=st.integers(1, 25), seed=st.integers(0, 999), reach=st.integers(1, 25), hidden=st.integers(1, 40))
def test_values_and_gradients_match_the_reference(name, engine, size, seed, reach, hidden):
    layer = build(name, hidden_size=hidden, engine=engine)
    assert_matches_reference(name, layer, random_forest(size, seed, reach), size)


@each_layer
def test_float64_matches_the_reference(name):
    assert_matches_reference(name, build(name).double(), random_forest(40), 40, tolerance=1e-12)


@pytest.mark.parametrize("name", ["nary", "diagonal", "cross"])
@each_engine
@given(seed=st.integers(0, 999), random=st.randoms(use_true_random=False))
def test_explicit_positions_with_gaps(name, engine, seed, random):
    edges = random_forest(12, seed, reach=3)
    free = {parent: random.sample(range(5), 5) for _, parent in edges}
    positions = [free[parent].pop() for _, parent in edges]
    assert_matches_reference(name, build(name, engine=engine), edges, 12, positions)


@each_layer
@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("binary", [False, True])
def test_batches_large_enough_for_threads(name, threads, binary):
    size = 2047
    edges = [(k, (k - 1) // 2) for k in range(1, size)] if binary else random_forest(size, reach=size)
    fused, plain = build(name, hidden_size=70), build(name, hidden_size=70, engine="plain")
    plain.load_state_dict(fused.state_dict())
    graph, feat = graph_of(directed(fused, edges), size), torch.randn(size, 5, requires_grad=True)
    upstream = torch.randn(size, 70)

    def results(layer):
        h = layer(graph, feat)
        return h, *gradients(h, upstream, [feat, *layer.parameters()])

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        torch.testing.assert_close(results(fused), results(plain), atol=3e-4, rtol=1e-4)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


@each_layer
def test_gradcheck(name):
    layer = build(name, 2, 2).double()
    graph = graph_of(directed(layer, [(1, 0), (2, 0), (3, 0), (4, 0), (5, 2)]), 7)
    names, weights = zip(*layer.named_parameters(), strict=True)

    def call(feat, *weights):
        arguments = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(layer, arguments, (graph, feat), {"return_memory": True})

    feat = torch.randn(7, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(call, (feat, *weights), fast_mode=True)


@pytest.mark.parametrize("name", ["child-sum", "top-down"])
@each_engine
def test_a_chain_is_an_lstm(name, engine):
    layer, lstm = build(name, engine=engine), torch.nn.LSTM(5, 9)
    weights = layer.equation_weights()
    stacked = {kind: torch.cat([weights[f"{kind}_{gate}"] for gate in "ifro"]) for kind in "WUb"}
    lstm.load_state_dict(
        {"weight_ih_l0": stacked["W"], "weight_hh_l0": stacked["U"], "bias_ih_l0": stacked["b"]}
        | {"bias_hh_l0": torch.zeros(36)}
    )
    feat = torch.randn(30, 5)
    torch.testing.assert_close(layer(graph_of([(k, k + 1) for k in range(29)], 30), feat), lstm(feat)[0])


def test_child_sum_matches_pytorch_tree_lstm():
    layer, peer = build("child-sum"), treelstm.TreeLSTM(5, 9)
    w = layer.equation_weights()
    stacked = {kind: torch.cat([w[f"{kind}_{gate}"] for gate in "ior"]) for kind in "WUb"}
    peer.load_state_dict(
        {"W_iou.weight": stacked["W"], "W_iou.bias": stacked["b"], "U_iou.weight": stacked["U"]}
        | {"W_f.weight": w["W_f"], "W_f.bias": w["b_f"], "U_f.weight": w["U_f"]}
    )
    edges = sorted(random_forest(30), key=lambda edge: edge[1])
    adjacency = torch.tensor(edges).flip(1)
    node_order, edge_order = map(torch.tensor, treelstm.calculate_evaluation_orders(adjacency.tolist(), 30))
    feat = torch.randn(30, 5)
    expected = peer(feat, node_order, adjacency, edge_order)
    torch.testing.assert_close(layer(graph_of(edges, 30), feat, return_memory=True), expected)


@each_layer
@pytest.mark.filterwarnings("ignore:The input graph for the user-defined edge function")
def test_a_cell_works_in_the_users_own_propagation(name):
    layer = build(name)
    graph, feat = graph_of(directed(layer, random_forest(20)), 20), torch.randn(20, 5)
    expected = layer(graph, feat)
    graph.ndata.update(layer.cell.initial_state(feat))
    dgl.prop_nodes_topo(graph, layer.cell.message_func, layer.cell.reduce_func)
    torch.testing.assert_close(graph.ndata["h"], expected)


@each_layer
@each_engine
def test_prop_nodes_topo_drives_both_engines(name, engine, monkeypatch):
    calls, original = [], dgl.prop_nodes_topo
    monkeypatch.setattr(dgl, "prop_nodes_topo", lambda *args: calls.append(original(*args)))
    build(name, engine=engine)(graph_of([(0, 1)], 2), torch.randn(2, 5))
    assert len(calls) == 1


def test_diagonal_forget_weights_are_zero_off_the_diagonal():
    u_f = build("diagonal").equation_weights()["U_f"]
    assert u_f.shape == (3, 3, 9, 9)
    assert torch.equal(u_f.abs().sum((2, 3)) > 0, torch.eye(3, dtype=torch.bool))


def test_a_sparse_gradient_holds_just_the_touched_blocks():
    dense, sparse = NaryTreeLSTM(5, 9, 6), NaryTreeLSTM(5, 9, 6, sparse=True)
    sparse.load_state_dict(dense.state_dict())
    graph, feat = graph_of([(1, 0), (2, 0), (3, 1)], 4), torch.randn(4, 5)
    for layer in dense, sparse:
        layer(graph, feat).sum().backward()
    assert sparse.cell.blocks.grad._nnz() == 2 * (3 + 2)
    torch.testing.assert_close(sparse.cell.blocks.grad.to_dense(), dense.cell.blocks.grad)


@pytest.mark.parametrize("bottom_up", ["cross", "child-sum", "nary"])
def test_bidirectional_engines_agree_and_every_node_sees_the_whole_tree(bottom_up):
    fused, plain = (BidirectionalTreeLSTM(5, 9, bottom_up, engine=engine) for engine in ("fused", "plain"))
    plain.load_state_dict(fused.state_dict())
    graph, feat = to_graph([Tree([-1, 0, 0, 1, 1], "abcde")]), torch.randn(5, 5, requires_grad=True)
    h, c = fused(graph, feat, return_memory=True)
    assert h.shape == c.shape == (5, 18)
    torch.testing.assert_close((h, c), plain(graph, feat, return_memory=True))
    for node in range(5):
        (gradient,) = torch.autograd.grad(h[node].sum(), feat, retain_graph=True)
        assert gradient.abs().sum(1).min() > 0


def test_bidirectional_tells_equal_siblings_apart():
    h = BidirectionalTreeLSTM(5, 9)(to_graph([Tree([-1] + [0] * 60, "x" * 61)]), torch.ones(61, 5))
    assert torch.pdist(h[1:]).min() > 1e-3
