"""Dropout, initial states, stacks, readouts and plans."""

import pickle

import dgl
import pytest
import torch
from cases import build, directed, each_engine, each_layer, gradients, graph_of, random_forest

from dgl_treelstm import BidirectionalTreeLSTM, ChildSumTreeLSTM, NaryTreeLSTM, TopDownTreeLSTM
from dgl_treelstm.nn.readout import readout
from dgl_treelstm.nn.stack import StackedTreeLSTM


def batch_of(layer, sizes):
    return dgl.batch([graph_of(directed(layer, random_forest(n, seed)), n) for seed, n in enumerate(sizes)])


def twins(name, **options):
    fused, plain = build(name, **options), build(name, engine="plain", **options)
    plain.load_state_dict(fused.state_dict())
    return fused, plain


def results(layer, graph, feat, start=()):
    """The states and all gradients, with the same dropout every time."""
    torch.manual_seed(1)
    states = layer(graph, feat, return_memory=True, initial_state=start or None)
    upstream = [torch.randn_like(state) for state in states]
    return states, gradients(states, upstream, [feat, *start, *layer.parameters()])


@each_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("started", [False, True])
def test_engines_agree_with_dropout_and_initial_states(name, dtype, started):
    fused, plain = (layer.to(dtype) for layer in twins(name, dropout=0.4))
    graph = batch_of(fused, [30] * 10)
    feat, *start = (torch.randn(300, n, dtype=dtype, requires_grad=True) for n in (5, 9, 9))
    arguments = graph, feat, start * started
    torch.testing.assert_close(results(fused, *arguments), results(plain, *arguments), atol=1e-4, rtol=1e-4)


@each_layer
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("sizes", [[40] * 45, [1500, 3, 3], [3, 3, 1500, 3], [1] * 900], ids=len)
def test_batches_that_are_cut_into_groups(name, sizes, threads):
    fused, plain = twins(name, hidden_size=21)
    graph, feat = batch_of(fused, sizes), torch.randn(sum(sizes), 5, requires_grad=True)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        found = results(fused, graph, feat)
        with torch.no_grad():
            assert torch.equal(fused(graph, feat), found[0][0])
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(found, results(plain, graph, feat), atol=1e-3, rtol=1e-4)


def test_a_sparse_gradient_adds_up_over_groups():
    dense, sparse = NaryTreeLSTM(5, 9, 9), NaryTreeLSTM(5, 9, 9, sparse=True)
    sparse.load_state_dict(dense.state_dict())
    graph, feat = batch_of(dense, [2] * 400 + [40] * 20), torch.randn(1600, 5)
    for layer in dense, sparse:
        layer(graph, feat).sum().backward()
    assert sparse.cell.blocks.grad.is_sparse
    torch.testing.assert_close(sparse.cell.blocks.grad.to_dense(), dense.cell.blocks.grad)


def test_dropout_drops_the_update_but_not_the_memory_and_only_in_training():
    layer, graph, feat = build("child-sum", 5, 400, dropout=0.25), graph_of([(0, 1)], 2), torch.randn(2, 5)
    dropped = layer(graph, feat, return_memory=True)[1]
    whole = layer.eval()(graph, feat, return_memory=True)[1]
    kept = dropped[0] != 0
    assert 270 < kept.sum() < 330 and whole.all()
    torch.testing.assert_close(dropped[0, kept], whole[0, kept] / 0.75)
    assert dropped[1, kept].all()
    with pytest.raises(ValueError, match="dropout must be"):
        build("cross", dropout=1.0)


@pytest.mark.parametrize("name", ["child-sum", "top-down", "nary"])
@each_engine
def test_a_chain_goes_on_from_an_initial_state(name, engine):
    layer, feat = build(name, engine=engine), torch.randn(8, 5)
    h, c = layer(graph_of([(k, k + 1) for k in range(7)], 8), feat, return_memory=True)
    tail = graph_of([(0, 1), (1, 2)], 3)
    for rows in 4, slice(4, 5), slice(4, 7):
        torch.testing.assert_close(layer(tail, feat[5:], initial_state=(h[rows], c[rows])), h[5:])


@each_engine
def test_an_initial_state_replaces_the_start_of_a_cross_leaf(engine):
    layer, graph, feat = build("cross", engine=engine), graph_of(random_forest(20), 20), torch.randn(20, 5)
    torch.testing.assert_close(layer(graph, feat, initial_state=tuple(layer.cell.start)), layer(graph, feat))


def test_each_half_of_a_bidirectional_initial_state_has_its_own_pass():
    layer, graph, feat = BidirectionalTreeLSTM(5, 9, "child-sum"), graph_of([(1, 0)], 2), torch.randn(2, 5)
    start = torch.cat((torch.zeros(9), torch.ones(9)))
    differs = (layer(graph, feat, initial_state=(start, start)) - layer(graph, feat)).abs() > 1e-6
    assert not differs[:, :9].any() and differs[:, 9:].all()


@pytest.mark.parametrize(
    "start",
    [torch.zeros(2, 9), (torch.zeros(8), torch.zeros(8)), (torch.zeros(3, 9),) * 2, (None, torch.zeros(9))],
)
def test_unfit_initial_states_are_refused(start):
    with pytest.raises(ValueError, match=r"initial.state"):
        build("nary")(graph_of([(1, 0)], 2), torch.randn(2, 5), initial_state=start)


