"""The GPU back ends: on CUDA where there is one, and otherwise the Triton kernels in their interpreter."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import dgl
import pytest
import torch
from cases import assert_matches_reference, build, directed, each_layer, gradients, graph_of, random_forest

from dgl_treelstm import NaryTreeLSTM
from dgl_treelstm.fused import choice
from dgl_treelstm.fused.backend import Backend
from dgl_treelstm.nn.edge_index import edge_index_of

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
VARIABLE = "DGL_TREELSTM_BACKEND"
needs_cuda = pytest.mark.skipif(not CUDA, reason="needs CUDA")
pytestmark = [
    # The interpreter computes with numpy, which warns of the infinities that saturate a gate.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:triton"),
    pytest.mark.filterwarnings("ignore:Attempting to run cuBLAS"),
]


@pytest.fixture
def triton(monkeypatch):
    monkeypatch.setenv(VARIABLE, "triton")
    if not CUDA:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    return pytest.importorskip("triton", minversion="3.7")


@pytest.fixture(params=["triton", pytest.param("torch", marks=needs_cuda)])
def backend(request, monkeypatch):
    if request.param == "triton":
        request.getfixturevalue("triton")
    monkeypatch.setenv(VARIABLE, request.param)
    assert chosen(DEVICE) == request.param
    return request.param


def chosen(device, dtype=torch.float32):
    found = choice.backend_for(torch.empty(1, 1, dtype=dtype, device=device))
    return found.__name__.removesuffix("Backend").lower()


def results(layer, edges, feat, inputs=None):
    """`h`, `c` and all the gradients, on the CPU, under an upstream gradient that is always the same."""
    feat = feat.to(next(layer.parameters())).detach().requires_grad_()
    graph = graph_of(directed(layer, edges), len(feat if inputs is None else inputs))
    states = layer.propagate(edge_index_of(graph, layer.direction), feat, inputs, with_memory=True)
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
    if dtype == torch.bfloat16 and not CUDA:
        pytest.skip("the interpreter cannot multiply bfloat16")
    layer, edges, feat = build("nary").to(DEVICE), [(1, 0), (2, 0)], torch.randn(3, 5)
    expected = results(layer, edges, feat)
    with torch.autocast(DEVICE, dtype):
        found = results(layer, edges, feat)
    assert found[0].dtype == found[1].dtype == torch.float32
    torch.testing.assert_close(found, expected, atol=4 * torch.finfo(dtype).eps, rtol=0)
    assert backend == "torch" or not torch.equal(found[0], expected[0])


def test_a_wide_node_costs_two_launches_a_level_and_one_transfer(triton, monkeypatch):
    from dgl_treelstm.fused.triton_backend.backend import TritonBackend

    calls, move = Counter(), Backend.move
    monkeypatch.setattr(Backend, "move", lambda *args: calls.update(["transfer"]) or move(*args))
    monkeypatch.setattr(
        TritonBackend, "_launch", lambda _, kernel, grid, *rest: calls.update({kernel.__name__: grid[0] > 0})
    )
    layer = NaryTreeLSTM(5, 4, 60, sparse=True).to(DEVICE)
    graph = graph_of([(1, 0)] + [(child, 1) for child in range(2, 62)], 62)
    layer(graph, torch.randn(62, 5, device=DEVICE)).sum().backward()
    assert calls == {
        "transfer": 1, "forward": 3, "multiply": 2, "backward": 3, "multiply_backward": 2,
        "add_block_gradients": 1,
    }  # fmt: skip


def test_kernels_compile_for_sm_90_once_in_each_precision_and_are_dispatched_once_a_pass(triton):
    script, environment = Path(__file__).with_name("stand_in_gpu.py"), os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    # Each kernel comes with the formats of its tensor core instructions, of which true float32 has none.
    products = [
        [kernel, *formats]
        for kernel in ("multiply", "multiply_backward", "add_block_gradients")
        for formats in ([], ["tf32"], ["bf16"], ["f16"])
    ]
    assert sorted(record["compiled"]) == sorted([["forward"], ["backward"], *products])
    for launches in record["launched"]:
        arguments = {}
        for launch in launches:
            assert launch["dispatched"] == (launch["kernel"] not in arguments)
            assert launch["rest"] == arguments.setdefault(launch["kernel"], launch["rest"])
        assert len(arguments) == 5


def test_the_variable_chooses_a_back_end_where_it_fits(triton, monkeypatch):
    assert chosen(DEVICE) == "triton" and chosen(DEVICE, torch.float64) == "torch"
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert chosen(DEVICE) != "triton"
    monkeypatch.undo()
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for value, on_cpu in ("triton", "numba"), ("torch", "torch"), ("", "numba"):
        monkeypatch.setenv(VARIABLE, value)
        assert chosen("cpu") == on_cpu


def test_an_unknown_back_end_is_an_error(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cuda")
    with pytest.raises(ValueError, match=f"{VARIABLE} must be one of 'torch', 'triton', not 'cuda'"):
        build("child-sum")(graph_of([], 1), torch.randn(1, 5))


@pytest.mark.parametrize(
    "module, fault", [(None, "not installed"), (SimpleNamespace(__version__="3.0.0"), "not 3.0.0")]
)
def test_triton_is_needed_only_when_chosen(monkeypatch, module, fault):
    choice._import_triton.cache_clear()
    monkeypatch.setitem(sys.modules, "triton", module)
    monkeypatch.delenv(VARIABLE, raising=False)
    assert chosen(DEVICE) == ("torch" if CUDA else "numba")
    monkeypatch.setenv(VARIABLE, "triton")
    with pytest.raises(ValueError, match=f"{fault}.*pip install"):
        chosen(DEVICE)


@needs_cuda
@each_layer
@pytest.mark.parametrize("hidden_size", [1, 64, 150, 300])
@pytest.mark.parametrize("binary", [False, True])
def test_large_batches(backend, name, hidden_size, binary):
    size = 2047
    edges = [(k, (k - 1) // 2) for k in range(1, size)] if binary else random_forest(size, reach=size)
    assert_matches_plain(name, edges, torch.randn(size, 5), hidden_size=hidden_size)


@needs_cuda
@each_layer
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_pass_waits_for_the_gpu(backend, name):
    layer, feat = build(name).cuda(), torch.randn(30, 5, device="cuda", requires_grad=True)
    graph = graph_of(directed(layer, random_forest(30)), 30)
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(graph, feat).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert feat.grad.isfinite().all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_gpu_that_is_not_the_current_one(backend):
    assert_matches_reference("cross", build("cross").to("cuda:1"), random_forest(20), 20)
    assert torch.cuda.current_device() == 0


@needs_cuda
def test_the_plain_engine_asks_for_a_cuda_build_of_dgl():
    graph = graph_of([(1, 0)], 2)
    with suppress(dgl.DGLError):
        graph.to("cuda")
        pytest.skip("this build of DGL has CUDA")
    with pytest.raises(ValueError, match=r'CUDA build of DGL.*engine="fused"'):
        build("child-sum", engine="plain").cuda()(graph, torch.randn(2, 5, device="cuda"))
