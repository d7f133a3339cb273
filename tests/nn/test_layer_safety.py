"""What users do to a layer after building it, and the parts of torch that look inside one."""

import dgl
import pytest
import torch
from cases import build, directed, each_engine, each_layer, gradients, graph_of, random_forest
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, prune

from dgl_treelstm import BidirectionalTreeLSTM, NaryTreeLSTM, TreeLayer
from dgl_treelstm.nn.cells import ChildSumCell

REPARAMETRISATIONS = {
    "prune": lambda cell: prune.l1_unstructured(cell, "blocks", 0.5),
    "weight_norm": lambda cell: nn.utils.weight_norm(cell, "blocks"),
    "spectral_norm": lambda cell: nn.utils.spectral_norm(cell, "blocks"),
    "parametrization": lambda cell: parametrizations.weight_norm(cell, "blocks"),
}


def inputs_for(layer, size=12):
    return graph_of(directed(layer, random_forest(size)), size), torch.randn(size, 5, requires_grad=True)


@each_engine
@pytest.mark.parametrize("how", REPARAMETRISATIONS)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_weights_that_hooks_compute_stay_fresh(engine, how):
    layer, bare = build("cross", engine=engine), build("cross")
    graph, feat = inputs_for(layer)
    REPARAMETRISATIONS[how](layer.cell)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    before = layer.cell.blocks.detach().clone()
    for _ in range(3):
        optimizer.zero_grad()
        layer(graph, feat).sum().backward()
        optimizer.step()
    h = layer.double()(graph, feat.double())
    assert not torch.allclose(layer.cell.blocks.float(), before)
    bare.cell.load_state_dict({name: getattr(layer.cell, name) for name in bare.cell.state_dict()})
    torch.testing.assert_close(h.float(), bare(graph, feat))


@pytest.mark.parametrize("function", ["initial_state", "message_func", "reduce_func"])
@pytest.mark.parametrize("where", ["subclass", "instance"])
def test_an_overridden_function_is_used(function, where):
    def halved(cell, argument):
        state = getattr(ChildSumCell, function)(cell, argument)
        return state | {"h": state["h"] / 2}

    cell = type("Halved", (ChildSumCell,), {function: halved} if where == "subclass" else {})(5, 9)
    if where == "instance":
        setattr(cell, function, halved.__get__(cell))
    stock = build("child-sum")
    stock.cell.load_state_dict(cell.state_dict())
    graph, feat = inputs_for(stock)
    h = TreeLayer(cell, "fused")(graph, feat)
    torch.testing.assert_close(h, TreeLayer(cell, "plain")(graph, feat))
    assert not torch.allclose(h, stock(graph, feat))


@each_layer
@each_engine
def test_a_parameter_of_another_shape_or_dtype_is_refused(name, engine):
    layer = build(name, engine=engine)
    graph, feat = inputs_for(layer)
    plan = layer.plan(graph)
    for key, weight in list(layer.cell.named_parameters()):
        for wrong in weight[1:], weight[..., 1:], weight[None], weight.double():
            setattr(layer.cell, key, nn.Parameter(wrong.detach()))
            with pytest.raises(ValueError, match=r"cell\.\w+ is"):
                layer(plan, feat)
        setattr(layer.cell, key, weight)


@pytest.mark.parametrize(
    "change", [{"max_children": 50}, {"max_children": 2}, {"forget": "diagonal"}, {"hidden_size": 90}]
)
def test_a_setting_that_no_longer_fits_the_weights_is_refused(change):
    layer = build("nary")
    vars(layer.cell).update(change)
    with pytest.raises(ValueError, match="build a new layer"):
        layer(*inputs_for(layer))


def test_a_replaced_cell_or_pass_of_another_width_is_refused():
    layer, both = build("child-sum"), BidirectionalTreeLSTM(5, 9)
    layer.cell, both.down = ChildSumCell(50, 9), build("top-down", 500)
    for changed in layer, both:
        with pytest.raises(ValueError, match=r"shape \(12, 500?\)"):
            changed(*inputs_for(changed))


@pytest.mark.parametrize("node", [-1, 3, 10**9])
def test_an_edge_that_was_moved_outside_the_graph_is_refused(node):
    graph = graph_of([(1, 0), (2, 0)], 3)
    graph.edges()[0][1] = node
    with pytest.raises(ValueError, match="outside 0 to 2"):
        build("child-sum")(graph, torch.randn(3, 5))


def test_a_weight_that_shrinks_before_the_backward_pass_is_refused():
    layer = build("child-sum")
    h = layer(*inputs_for(layer))
    layer.cell.blocks.data = torch.zeros(1, 2, 2)
    with pytest.raises(ValueError, match="after the forward pass"):
        h.sum().backward()


@each_layer
@each_engine
@pytest.mark.parametrize("records", [False, True])
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_forward_mode_gives_the_right_tangent(name, engine, records):
    layer = build(name, engine=engine)
    graph, feat = inputs_for(layer)
    direction, upstream = torch.randn(12, 5), torch.randn(12, 9)
    expected = (gradients(layer(graph, feat), upstream, [feat])[0] * direction).sum()
    with torch.set_grad_enabled(records), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(graph, forward_ad.make_dual(feat, direction))).tangent
    torch.testing.assert_close((tangent * upstream).sum(), expected, atol=1e-4, rtol=1e-4)


class Model(nn.Module):
    def __init__(self, layer, graph):
        super().__init__()
        self.layer, self.graph = layer, graph

    def forward(self, feat):
        return self.layer(self.graph, feat).sum()


@each_engine
@pytest.mark.parametrize(
    "transform",
    [
        lambda model, feat: torch.func.grad(model)(feat),
        lambda model, feat: torch.func.jvp(model, (feat,), (feat,)),
        lambda model, feat: torch.vmap(model)(feat[None]),
        lambda model, feat: torch.jit.trace(model, feat),
        lambda model, feat: torch.jit.script(model),
        lambda model, feat: make_fx(model)(feat),
        lambda model, feat: torch.export.export(model, (feat,), strict=False),
    ],
    ids=["grad", "jvp", "vmap", "trace", "script", "make_fx", "export"],
)
@pytest.mark.filterwarnings("ignore")
def test_transforms_that_cannot_follow_a_graph_are_told_what_can(engine, transform):
    layer = build("child-sum", engine=engine)
    graph, feat = inputs_for(layer)
    with pytest.raises(ValueError, match=r"use torch\.autograd"):
        transform(Model(layer, graph), feat.detach())


def test_a_sparse_layer_trains_under_distributed_data_parallel():
    layer = NaryTreeLSTM(5, 9, 6, sparse=True)
    graph, feat = inputs_for(layer)
    (expected,) = gradients(layer(graph, feat).sum(), None, [layer.cell.blocks])
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        nn.parallel.DistributedDataParallel(Model(layer, graph))(feat).backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(layer.cell.blocks.grad, expected.to_dense())


@pytest.mark.parametrize("sparse", [False, True])
def test_a_layer_on_the_cpu_ignores_the_default_device(sparse):
    layer = BidirectionalTreeLSTM(5, 9, "nary", max_children=6, sparse=sparse, dropout=0.1)
    graph, feat = inputs_for(layer)
    graph, feat = dgl.batch([graph] * 80), feat.repeat(80, 1)
    with torch.device("meta"):
        h = layer(graph, feat, initial_state=(feat.new_zeros(18),) * 2) + layer(graph, feat)
        h.sum().backward()
    assert h.is_cpu and all(weight.grad.is_cpu for weight in layer.parameters())
