"""Classify XML documents by their structure alone: INEX 2005 and 2006."""

from argparse import Namespace
from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np
from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from dgl_treelstm import Tree, TreeClassifier, read_trees

# Bacciu and Bruno, Deep Tree Transductions.
PUBLISHED = {
    "2005": {"top-down": 62.05, "child-sum": 82.85, "nary": 96.89, "PAK-PT kernel": 97.15},
    "2006": {"top-down": 25.07, "child-sum": 46.12, "nary": 38.57, "Jaccard kernel": 45.06},
}
BASELINES = {
    "2005": ("logistic regression", LogisticRegression(max_iter=1000)),
    "2006": ("extra trees", ExtraTreesClassifier(min_samples_leaf=2, random_state=0)),
}


def accuracies(predicted: np.ndarray, train: list[Tree], test: list[Tree]) -> dict[str, float]:
    """Many test trees also occur in training, so the others are scored apart."""
    seen = {(*tree.parents, *tree.labels) for tree in train}
    new = np.array([(*tree.parents, *tree.labels) not in seen for tree in test])
    right = predicted == [tree.target for tree in test]
    return {"accuracy": right.mean()} | ({"on new trees": right[new].mean()} if new.any() else {})


def run(options: Namespace, encoder: str, train: list[Tree], test: list[Tree], size: int, seed: int) -> dict:
    chosen = {} if encoder == "default" else {"encoder": encoder, "readout": options.readout}
    model = TreeClassifier(**chosen, **settings(options, size, seed))
    model.fit(train, [tree.target for tree in train])  # A stratified tenth is held out for early stopping.
    return percent(model, accuracies(model.predict(test), train, test))


def log_counts(tree: Tree) -> dict[str, float]:
    """For the baseline: labels, parent-child pairs with and without position, and adjacent siblings."""
    counts = Counter(tree.labels)
    for parent, children in zip(tree.labels, tree.children(), strict=True):
        labels = [tree.labels[child] for child in children]
        counts.update(f"{parent}>{label}" for label in labels)
        counts.update(f"{parent}>{place}:{label}" for place, label in enumerate(labels))
        counts.update(f"{left}+{right}" for left, right in pairwise(labels))
    return {name: np.log1p(count) for name, count in counts.items()}


def main() -> None:
    parser = options_parser(
        __doc__, ["default", "top-down", "child-sum", "nary", "cross", "bidirectional"], words=False
    )
    parser.add_argument(
        "--readout", choices=["root", "pooled"], default="root", help="for all models but the default"
    )
    parser.add_argument("--years", nargs="+", choices=PUBLISHED, default=PUBLISHED)
    options = parser.parse_args()
    folder = corpus("inex", options.data)
    for year in options.years:
        train, test = (
            read_trees(folder / f"inex{year[2:]}.{part}.elastic.tree", "inex") for part in ("train", "test")
        )
        rows = {name: repeat(partial(run, options, name, train, test), options) for name in options.models}

        name, classifier = BASELINES[year]
        baseline = make_pipeline(DictVectorizer(dtype=np.float32, sparse=False), classifier)
        baseline.fit(list(map(log_counts, train)), [tree.target for tree in train])
        scores = accuracies(baseline.predict(list(map(log_counts, test))), train, test)
        rows[f"baseline: {name}"] = {column: 100 * value for column, value in scores.items()}
        for name, figure in PUBLISHED[year].items():
            rows[name] = {"published": figure} | rows.get(name, {})
        print_table(f"INEX {year}", rows)


if __name__ == "__main__":
    run_main(main)
