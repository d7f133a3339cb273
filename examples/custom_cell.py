"""A cell of your own: a Child-Sum Tree-GRU, which learns each node's height."""

import argparse
import random
from typing import Any

import torch
from torch import Tensor, nn

from dgl_treelstm import Tree, TreeCell, TreeLayer, to_graph


class TreeGRUCell(TreeCell):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)
        self.W = nn.Linear(input_size, 3 * hidden_size)
        self.U_z, self.U_r, self.U_n = (nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(3))

    def initial_state(self, feat: Tensor) -> dict[str, Tensor]:
        """Every node as a leaf. The inner nodes' "h" is replaced when their turn comes."""
        a_z, a_r, a_n = self.W(feat).chunk(3, dim=1)
        return {"a_z": a_z, "a_r": a_r, "a_n": a_n, "h": (1 - a_z.sigmoid()) * a_n.tanh()}

    def reduce_func(self, nodes: Any) -> dict[str, Tensor]:
        h_k = nodes.mailbox["h"]  # (nodes, children, hidden_size)
        total = h_k.sum(1)
        z = torch.sigmoid(nodes.data["a_z"] + self.U_z(total))
        r_k = torch.sigmoid(nodes.data["a_r"][:, None] + self.U_r(h_k))
        new = torch.tanh(nodes.data["a_n"] + self.U_n((r_k * h_k).sum(1)))
        return {"h": z * total + (1 - z) * new}


def random_forest(rng: random.Random, count: int) -> tuple[Any, Tensor]:
    """A graph of random trees, and its nodes' heights."""
    trees, heights = [], []
    for _ in range(count):
        parents, height = [-1] + [rng.randrange(node) for node in range(1, 12)], [0] * 12
        for node in range(11, 0, -1):
            height[parents[node]] = max(height[parents[node]], height[node] + 1)
        trees.append(Tree(parents, [""] * 12))
        heights += height
    return to_graph(trees), torch.tensor(heights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    steps, rng = 40 if parser.parse_args().quick else 150, random.Random(0)
    torch.manual_seed(0)
    layer, head = TreeLayer(TreeGRUCell(1, 32)), nn.Linear(32, 12)
    optimizer = torch.optim.Adam([*layer.parameters(), *head.parameters()], 0.01)
    for _ in range(steps):
        graph, heights = random_forest(rng, 32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(layer(graph, torch.ones(len(heights), 1))), heights).backward()
        optimizer.step()
    graph, heights = random_forest(rng, 200)
    predicted = head(layer(graph, torch.ones(len(heights), 1))).argmax(1)
    print(f"Tree-GRU accuracy: {(predicted == heights).float().mean():.1%}")
    print(f"Baseline, every node a leaf: {(heights == 0).float().mean():.1%}")


if __name__ == "__main__":
    main()
