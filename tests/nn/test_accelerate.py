"""`accelerate` against stock DGL, which is the specification."""

import pickle

import dgl
import dgl.function as fn
import pytest
import torch
from cases import graph_of, random_forest
from hypothesis import given, settings
from hypothesis import strategies as st
from operations import Operations
from torch.nn.functional import batch_norm, dropout

from dgl_treelstm import accelerate

pytestmark = pytest.mark.filterwarnings("ignore:The input graph for the user-defined edge function")
SIZE = 3


def tutorial(W, graph):
    def reduce(nodes):
        h, c = nodes.mailbox["h"], nodes.mailbox["c"]
        return {"x": h.sum(1) @ W, "c": ((h @ W.T).sigmoid() * c).sum(1)}

    def apply(nodes):
        c = nodes.data["x"].tanh() + nodes.data["c"]
        return {"h": nodes.data["x"].sigmoid() * c.tanh(), "c": c}

    return lambda edges: {"h": edges.src["h"], "c": edges.src["c"]}, reduce, apply


def attention(W, graph):
    def message(edges):
        score = (edges.src["h"] @ W * edges.dst["x"]).sum(1) + edges.data["w"] + edges.src["x"][:, 0]
        return {"score": score, "value": edges.src["h"] * edges.data["e"] + edges.dst["h"]}

    def reduce(nodes):
        h = (nodes.mailbox["score"].softmax(1)[..., None] * nodes.mailbox["value"]).sum(1)
        return {
            "h": h.tanh() + nodes.data["h"],
            "degree": torch.full((len(nodes),), nodes.mailbox["score"].shape[1]),
        }

    return message, reduce, None


def ordered(W, graph):
    def reduce(nodes):
        state = nodes.data["x"][:, None] * W
        for child in nodes.mailbox["m"].unbind(1):
            state = (state @ W + child[..., None]).tanh()
        return {"h": state.sum(2), "matrix": state}

    return fn.copy_u("h", "m"), reduce, None


def in_place(W, graph):
    def message(edges):
        return {"m": edges.src["h"].mul_(0.5).add_(edges.dst["x"].neg_()), "again": edges.src["h"]}

    def reduce(nodes):
        nodes.data["x"] += nodes.mailbox["m"].relu_().sum(1) + nodes.mailbox["again"].sum(1)
        return {"c": nodes.data["x"].sigmoid()}

    def apply(nodes):
        nodes.data["h"] = nodes.data["c"].add_(nodes.data["x"].mul_(2)) @ W
        return nodes.data

    return message, reduce, apply


def by_batch(W, graph):
    """Depends on which nodes and edges come together, and in what order."""

    def apply(nodes):
        h = dropout(nodes.data["h"] @ W, 0.3)
        return {"h": batch_norm(h, None, None, training=True, eps=0.1) if len(nodes) > 1 else h}

    def reduce(nodes):
        return {"h": dropout(nodes.mailbox["m"].sum(1), 0.3)}

    return lambda edges: {"m": dropout(edges.src["h"], 0.3)}, reduce, apply


def with_ids(W, graph):
    def message(edges):
        return {
            "m": edges.src["h"] * edges.data[dgl.EID][:, None]
            + (edges.src[dgl.NID] - edges.dst[dgl.NID])[:, None]
        }

    def reduce(nodes):
        with torch.no_grad():
            first = nodes.data["x"].sum() if nodes.nodes()[0] % 2 else 0
        h = nodes.mailbox["m"].mean(1) @ W + first
        return {"h": h.sin() if nodes.nodes()[0] % 2 else h.sin() + nodes.data["x"], "id": nodes.nodes()}

    return message, reduce, None


def now_and_then(W, graph):
    """Writes a column at some levels only."""

    def apply(nodes):
        return {"h": (nodes.data["c"] @ W).tanh()} if len(nodes) % 2 else {"x": nodes.data["c"]}

    return fn.u_add_v("h", "x", "m"), fn.mean("m", "c"), apply


def peeking(W, graph):
    """Reads the graph itself, in the middle of the propagation."""

    def reduce(nodes):
        whole = graph.ndata["h"].mean(0) if nodes.mailbox["m"].shape[1] > 1 else 0
        return {"h": (nodes.mailbox["m"].sum(1) @ W + whole + nodes.data["h"]).tanh()}

    return fn.copy_u("h", "m"), reduce, None


CELLS = tutorial, attention, ordered, in_place, by_batch, with_ids, now_and_then, peeking


