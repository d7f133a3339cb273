import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import dgl
import pytest
import torch
from cases import build, directed, each_engine, each_layer, gradients, graph_of, random_forest

from dgl_treelstm import BidirectionalTreeLSTM, ChildSumTreeLSTM, NaryTreeLSTM, TopDownTreeLSTM


def example(name, size=20, **options):
    layer = build(name, **options)
    return (
        layer,
        graph_of(directed(layer, random_forest(size)), size),
        torch.randn(size, 5, requires_grad=True),
    )


@each_layer
@each_engine
def test_no_nodes_give_an_empty_result(name, engine):
    h, c = build(name, engine=engine)(graph_of([], 0), torch.empty(0, 5), return_memory=True)
    assert h.shape == c.shape == (0, 9)
    h.sum().backward()


def test_bidirectional_takes_no_nodes_and_single_nodes():
    for size in 0, 1, 3:
        assert BidirectionalTreeLSTM(5, 9)(graph_of([], size), torch.randn(size, 5)).shape == (size, 18)


@each_layer
@each_engine
def test_storage_of_the_graph_changes_nothing(name, engine):
    layer, graph, feat = example(name, engine=engine)
    expected = layer(graph, feat)
    for kind in "csr", "csc":
        built = dgl.graph((kind, graph.adj_tensors(kind)), num_nodes=20)
        torch.testing.assert_close(layer(built, feat), expected)
    for variant in graph.int(), *(graph.formats(kind) for kind in ("coo", "csr", "csc")):
        torch.testing.assert_close(layer(variant, feat), expected)


@each_layer
@each_engine
def test_a_batch_changes_nothing_and_stays_untouched(name, engine):
    layer, graph, feat = example(name, engine=engine)
    batch = dgl.batch([example(name, 7)[1], graph])
    batch.ndata["h"] = mine = torch.zeros(27)
    formats = batch.formats()
    torch.testing.assert_close(layer(batch, torch.cat((torch.randn(7, 5), feat)))[7:], layer(graph, feat))
    assert list(batch.ndata) == ["h"] and batch.ndata["h"] is mine and not batch.edata
    assert batch.formats() == formats and batch.batch_size == 2


@each_engine
@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (0, 2)], "node 0 has 2 parents.*wrong way.*dgl.reverse"),
        ([(1, 0), (2, 0), (3, 1), (3, 2)], "node 3 has 2 parents.*copy a subtree"),
        ([(1, 2), (2, 3), (3, 1), (0, 1)], "node 1 lies on a cycle"),
        ([(1, 0), (2, 2)], "node 2 has a self-loop.*remove_self_loop"),
        ([(1, 0), (0, 1), (2, 0), (0, 2)], "node 0 and node 1 .* both directions"),
        ([(1, 0), (1, 0)], "node 1 has a repeated edge"),
    ],
)
def test_what_is_no_forest_is_refused(engine, edges, message):
    for layer in ChildSumTreeLSTM(5, 9, engine=engine), TopDownTreeLSTM(5, 9, engine=engine):
        with pytest.raises(ValueError, match=message):
            layer(graph_of(directed(layer, edges), 4), torch.randn(4, 5))


@each_engine
@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ([0, 0], "node 2 has two children at position 0"),
        ([0, 2], "node 2 needs 3 positions.*max_children is 2"),
        ([-1, 0], "node 2 has a child at position -1"),
        ([0], "2 whole numbers"),
        ([0.0, 1.0], "2 whole numbers"),
    ],
)
def test_bad_positions_are_refused(engine, positions, message):
    with pytest.raises(ValueError, match=message):
        NaryTreeLSTM(5, 9, engine=engine)(
            graph_of([(0, 2), (1, 2)], 3), torch.randn(3, 5), torch.tensor(positions)
        )


@each_engine
def test_too_many_children_are_refused(engine):
    with pytest.raises(ValueError, match=r'node 3 needs 3 positions.*overflow="share"'):
        NaryTreeLSTM(5, 9, engine=engine)(graph_of([(0, 3), (1, 3), (2, 3)], 4), torch.randn(4, 5))


@pytest.mark.parametrize(
    ("feat", "message"),
    [
        (torch.zeros(3, 5), r"\(2, 5\).*\(3, 5\)"),
        (torch.zeros(2, 4), r"\(2, 5\).*\(2, 4\)"),
        (torch.zeros(2, 5).double(), "float64.*float32"),
        (torch.zeros(2, 5).long(), "int64.*float32"),
        (torch.zeros(2, 5).numpy(), "tensor.*ndarray"),
    ],
)
def test_wrong_features_are_refused(feat, message):
    for layer in ChildSumTreeLSTM(5, 9), BidirectionalTreeLSTM(5, 9):
        with pytest.raises(ValueError, match=message):
            layer(graph_of([(0, 1)], 2), feat)


