"""Find the functions of Python's standard library that come from the same module as a given one."""

import argparse
import ast
import sysconfig
from pathlib import Path

import numpy as np
from protocol import print_table, run_main
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity

from dgl_treelstm import Tree, TreeEmbedder, from_ast
from dgl_treelstm.tasks.encoding.tokens import subwords

LEAST_NODES, LEAST_FUNCTIONS = 40, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a short run on few modules")
    options = parser.parse_args()

    # These are the top-level modules. The embedder's defaults were chosen on those inside packages.
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:: 6 if options.quick else 1]
    trees = [tree for file in files for tree in functions_in(file)]
    modules = np.array([tree.target for tree in trees])
    print(f"{len(trees):,} functions from {len(set(modules))} modules")

    training, settings = trees[::2], {"epochs": 3} if options.quick else {"verbose": True}
    models = {
        "TF-IDF cosine": TfidfVectorizer(analyzer=words_of, sublinear_tf=True).fit(training),
        "TreeEmbedder": TreeEmbedder(**settings).fit(training),
        "TreeEmbedder, told the modules": TreeEmbedder(**settings).fit(training, modules[::2]),
    }
    halves = {"trained on": slice(0, None, 2), "new": slice(1, None, 2)}
    print_table(
        "Mean average precision, %",
        {
            name: {half: precision(model.transform(trees[at]), modules[at]) for half, at in halves.items()}
            for name, model in models.items()
        },
    )


def functions_in(file: Path) -> list[Tree]:
    nodes = (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.FunctionDef))
    trees = [tree for tree in map(from_ast, nodes) if len(tree) >= LEAST_NODES]
    for tree in trees:
        tree.target = file.stem
    return trees if len(trees) >= LEAST_FUNCTIONS else []


def words_of(tree: Tree) -> list[str]:
    return [word for text in (*tree.labels, *tree.fields["name"]) if text for word in subwords(text)]


def precision(vectors: np.ndarray, modules: np.ndarray) -> float:
    precisions = [
        average_precision_score(np.delete(modules == modules[row], row), np.delete(cosines, row))
        for row, cosines in enumerate(cosine_similarity(vectors))
    ]
    return 100 * float(np.mean(precisions))


if __name__ == "__main__":
    run_main(main)
