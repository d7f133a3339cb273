import dgl
import networkx as nx
import pytest

from dgl_treelstm import Tree, from_networkx, to_graph, to_networkx

TREE = Tree([2, 2, -1, 0], ["b", "c", "a", "d"], name="first", target=3)


def edges_of(graph):
    return list(zip(*(ends.tolist() for ends in graph.edges()), strict=True))


def test_to_graph_keeps_numbering_sibling_order_and_batch_sizes():
    trees = [TREE, Tree([-1], "x"), Tree([-1, 0], "yz")]
    up, down = to_graph(trees), to_graph(trees, direction="down")
    assert edges_of(up) == [(0, 2), (1, 2), (3, 0), (6, 5)]
    assert edges_of(down) == [(2, 0), (2, 1), (0, 3), (5, 6)]
    assert [graph.num_nodes() for graph in dgl.unbatch(down)] == [4, 1, 2]
    assert to_graph([]).num_nodes() == 0


def test_to_graph_refuses_other_things():
    with pytest.raises(ValueError, match="item 0 is a str"):
        to_graph(["(S a)"])
    with pytest.raises(ValueError, match="direction"):
        to_graph([TREE], direction="left")


@pytest.mark.parametrize("direction", ["up", "down"])
def test_networkx_round_trip(direction):
    back = from_networkx(to_networkx(TREE, direction))
    assert (back, back.name, back.target) == (TREE, "first", 3)


def test_siblings_follow_the_edges_whatever_the_nodes_are_called():
    graph = nx.DiGraph()
    graph.add_nodes_from("abcr")
    graph.add_edges_from([("r", "c"), ("r", "a"), ("c", "b")])
    assert from_networkx(graph).leaves() == ["b", "a"]


def test_an_undirected_deep_graph_needs_a_root():
    with pytest.raises(ValueError, match="root="):
        from_networkx(nx.path_graph(3))
    assert from_networkx(nx.path_graph(5000), root=4999).leaves() == ["0"]


@pytest.mark.parametrize("edges", [[], [(0, 1), (1, 0)], [(0, 1), (2, 3)], [(0, 1), (2, 1), (2, 3)]])
def test_a_graph_that_is_no_tree_is_refused(edges):
    with pytest.raises(ValueError, match=r"no tree|several parents"):
        from_networkx(nx.DiGraph(edges))
