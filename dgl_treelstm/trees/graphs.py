"""Trees to and from DGL and networkx graphs."""

from collections.abc import Iterable
from typing import Any

import dgl
import networkx as nx
import numpy as np
import torch

from .forest import Direction, Forest, as_trees
from .tree import Tree


def to_graph(trees: Tree | Iterable[Tree], direction: Direction = "up") -> dgl.DGLGraph:
    """One batched graph, with each tree's nodes in their own order and siblings ordered by edge id.

    Edges run from child to parent for `direction="up"`, and from parent to child for `"down"`.
    """
    return forest_graph(Forest.of([trees] if isinstance(trees, Tree) else as_trees(trees)), direction)


def forest_graph(forest: Forest, direction: Direction = "up") -> dgl.DGLGraph:
    """`to_graph` for trees that are flat arrays already."""
    _check_direction(direction)
    children, parents = map(torch.from_numpy, forest.edges())
    ends = (children, parents) if direction == "up" else (parents, children)
    graph = dgl.graph(ends, num_nodes=len(forest.parents))
    if len(sizes := torch.from_numpy(forest.sizes)):
        graph.set_batch_num_nodes(sizes)
        graph.set_batch_num_edges(sizes - 1)
    return graph


def to_networkx(tree: Tree, direction: Direction = "down") -> nx.DiGraph:
    """A directed graph with the tree's node numbers, and its labels in the attribute `label`."""
    _check_direction(direction)
    graph = nx.DiGraph(name=tree.name, target=tree.target)
    graph.add_nodes_from((node, {"label": label}) for node, label in enumerate(tree.labels))
    for node, parent in enumerate(tree.parents):
        if parent >= 0:
            graph.add_edge(*((node, parent) if direction == "up" else (parent, node)))
    return graph


def from_networkx(
    graph: nx.Graph, direction: Direction | None = None, *, root: Any = None, label: str = "label"
) -> Tree:
    """The tree in a networkx graph, with siblings in the order in which their edges were added.

    Nodes are numbered as the graph lists them, except that siblings trade numbers to keep their order.

    Args:
        graph: a directed tree, or an undirected one with `root`.
        direction: whether edges run "down" from the root or "up" to it. By default the shape
            decides, and a chain runs down.
        root: the root of an undirected graph.
        label: the attribute that holds the labels. A node without it is labelled with its own name.
    """
    if len(graph) == 0 or not nx.is_tree(graph):
        raise ValueError("the graph is no tree: it must be connected, not empty, and without cycles")
    if not graph.is_directed():
        if root not in graph:
            raise ValueError("an undirected graph has no root of its own: pass one of its nodes as root=")
        children = nx.bfs_tree(graph, root).succ
    else:
        direction = direction or ("down" if nx.is_arborescence(graph) else "up")
        _check_direction(direction)
        children, above = (graph.succ, graph.pred) if direction == "down" else (graph.pred, graph.succ)
        for node in graph:
            if len(above[node]) > 1:
                raise ValueError(
                    f"node {node!r} has several parents if edges run {direction}: turn some round"
                )
    number = {node: index for index, node in enumerate(graph)}
    for siblings in children.values():
        number.update(zip(siblings, sorted(number[node] for node in siblings), strict=True))
    parents = np.full(len(graph), -1)
    for node, siblings in children.items():
        parents[[number[child] for child in siblings]] = number[node]
    labels = [graph.nodes[node].get(label, str(node)) for node in sorted(graph, key=number.__getitem__)]
    return Tree(parents, labels, graph.graph.get("name") or None, graph.graph.get("target"))


def _check_direction(direction: str) -> None:
    if direction not in ("up", "down"):
        raise ValueError(f'direction must be "up" (child to parent) or "down", not {direction!r}')