def outcome(graph, cell, reverse=False, repeats=1, order=1):
    """The graph's node data after the propagation, then their derivatives up to this order."""
    torch.manual_seed(0)
    nodes, edges = (graph.num_nodes(), SIZE), graph.num_edges()
    shapes = (SIZE, SIZE), nodes, nodes, nodes, (edges, SIZE), (edges,)
    W, *columns = inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    graph.ndata.update(zip("xhc", columns, strict=False))
    graph.edata.update(e=columns[3], w=columns[4])
    message, reduce, apply = cell(W, graph)
    for _ in range(repeats):
        dgl.prop_nodes_topo(graph, message, reduce, reverse, apply)
    found = [dict(graph.ndata), dict(graph.edata)]
    outputs = [graph.ndata[name] for name in sorted(graph.ndata)]
    for _ in range(order):
        loss = sum(part.nan_to_num(0, 0, 0).sin().sum() for part in [*outputs, W] if part.requires_grad)
        outputs = torch.autograd.grad(loss, inputs, create_graph=order > 1, materialize_grads=True)
        found.append(outputs)
    return found


def assert_alike(graph, cell, **options):
    found, expected = (outcome(each, cell, **options) for each in (accelerate(graph), graph.local_var()))
    torch.testing.assert_close(found, expected)


@st.composite
def forests(draw):
    size = draw(st.integers(1, 30))
    edges = random_forest(size, draw(st.integers(0, 999)), draw(st.sampled_from([1, 3, 30])))
    if draw(st.booleans()):
        edges = [(parent, child) for child, parent in edges]
    return graph_of(edges, size, idtype=draw(st.sampled_from([torch.int64, torch.int32])))


@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=15)
@given(graph=forests(), reverse=st.booleans(), repeats=st.integers(1, 2))
def test_values_and_gradients_are_stock_dgls(cell, graph, reverse, repeats):
    assert_alike(graph, cell, reverse=reverse, repeats=repeats)


@pytest.mark.parametrize("cell", [tutorial, attention, in_place])
def test_second_derivatives(cell):
    assert_alike(graph_of(random_forest(25), 25), cell, order=2)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("reduce", [fn.sum, fn.mean, fn.max, fn.min])
@pytest.mark.parametrize(
    "message",
    [
        fn.copy_u("x", "m"),
        fn.copy_e("w", "m"),
        fn.u_mul_e("x", "w", "m"),
        fn.e_div_v("e", "c", "m"),
        fn.v_sub_u("h", "x", "m"),
        fn.u_dot_v("h", "c", "m"),
        lambda edges: {"m": edges.src["h"].square()},
    ],
)
def test_built_in_functions(message, reduce, reverse):
    graph = graph_of(random_forest(12, seed=1), 12)
    order = int(reduce in (fn.sum, fn.mean))  # Stock DGL fails to differentiate a maximum over no messages.
    assert_alike(graph, lambda *_: (message, reduce("m", "out"), None), reverse=reverse, order=order)


def test_a_built_in_maximum_passes_its_gradient_to_the_largest_message():
    graph = accelerate(graph_of([(1, 0), (2, 0), (3, 0)], 4))
    graph.ndata["x"] = x = torch.tensor([9.0, 1, 3, 2], requires_grad=True)
    dgl.prop_nodes_topo(graph, fn.copy_u("x", "m"), fn.max("m", "out"))
    assert torch.autograd.grad(graph.ndata["out"].sum(), x)[0].tolist() == [0, 0, 1, 0]


def test_a_built_in_reduction_clears_the_leaves():
    assert_alike(
        graph_of(random_forest(12), 12), lambda *_: (fn.u_add_e("h", "e", "m"), fn.sum("m", "h"), None)
    )


@pytest.mark.parametrize("cell", [tutorial, attention, ordered])
def test_shared_children_and_repeated_edges(cell):
    assert_alike(graph_of([(3, 0), (3, 1), (1, 0), (4, 1), (3, 1), (4, 2), (2, 0)], 6), cell)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_new_column_starts_from_its_initializer(reverse):
    graph = graph_of(random_forest(12), 12)
    graph.set_n_initializer(lambda shape, dtype, device, rows: torch.full(shape, 7, dtype=dtype))
    assert_alike(graph, attention, reverse=reverse)