@pytest.mark.parametrize(
    "options",
    [{"max_children": 0}, {"forget": "some"}, {"overflow": "drop"}, {"engine": "x"}, {"max_children": 9999}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        NaryTreeLSTM(5, 9, **options)


@each_layer
@pytest.mark.parametrize("shape", ["chain", "star"])
def test_huge_chains_and_stars(name, shape):
    size, layer = 100_000, build(name, 2, 8)
    edges = [(k, k - 1 if shape == "chain" else 0) for k in range(1, size)]
    feat = torch.randn(size, 2, requires_grad=True)
    layer(graph_of(directed(layer, edges), size), feat).sum().backward()
    assert feat.grad.isfinite().all() and feat.grad[1:].abs().sum(1).min() > 0


@each_layer
@each_engine
def test_strided_features_autocast_and_half_layers(name, engine):
    layer, graph, feat = example(name, engine=engine)
    expected = layer(graph, feat)
    torch.testing.assert_close(layer(graph, feat.T.contiguous().T), expected)
    for dtype in torch.bfloat16, torch.float16:
        with torch.autocast("cpu", dtype):
            h, c = layer(graph, feat.to(dtype), return_memory=True)
            h.sum().backward()
        assert c.dtype == torch.float32
        torch.testing.assert_close(h, expected, atol=0.02, rtol=0)
    h = layer.bfloat16()(graph, feat.bfloat16())
    h.sum().backward()
    torch.testing.assert_close(h, expected.bfloat16(), atol=0.05, rtol=0)


@each_layer
@each_engine
def test_nan_reaches_exactly_the_states_that_depend_on_it(name, engine):
    layer, feat = build(name, engine=engine), torch.randn(6, 5)
    feat[1, 2] = torch.nan
    h = layer(graph_of(directed(layer, [(1, 0), (2, 0), (3, 1), (5, 4)]), 6), feat)
    spoiled = [0, 1] if layer.direction == "up" else [1, 3]
    assert h[spoiled].isnan().all() and h.isnan().any(1).nonzero().flatten().tolist() == spoiled


@each_layer
def test_huge_values_saturate_the_gates(name):
    (fused, graph, feat), plain = example(name), build(name, engine="plain")
    plain.load_state_dict(fused.state_dict())
    h, expected = fused(graph, feat * 1e30), plain(graph, feat * 1e30)
    torch.testing.assert_close(h, expected)
    assert not gradients(h.sum(), None, [feat])[0].any()


@each_layer
def test_repeated_and_interleaved_backward_passes(name):
    (fused, graph, feat), plain = example(name), build(name, engine="plain")
    plain.load_state_dict(fused.state_dict())

    def results(layer):
        inputs = [feat, *layer.parameters()]
        h, c = layer(graph, feat, return_memory=True)
        other = layer(graph, 2 * feat)
        losses = h.sum(), c.square().sum(), (h * other).sum(), h.sum()
        return [gradients(loss, None, inputs, retain_graph=True) for loss in losses]

    torch.testing.assert_close(results(fused), results(plain), atol=1e-4, rtol=1e-4)


@each_layer
def test_results_may_be_changed_in_place(name):
    layer, graph, feat = example(name)
    expected = gradients(
        sum(part.relu().sum() for part in layer(graph, feat, return_memory=True)), None, [feat]
    )
    found = gradients(
        sum(part.relu_().sum() for part in layer(graph, feat, return_memory=True)), None, [feat]
    )
    torch.testing.assert_close(found, expected)


@each_layer
def test_nothing_goes_stale_when_weights_or_the_graph_change(name):
    (fused, graph, feat), plain = example(name), build(name, engine="plain")
    fused(graph, feat)
    fused.load_state_dict(plain.state_dict())
    graph.remove_edges([0])
    torch.testing.assert_close(fused(graph, feat), plain(graph, feat))


def test_second_derivatives_need_the_plain_engine():
    layer, graph, feat = example("child-sum", 5)
    with pytest.raises(RuntimeError, match='engine="plain"'):
        torch.autograd.grad(layer(graph, feat).sum(), feat, create_graph=True)
    plain = build("child-sum", engine="plain").double()
    assert torch.autograd.gradgradcheck(lambda x: plain(graph, x), feat.double(), fast_mode=True)


def test_results_are_freed_without_the_cycle_collector():
    layer, graph, feat = example("child-sum")
    gc.disable()
    try:
        result = weakref.ref(layer(graph, feat))
        assert result() is None
    finally:
        gc.enable()


def test_pickling_checkpointing_inference_mode_and_python_threads():
    layer, graph, feat = example("cross", 500)
    expected = layer(graph, feat)
    torch.testing.assert_close(pickle.loads(pickle.dumps(layer))(graph, feat), expected)
    with torch.inference_mode():
        torch.testing.assert_close(layer(graph, feat), expected)
    again = torch.utils.checkpoint.checkpoint(layer, graph, feat, use_reentrant=False)
    torch.testing.assert_close(gradients(again.sum(), None, [feat]), gradients(expected.sum(), None, [feat]))
    with ThreadPoolExecutor(3) as pool:
        torch.testing.assert_close(list(pool.map(lambda _: layer(graph, feat), range(6))), [expected] * 6)


def test_a_layer_runs_in_forked_workers_after_threads_ran_in_the_parent():
    layer, graph, feat = example("child-sum", 2000)
    expected = layer(graph, feat).detach()
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=lambda _: layer(graph, feat).detach(), multiprocessing_context="fork"
    )
    torch.testing.assert_close(next(iter(loader)), expected)


@pytest.mark.filterwarnings("ignore")
def test_a_layer_works_inside_a_compiled_model():
    layer, graph = build("nary"), graph_of([(1, 0), (2, 0)], 3)
    feat = torch.randn(3, layer.input_size, requires_grad=True)

    def model(feat):
        return layer(graph, feat.tanh()).square().sum()

    losses = model(feat), torch.compile(model, backend="aot_eager")(feat)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, feat) for loss in losses))