def test_a_stack_of_chains_is_a_deep_lstm():
    stack, lstm = StackedTreeLSTM([ChildSumTreeLSTM(5, 9), ChildSumTreeLSTM(9, 9)]), torch.nn.LSTM(5, 9, 2)
    weights, state = stack.equation_weights(), {}
    for k in 0, 1:
        for theirs, ours in ("weight_ih", "W"), ("weight_hh", "U"), ("bias_ih", "b"):
            state[f"{theirs}_l{k}"] = torch.cat([weights[f"{k}.{ours}_{gate}"] for gate in "ifro"])
        state[f"bias_hh_l{k}"] = torch.zeros(36)
    lstm.load_state_dict(state)
    graph, feat, start = (
        graph_of([(k, k + 1) for k in range(9)], 10),
        torch.randn(10, 5),
        tuple(torch.randn(2, 2, 9)),
    )
    torch.testing.assert_close(stack(graph, feat, initial_state=start), lstm(feat, start)[0])


def test_a_stack_reverses_the_edges_for_a_top_down_layer():
    up, down = ChildSumTreeLSTM(5, 9), TopDownTreeLSTM(9, 4)
    stack = StackedTreeLSTM([up, down], dropout=0.5)
    graph, feat = graph_of(random_forest(20), 20), torch.randn(20, 5)
    expected = down(dgl.reverse(graph), up(graph, feat))
    assert not torch.allclose(stack(graph, feat), expected)
    torch.testing.assert_close(stack.eval()(graph, feat), expected)
    with pytest.raises(ValueError, match="layer 1 has input_size=5"):
        StackedTreeLSTM([up, up])


@pytest.mark.parametrize("direction", ["up", "down"])
def test_readouts_give_a_row_for_each_tree(direction):
    layer = build("child-sum" if direction == "up" else "top-down")
    trees = [([(0, 2), (1, 2), (3, 1)], 4), ([], 1), ([(1, 0)], 2)]
    graph = dgl.batch([graph_of(directed(layer, edges), size) for edges, size in trees])
    h = torch.randn(7, 3, requires_grad=True)
    parts = h.split([4, 1, 2])
    expected = {"root": h[[2, 4, 5]]}
    expected |= {
        "mean": torch.stack([p.mean(0) for p in parts]),
        "max": torch.stack([p.amax(0) for p in parts]),
    }
    for how, rows in expected.items():
        for found in readout(graph, h, how, direction), readout(layer.plan(graph), h, how):
            torch.testing.assert_close(found, rows)
            torch.testing.assert_close(
                *(gradients(r.square().sum(), None, [h], retain_graph=True) for r in (found, rows))
            )
    with pytest.raises(ValueError, match="7 nodes"):
        readout(graph, h[1:], "root", direction)
    wrong = "up" if direction == "down" else "down"
    torch.testing.assert_close(readout(graph, h, "max", wrong), expected["max"])
    with pytest.raises(ValueError, match=f'pass direction="{direction}"'):
        readout(graph, h, "root", wrong)


def test_a_ready_plan_serves_a_stack_without_another_traversal(monkeypatch):
    stack = StackedTreeLSTM(
        [build("cross"), NaryTreeLSTM(9, 9, overflow="share"), BidirectionalTreeLSTM(9, 4)]
    )
    graph, feat = batch_of(stack, [30] * 20), torch.randn(600, 5, requires_grad=True)
    expected = results(stack, graph, feat)
    plan = stack.plan(graph)
    monkeypatch.delattr(dgl, "prop_nodes_topo")
    with torch.inference_mode():
        stack(plan, feat)
    for ready in plan, pickle.loads(pickle.dumps(plan)):
        torch.testing.assert_close(results(stack, ready, feat), expected, atol=0, rtol=0)


def test_a_plan_can_come_from_a_data_loaders_worker():
    layer, feat = build("nary"), torch.randn(900, 5)
    graph = batch_of(layer, [30] * 30)
    loader = torch.utils.data.DataLoader(
        dgl.unbatch(graph), 30, num_workers=1, multiprocessing_context="fork",
        collate_fn=lambda graphs: layer.plan(dgl.batch(graphs)),
    )  # fmt: skip
    torch.testing.assert_close(layer(next(iter(loader)), feat), layer(graph, feat))


def test_a_plan_never_goes_stale():
    graph, feat = graph_of([(1, 0), (2, 0), (3, 1)], 4), torch.randn(4, 5)
    same, plan = graph_of([(1, 0), (2, 0), (3, 1)], 4), NaryTreeLSTM(5, 9).plan(graph)
    graph.edges()[1].fill_(0)
    others = NaryTreeLSTM(5, 9), NaryTreeLSTM(5, 9, 3), NaryTreeLSTM(5, 4, forget="diagonal"), build("cross")
    for layer in *others, build("child-sum", engine="plain"):
        torch.testing.assert_close(layer(plan, feat), layer(same, feat))
        torch.testing.assert_close(layer.double()(plan, feat.double()), layer(same, feat.double()))
    with pytest.raises(ValueError, match="max_children is 1"):
        NaryTreeLSTM(5, 9, 1)(plan, feat)
    with pytest.raises(ValueError, match="edges run 'up'"):
        TopDownTreeLSTM(5, 9)(plan, feat)


def test_reset_parameters_draws_every_weight_again():
    stack = StackedTreeLSTM([build("nary"), BidirectionalTreeLSTM(9, 4)])
    before = [weight.clone() for weight in stack.parameters()]
    stack.reset_parameters()
    assert all(
        (old != new).all() and new.abs().max() <= 0.5
        for old, new in zip(before, stack.parameters(), strict=True)
    )
