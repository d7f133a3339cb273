"""An N-ary Tree-LSTM between `dgl.nn` layers, fed by `GraphDataLoader`: is an expression true?"""

import argparse
import random

from dgl_treelstm import NaryTreeLSTM, Tree, to_graph  # DGL 2.1 imports only after this.

# isort: split
import dgl
import torch
from dgl.dataloading import GraphDataLoader
from dgl.nn import SAGEConv
from torch import Tensor, nn

OPERATORS = {"and": lambda a, b: a and b, "or": lambda a, b: a or b, "implies": lambda a, b: not a or b}
SYMBOLS = ["false", "true", *OPERATORS]


def expression(rng: random.Random, operators: int) -> tuple[dgl.DGLGraph, int]:
    """A random formula's graph, and its value."""
    parents, labels = [-1], [rng.choice(SYMBOLS[:2])]
    for _ in range(operators):
        leaf = rng.choice([node for node, label in enumerate(labels) if label not in OPERATORS])
        labels[leaf] = rng.choice(SYMBOLS[2:])
        parents += [leaf, leaf]
        labels += rng.choices(SYMBOLS[:2], k=2)
    tree = Tree(parents, labels)
    values = [label == "true" for label in labels]
    for node, children in reversed(list(enumerate(tree.children()))):
        if children:
            values[node] = OPERATORS[labels[node]](*(values[child] for child in children))
    graph = to_graph([tree])
    graph.ndata["symbol"] = torch.tensor([SYMBOLS.index(label) for label in labels])
    return graph, int(values[0])


class Model(nn.Module):
    def __init__(self, size: int, with_tree_lstm: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(SYMBOLS), size)
        self.before = SAGEConv(size, size, "mean")
        self.middle = NaryTreeLSTM(size, size) if with_tree_lstm else SAGEConv(size, size, "mean")
        self.after = SAGEConv(size, 2, "mean")

    def forward(self, graph: dgl.DGLGraph) -> Tensor:
        h = self.before(graph, self.embedding(graph.ndata["symbol"])).relu()
        h = self.middle(graph, h)  # Called like any other layer, but it reaches every depth.
        return self.after(graph, h)[graph.out_degrees() == 0]


def accuracy_after_training(model: Model, train: list, test: list, epochs: int) -> float:
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        for graph, values in GraphDataLoader(train, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(graph), values).backward()
            optimizer.step()
    graph, values = next(iter(GraphDataLoader(test, batch_size=len(test))))
    with torch.no_grad():
        return float((model(graph).argmax(1) == values).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count, epochs = (600, 4) if parser.parse_args().quick else (2000, 5)
    rng = random.Random(0)
    torch.manual_seed(0)
    train = [expression(rng, rng.randint(1, 12)) for _ in range(count)]
    test = [expression(rng, 30) for _ in range(count // 4)]
    print("Accuracy on formulas larger than any in training:")
    for name, with_tree_lstm in ("with NaryTreeLSTM", True), ("SAGEConv alone", False):
        print(f"  {name}: {accuracy_after_training(Model(32, with_tree_lstm), train, test, epochs):.1%}")


if __name__ == "__main__":
    main()
