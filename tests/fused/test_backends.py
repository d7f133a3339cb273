"""The torch and Triton back ends give the reference's values and gradients."""

import pytest
import torch
from cases import assert_matches_reference, build, directed, each_layer, gradients, graph_of, random_forest
from devices import CUDA, DEVICE, DISTANT, VARIABLE, never_waiting
from operations import Operations

from dgl_treelstm import NaryTreeLSTM
from dgl_treelstm.nn.edge_index import edge_index_of
from dgl_treelstm.nn.plan import Plan

pytestmark = [
    # The interpreter computes with numpy, which warns of the infinities that saturate a gate.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:triton"),
    pytest.mark.filterwarnings("ignore:Synchronization debug mode"),
    pytest.mark.filterwarnings("ignore:Attempting to run cuBLAS"),
]


def results(layer, edges, feat, inputs=None):
    """`h`, `c` and all the gradients, on the CPU, under an upstream gradient that is always the same."""
    feat = feat.to(next(layer.parameters())).detach().requires_grad_()
    graph = graph_of(directed(layer, edges), len(feat if inputs is None else inputs))
    states = layer(Plan(edge_index_of(graph, layer.direction), inputs), feat, return_memory=True)
    upstream = torch.randn(2, *states[0].shape, generator=torch.Generator().manual_seed(0)).to(feat)
    return [part.cpu() for part in (*states, *gradients(states, list(upstream), [feat, *layer.parameters()]))]


def assert_matches_plain(name, edges, feat, inputs=None, hidden_size=9):
    fused, plain = (build(name, hidden_size=hidden_size, engine=engine) for engine in ("fused", "plain"))
    plain.load_state_dict(fused.state_dict())
    found = results(fused.to(DEVICE), edges, feat, inputs)
    torch.testing.assert_close(found, results(plain, edges, feat, inputs), atol=3e-4, rtol=1e-4)
    return found


@each_layer
def test_values_and_gradients_match_the_reference(backend, name):
    # Node 7 has more children than the N-ary layers have positions.
    edges = [(1, 7), (5, 7), (0, 7), (3, 7), (2, 5), (6, 5), (8, 2)]
    assert_matches_reference(name, build(name).to(DEVICE), edges, 9)


@pytest.mark.parametrize("name", ["child-sum", "cross"])
def test_nodes_without_edges(backend, name):
    assert_matches_reference(name, build(name).to(DEVICE), [], 2)


def test_positions_with_gaps(backend):
    assert_matches_reference("nary", build("nary").to(DEVICE), [(1, 0), (2, 0), (3, 1)], 4, [2, 0, 1])


def test_states_wider_than_a_program(backend):
    assert_matches_plain("top-down", [(1, 0)], torch.randn(2, 5), hidden_size=257)


