"""Relabel a treebank: given only the words and a parse tree's shape, predict every tag and category."""

from argparse import Namespace
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import numpy as np
from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings, word_vectors

from dgl_treelstm import NodeLabeler, Tree, clean_treebank, draw, read_trees

# Bacciu and Bruno, on the full WSJ. Their N-ary run was unfinished after two weeks.
PUBLISHED = {"top-down": 49.56, "child-sum": 95.23}


def read_parts(options: Namespace) -> list[list[Tree]]:
    """The training, validation and test trees."""
    if options.wsj:
        sections = range(2, 22), [22], [23]
        return [
            [tree for at in part for tree in read_trees(Path(options.wsj, f"{at:02}"))] for part in sections
        ]
    folder = corpus(options.corpus, options.data)
    if options.corpus == "craft":
        return [read_trees(folder / part) for part in ("train", "dev", "test")]
    with ZipFile(folder / "treebank.zip") as archive, TemporaryDirectory() as unpacked:
        names = sorted(name for name in archive.namelist() if name.endswith(".mrg"))
        files = [read_trees(archive.extract(name, unpacked)) for name in names]
    # The sample has no standard split, so its files go 8 : 1 : 1, in order.
    first, second = len(files) * 8 // 10, len(files) * 9 // 10
    return [
        [tree for file in part for tree in file]
        for part in (files[:first], files[first:second], files[second:])
    ]


def run(
    options: Namespace, encoder: str, parts: list[list[Tree]], vectors: Any, size: int, seed: int
) -> dict:
    train, dev, test = parts
    published = {} if encoder == "bidirectional" else {"encoder": encoder, "subwords": False}
    model = NodeLabeler(**published, vectors=vectors, **settings(options, size, seed))
    model.fit(train, validation=dev)  # The inner labels are the targets, and never an input.
    if options.draw:
        draw(test[0], model.predict(test[:1])[0], options.draw)
    metrics = model.evaluate(test)
    del metrics["root_accuracy"], metrics["macro_f1"]
    return percent(model, metrics)


def baseline(train: list[Tree], test: list[Tree]) -> dict[str, float]:
    """Each word's commonest tag, and the commonest category of a phrase."""

    def contexts(tree: Tree) -> list[tuple[str | None, str]]:
        children = tree.children()
        inner = [(below[0], label) for below, label in zip(children, tree.labels, strict=True) if below]
        return [(None if children[first] else tree.labels[first], label) for first, label in inner]

    counts: dict[str | None, Counter] = defaultdict(Counter)
    for tree in train:
        for word, label in contexts(tree):
            counts[word][label] += 1
    best = {word: labels.most_common(1)[0][0] for word, labels in counts.items()}
    right = [
        [best.get(word, "NN") == label for word, label in found] for found in map(contexts, test) if found
    ]
    return {
        "accuracy": 100 * np.mean(list(map(np.mean, right))),
        "node_accuracy": 100 * np.concatenate(right).mean(),
    }


def main() -> None:
    parser = options_parser(__doc__, ["top-down", "child-sum", "nary", "bidirectional"])
    parser.add_argument("--corpus", choices=["craft", "wsj-sample"], default="craft")
    parser.add_argument("--wsj", metavar="DIR", help="your own WSJ, with the section folders 00 to 24")
    parser.add_argument("--draw", metavar="FILE.svg", help="draw the first test tree with its predictions")
    options = parser.parse_args()
    limit = 2000 if options.quick else None
    parts = [list(map(clean_treebank, part[:limit])) for part in read_parts(options)]
    vectors = word_vectors(options, (tree for part in parts for tree in part))
    rows = {name: repeat(partial(run, options, name, parts, vectors), options) for name in options.models}
    rows["baseline: commonest label"] = baseline(parts[0], parts[2])
    for name, figure in PUBLISHED.items():
        rows[name] = {"published, on WSJ": figure} | rows.get(name, {})
    print_table("WSJ" if options.wsj else options.corpus, rows)


if __name__ == "__main__":
    run_main(main)