@pytest.mark.parametrize(
    "frontiers",
    [
        lambda: [torch.tensor([2, 1]), torch.tensor([], dtype=torch.int64), torch.tensor([0])],
        lambda: [torch.tensor([0, 1]), torch.tensor([1]), torch.tensor([0])],
        lambda: (torch.tensor([node]) for node in (1, 0)),
        lambda: [[1, 2], [0]],
        list,
    ],
)
def test_any_frontiers_on_a_graph_with_a_cycle(frontiers):
    found = []
    for wrap in accelerate, dgl.DGLGraph.local_var:
        graph = wrap(graph_of([(1, 0), (2, 0), (3, 1), (0, 1)], 4))
        graph.ndata["h"] = torch.tensor([1.0, 10, 100, 1000])
        graph.prop_nodes(frontiers(), fn.u_add_v("h", "h", "m"), fn.sum("m", "h"))
        found.append(graph.ndata["h"].tolist())
    assert found[0] == found[1]


def test_a_batch_stays_a_batch_and_the_original_is_untouched():
    batch = dgl.batch([graph_of(random_forest(size), size) for size in (4, 1, 7)])
    batch.ndata["h"] = h = torch.randn(12, 2)
    fast, stock = accelerate(batch), batch.local_var()
    for graph in fast, stock:
        dgl.prop_nodes_topo(graph, fn.copy_u("h", "m"), lambda nodes: {"h": nodes.mailbox["m"].sum(1)})
    assert batch.ndata["h"] is h and fast.batch_num_nodes().tolist() == [4, 1, 7]
    for view in (
        lambda graph: dgl.mean_nodes(graph, "h"),
        lambda graph: [tree.ndata["h"] for tree in dgl.unbatch(graph)],
        lambda graph: dgl.batch([graph, graph]).ndata["h"],
        lambda graph: pickle.loads(pickle.dumps(graph)).ndata["h"],
        lambda graph: graph.subgraph([1, 5]).ndata["h"],
        lambda graph: graph.to("cpu").int().clone().ndata["h"],
    ):
        torch.testing.assert_close(view(fast), view(stock))
    with fast.local_scope():
        dgl.prop_nodes_topo(fast, fn.copy_u("h", "m"), fn.sum("m", "passing"))
    assert set(fast.ndata) == {"h"}


def test_edges_added_later_count():
    graph = accelerate(graph_of([(1, 0)], 3))
    graph.add_edges(2, 1)
    torch.testing.assert_close(outcome(graph, tutorial), outcome(graph_of([(1, 0), (2, 1)], 3), tutorial))


def test_data_may_lie_on_a_device_that_dgl_lacks():
    graph = graph_of(random_forest(12), 12)
    graph.ndata["x"], graph.edata["w"] = torch.randn(12, SIZE), torch.randn(graph.num_edges())
    graph = accelerate(graph).to("meta")
    W = torch.empty(SIZE, SIZE, device="meta", requires_grad=True)
    graph.ndata["h"] = graph.ndata["c"] = graph.ndata["x"] @ W
    message, reduce, apply = tutorial(W, graph)
    dgl.prop_nodes_topo(graph, message, reduce, apply_node_func=apply)
    graph.ndata["h"].sum().backward()
    assert graph.edata["w"].is_meta and W.grad.shape == W.shape


def test_the_work_is_linear_in_the_nodes():
    counts = []
    for size in 40, 160:
        comb = [(node, (node - 1) // 2 * 2) for node in range(1, size)]
        with Operations() as operations:
            outcome(accelerate(graph_of(comb, size)), attention)
        counts.append(operations.elements)
    assert 3.5 < counts[1] / counts[0] < 4.5


@pytest.mark.parametrize("wrong", [torch.zeros(5, 2), torch.zeros(1, 3), torch.zeros(1, 2).double()])
def test_a_result_that_does_not_fit_its_column_is_refused_as_dgl_does(wrong):
    for wrap in accelerate, dgl.DGLGraph.local_var:
        graph = wrap(graph_of([(1, 0)], 2))
        graph.ndata["h"] = torch.zeros(2, 2)
        with pytest.raises(dgl.DGLError):
            dgl.prop_nodes_topo(
                graph, fn.copy_u("h", "m"), lambda _: {}, apply_node_func=lambda _: {"h": wrong}
            )


def test_only_a_homogeneous_graph_is_taken():
    with pytest.raises(ValueError, match="to_homogeneous"):
        accelerate(dgl.heterograph({("a", "to", "b"): ([0], [0])}))
    with pytest.raises(ValueError, match="expected a DGLGraph, got list"):
        accelerate([])