def test_runs_taller_than_a_tile(triton, monkeypatch):
    from dgl_treelstm.fused.triton_backend import products as triton_products

    if not CUDA:  # Enough nodes for tiles of the real height would take the interpreter a minute.
        monkeypatch.setattr(triton_products, "SEGMENT_ROWS", triton.language.constexpr(2))
        monkeypatch.setattr(triton_products, "SPAN_ROWS", triton.language.constexpr(3))
    size = 1200 if CUDA else 8
    assert_matches_plain("child-sum", [(k, (k - 1) // 2) for k in range(1, size)], torch.randn(size, 5))


def test_nodes_that_share_a_row_of_features_or_have_none(backend):
    inputs = torch.tensor([-1, 0, 1, 0, -1]).numpy()
    assert_matches_plain("child-sum", [(1, 0), (2, 0), (3, 1), (4, 1)], torch.randn(2, 5), inputs)


def test_a_sparse_gradient_holds_just_the_touched_blocks(backend):
    layer, feat = NaryTreeLSTM(5, 9, 6, sparse=True).to(DEVICE), torch.randn(4, 5, device=DEVICE)
    graph, found = graph_of([(1, 0), (2, 0), (3, 1)], 4), {}
    for layer.cell.sparse in True, False:
        (found[layer.cell.sparse],) = torch.autograd.grad(layer(graph, feat).sum(), layer.cell.blocks)
    assert found[True]._nnz() == 2 * (3 + 2)
    torch.testing.assert_close(found[True].to_dense(), found[False])


def test_a_second_backward_pass_after_the_terms_were_overwritten(backend):
    layer, feat = build("child-sum").to(DEVICE), torch.randn(3, 5, device=DEVICE, requires_grad=True)
    loss = layer(graph_of([(1, 0), (2, 0)], 3), feat).sum()
    first, second = (gradients(loss, None, [feat, *layer.parameters()], retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second)


def test_nan_reaches_exactly_the_states_that_depend_on_it(backend):
    layer, feat = build("child-sum").to(DEVICE), torch.randn(6, 5, device=DEVICE)
    feat[3, 2] = torch.nan
    h = layer(graph_of([(1, 0), (2, 0), (3, 1), (5, 4)], 6), feat)
    assert h[[0, 1, 3]].isnan().all() and h[[2, 4, 5]].isfinite().all()


def test_huge_values_saturate_the_gates(backend):
    d_feat = assert_matches_plain("child-sum", [(1, 0), (2, 0)], torch.randn(3, 5) * 1e30)[2]
    assert not d_feat.any()


def test_tiny_states_keep_their_digits(backend):
    layer, feat = build("child-sum").to(DEVICE), torch.randn(1, 5) * 1e-9
    torch.nn.init.zeros_(layer.cell.bias)
    found = results(layer, [], feat)[0]
    torch.testing.assert_close(found, results(layer.double(), [], feat)[0].float(), atol=1e-15, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_narrows_the_products_but_not_the_states(backend, dtype):
    if dtype == torch.bfloat16 and backend == "triton" and not CUDA:
        pytest.skip("the interpreter cannot multiply bfloat16")
    layer, edges, feat = build("nary").to(DEVICE), [(1, 0), (2, 0)], torch.randn(3, 5)
    expected = results(layer, edges, feat)
    with torch.autocast(DEVICE, dtype):
        found = results(layer, edges, feat)
    assert found[0].dtype == found[1].dtype == torch.float32
    torch.testing.assert_close(found, expected, atol=4 * torch.finfo(dtype).eps, rtol=0)
    assert backend == "torch" or not torch.equal(found[0], expected[0])


@each_layer
def test_dropout_and_initial_states(backend, name):
    fused, plain = (build(name, dropout=0.4, engine=engine).to(DEVICE) for engine in ("fused", "plain"))
    plain.load_state_dict(fused.state_dict())
    graph, found = graph_of(directed(fused, [(1, 0), (2, 0), (3, 1)]), 5), []
    feat, *start = (torch.randn(5, size, device=DEVICE, requires_grad=True) for size in (5, 9, 9))
    for layer in fused, plain:
        torch.manual_seed(1)
        c = layer(graph, feat, return_memory=True, initial_state=start)[1]
        found.append([c, *gradients(c, torch.randn_like(c), [feat, *start, *layer.parameters()])])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@each_layer
@pytest.mark.parametrize("hidden_size", [1, 64, 150, 300] if CUDA else [7])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("backend", ["torch", "triton"][: 1 + CUDA], indirect=True)
def test_large_batches(backend, name, hidden_size, binary):
    size = 2047
    edges = [(k, (k - 1) // 2) for k in range(1, size)] if binary else random_forest(size, reach=size)
    assert_matches_plain(name, edges, torch.randn(size, 5), hidden_size=hidden_size)


@each_layer
def test_the_torch_back_end_gives_the_same_bits_every_time(name, monkeypatch):
    monkeypatch.setenv(VARIABLE, "torch")
    layer, edges, feat = build(name).to(DEVICE), random_forest(500, reach=500), torch.randn(500, 5)
    torch.testing.assert_close(results(layer, edges, feat), results(layer, edges, feat), atol=0, rtol=0)


@each_layer
@pytest.mark.parametrize("backend", ["torch", "triton"][: 1 + CUDA], indirect=True)
def test_no_pass_waits_for_the_gpu(backend, name):
    layer, feat = build(name).to(DISTANT), torch.randn(30, 5, device=DISTANT, requires_grad=True)
    graph = graph_of(directed(layer, random_forest(30)), 30)
    with never_waiting():
        layer(graph, feat).sum().backward()
    assert feat.grad.shape == feat.shape and feat.grad.device == feat.device


def test_the_last_gpu_works_while_the_first_is_current(backend):
    device = f"cuda:{torch.cuda.device_count() - 1}" if CUDA else "cpu"
    assert_matches_reference("cross", build("cross").to(device), [(1, 0)], 2)
    assert not CUDA or torch.cuda.current_device() == 0


@pytest.mark.parametrize("name", ["child-sum", "nary", "top-down"])
def test_the_torch_back_end_dispatches_at_most_40_operations_a_level(name, monkeypatch):
    monkeypatch.setenv(VARIABLE, "torch")
    layer, size = build(name).to(DEVICE), 41
    comb = graph_of(directed(layer, [(node, (node - 1) // 2 * 2) for node in range(1, size)]), size)
    feat = torch.randn(size, 5, device=DEVICE, requires_grad=True)
    with Operations() as operations:
        layer(comb, feat).sum().backward()
    assert 21 * 10 < len(operations.names) <= 21 * 40
