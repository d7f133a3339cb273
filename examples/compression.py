"""Shorten sentences by pruning their parse trees: Clarke and Lapata's written corpus, CLwritten."""

import json
from argparse import Namespace
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings, word_vectors
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgl_treelstm import NodeLabeler, Tree, TreePruner, draw, read_trees
from dgl_treelstm.tasks.alignment import align
from dgl_treelstm.tasks.pruner import compression_metrics

# Accuracy / compression rate, from Bacciu and Bruno, whose split of the corpus differs.
PUBLISHED = {
    "top-down": "73.58 / 72.37",
    "child-sum": "63.17 / 84.01",
    "nary": "63.41 / 91.46",
    "sequence": "under 70 / about 82",
}
Parts = list[list[Tree]]


def read_parts(options: Namespace) -> Parts:
    """Training, validation and test trees, split by document, with the kept words as their targets."""
    folder = corpus("clwritten", options.data)
    rows = list(map(json.loads, (folder / "bnc.jsonl").read_text(encoding="utf-8").splitlines()))
    parses = Path(options.parses or folder / "bnc.parses.mrg")
    if not parses.exists():
        raise ValueError(
            f'parse each "text" of {folder / "bnc.jsonl"}, keeping its tokens, and pass --parses'
        )
    documents = sorted({row["id"].rpartition(".")[0] for row in rows})
    parts: Parts = [[], [], []]
    for row, tree in zip(rows, read_trees(parses, "brackets"), strict=True):
        rank = documents.index(row["id"].rpartition(".")[0])
        parts[(rank >= 46) + (rank >= 50)].append(replace(tree, target=row["summaries"][0].split()))
    return parts


def run_tree(options: Namespace, encoder: str, parts: Parts, vectors: Any, size: int, seed: int) -> dict:
    train, dev, test = parts
    model = TreePruner(
        encoder=encoder, vectors=vectors, rate=options.rate or "references", **settings(options, size, seed)
    )
    model.fit(train, [tree.target for tree in train], validation=dev)
    if options.draw:
        draw(test[0], model.predict(test[:1])[0], options.draw)
    return percent(model, model.evaluate(test))


def run_sequence(options: Namespace, parts: Parts, vectors: Any, size: int, seed: int) -> dict:
    """On a chain of words a Tree-LSTM is an ordinary LSTM. This one runs both ways, and tags each word."""
    train, dev, test = (list(map(as_chain, part)) for part in parts)
    model = NodeLabeler(vectors=vectors, dropout=0.4, **settings(options, size, seed)).fit(
        train, validation=dev
    )
    # As the pruner does, keep the share of words that the validation references keep.
    share = options.rate or np.mean([stays for chain in dev for stays in chain.node_targets])
    threshold = np.quantile(np.concatenate(model.predict_proba(dev))[:, 1], 1 - share)
    scores = zip(test, model.predict_proba(test), strict=True)
    kept = [list(compress(chain.labels, chances[:, 1] >= threshold)) for chain, chances in scores]
    return percent(model, metrics_of(kept, parts[2]))


def as_chain(tree: Tree) -> Tree:
    words = tree.leaves()
    kept = set(align(words, tree.target))
    features = None if tree.features is None else tree.features[tree.leaf_nodes()]
    stays = [at in kept for at in range(len(words))]
    return Tree(range(-1, len(words) - 1), words, node_targets=stays, features=features)


def metrics_of(kept: list[list[str]], trees: list[Tree]) -> dict[str, float]:
    return compression_metrics([tree.leaves() for tree in trees], kept, [tree.target for tree in trees])


def with_transformer(options: Namespace, parts: Parts) -> Parts:
    """The trees with a transformer's states as features, cut down to what 900 sentences can support."""
    from word_features import with_word_features

    parts = [with_word_features(part, options.transformer, options.device) for part in parts]
    words = np.concatenate([tree.features[tree.leaf_nodes()] for tree in parts[0]])
    reduce = make_pipeline(StandardScaler(), PCA(min(96, *words.shape), random_state=0))
    scale = 0.25 / reduce.fit_transform(words).std()
    return [
        [replace(tree, features=scale * reduce.transform(tree.features)) for tree in part] for part in parts
    ]


def main() -> None:
    parser = options_parser(__doc__, ["top-down", "child-sum", "nary", "bidirectional", "sequence"])
    parser.add_argument("--parses", metavar="FILE", help="bracketed parses of bnc.jsonl, line for line")
    parser.add_argument("--transformer", metavar="NAME", help="use its features, as FacebookAI/roberta-base")
    parser.add_argument("--rate", type=float, help="the share of words to keep; by default the references'")
    parser.add_argument("--draw", metavar="FILE.svg", help="draw the first test tree as it is pruned")
    options = parser.parse_args()
    parts = read_parts(options)
    if options.transformer:
        parts, vectors = with_transformer(options, parts), None
    else:
        vectors = word_vectors(options, (tree for part in parts for tree in part))
    rows: dict[str, dict[str, Any]] = {}
    for name in options.models:
        run = partial(run_sequence, options) if name == "sequence" else partial(run_tree, options, name)
        rows[name] = {"published": PUBLISHED.get(name, "")} | repeat(partial(run, parts, vectors), options)
    everything = metrics_of([tree.leaves() for tree in parts[2]], parts[2])
    rows["baseline: keep every word"] = {name: 100 * value for name, value in everything.items()}
    print_table("CLwritten", rows)


if __name__ == "__main__":
    run_main(main)
