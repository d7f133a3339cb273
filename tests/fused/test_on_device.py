"""All that runs on a GPU besides the back ends: other layers, the optimiser and the estimators."""

import copy

import dgl
import pytest
import torch
from cases import assert_matches_reference, build, each_layer, graph_of, random_forest
from devices import CUDA, DEVICE, DISTANT, VARIABLE, never_waiting

from dgl_treelstm import (
    BidirectionalTreeLSTM,
    CrossTreeLSTM,
    LazyAdam,
    NodeLabeler,
    Tree,
    TreeClassifier,
    accelerate,
    to_graph,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore:Synchronization debug mode"),
    pytest.mark.filterwarnings("ignore:Attempting to run cuBLAS"),
]
# On the CPU, float64 takes the optimiser down the GPU's path.
DTYPE = torch.float32 if CUDA else torch.float64
TREES = [Tree.parse(f"(S (A {a}) (B{a} {b} (C{b} {c})))") for a in "abc" for b in "def" for c in "ghij"]
CLASSES = [tree.leaves()[0] for tree in TREES]
SMALL = {"hidden_size": 12, "embedding_size": 8, "batch_size": 8, "dropout": 0.0, "epochs": 4}


@each_layer
def test_the_plain_engine_needs_no_cuda_build_of_dgl(name):
    assert_matches_reference(name, build(name, engine="plain").to(DEVICE), random_forest(30), 30)


def test_an_accelerated_graph_moves_its_data():
    graph = graph_of([(1, 0), (2, 0), (3, 1)], 4)
    graph.ndata["size"] = torch.ones(4)
    graph = accelerate(graph).to(DEVICE)
    message = dgl.function.copy_u("size", "m")
    dgl.prop_nodes_topo(graph, message, lambda nodes: {"size": 1 + nodes.mailbox["m"].sum(1)})
    assert graph.ndata["size"].device.type == DEVICE
    assert graph.cpu().ndata["size"].numpy().tolist() == [4, 2, 1, 1]


@pytest.mark.parametrize("engine", ["fused", "plain"])
@pytest.mark.parametrize("kind", [CrossTreeLSTM, BidirectionalTreeLSTM])
def test_layers_work_on_the_default_device_and_never_wait(kind, engine):
    torch.set_default_device(DISTANT)
    try:
        layer, graph = kind(5, 9, engine=engine, dropout=0.1), to_graph(TREES[:5])
        feat = torch.randn(graph.num_nodes(), 5, requires_grad=True)
        with never_waiting():
            layer(graph, feat).sum().backward()
    finally:
        torch.set_default_device(None)
    assert {part.grad.device.type for part in (feat, *layer.parameters())} == {DISTANT}


def test_a_layer_on_the_cpu_ignores_the_default_device():
    layer, feat = CrossTreeLSTM(5, 9), torch.randn(30, 5)
    graph, twin = graph_of(random_forest(30), 30), copy.deepcopy(layer)
    for each, default in (layer, "cpu"), (twin, DISTANT):
        with torch.device(default):
            each(graph, feat).sum().backward()
            LazyAdam(each.parameters()).step()
    torch.testing.assert_close(twin.state_dict(), layer.state_dict())


def test_the_optimiser_follows_the_cpus_and_never_waits():
    on_cpu = torch.nn.Sequential(torch.nn.Embedding(9, 4, sparse=True), torch.nn.Linear(4, 3))
    models = on_cpu, copy.deepcopy(on_cpu).to(DEVICE, DTYPE)
    for model in models:
        optimizer = LazyAdam(model.parameters(), 0.1, 0.01)
        for rows in [1, 5, 1], [2], [5, 0]:
            model(torch.tensor(rows, device=model[0].weight.device)).square().sum().backward()
            with never_waiting():
                optimizer.step()
    torch.testing.assert_close(models[1].cpu().float().state_dict(), on_cpu.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "y"), [(TreeClassifier, CLASSES), (NodeLabeler, None)])
@pytest.mark.parametrize("backend", ["torch", "triton"][: 1 + CUDA], indirect=True)
def test_an_estimator_learns_as_on_the_cpu(backend, kind, y, monkeypatch):
    losses = []
    for device in DEVICE, "cpu":
        model = kind(device=device, **SMALL).fit(TREES, y)
        assert len(model.predict(TREES)) == len(TREES)
        losses.append([epoch["loss"] for epoch in model.history_])
        monkeypatch.delenv(VARIABLE, raising=False)
    assert losses[0] == pytest.approx(losses[1], rel=0.02) and losses[0][-1] < losses[0][0]


def test_an_estimator_keeps_to_its_own_device_whatever_the_default():
    expected = TreeClassifier(device=DEVICE, **SMALL).fit(TREES, CLASSES).predict_proba(TREES)
    with torch.device(DISTANT):
        found = TreeClassifier(device=DEVICE, **SMALL).fit(TREES, CLASSES).predict_proba(TREES)
    assert found == pytest.approx(expected, abs=1e-3)


def test_deterministic_algorithms_make_a_seed_give_the_same_model(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        models = [TreeClassifier(device=DEVICE, **SMALL | {"dropout": 0.2}) for _ in range(2)]
        first, second = (model.fit(TREES, CLASSES).predict_proba(TREES) for model in models)
    finally:
        torch.use_deterministic_algorithms(False)
    assert first.tolist() == second.tolist()
