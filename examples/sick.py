"""Sentence pairs: how related are two sentences, and does one entail the other? The SICK corpus."""

import csv
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings, word_vectors
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from dgl_treelstm import Pair, Tree, TreeClassifier, TreeRegressor

FILES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}


def read_pairs(folder: Path, part: str, task: str) -> list[Pair]:
    def lines(name: str) -> list[list[str]]:
        return [line.split() for line in (folder / part / name).read_text(encoding="utf-8").splitlines()]

    def trees(side: str) -> list[Tree]:
        rows = zip(*(lines(f"{side}.{kind}") for kind in ("parents", "toks", "rels")), strict=True)
        return [
            Tree.from_heads(list(map(int, heads)), words, {"deprel": rels}) for heads, words, rels in rows
        ]

    names = [name for (name,) in lines("id.txt")]
    targets = (
        [float(score) for (score,) in lines("sim.txt")]
        if task == "relatedness"
        else judgments(folder, part, names)
    )
    return [Pair(*row) for row in zip(trees("a"), trees("b"), names, targets, strict=True)]


def judgments(folder: Path, part: str, names: list[str]) -> list[str]:
    """The entailment classes, which only SICK's own files have."""
    if not (path := folder / FILES[part]).exists():
        raise ValueError(f"entailment needs {path.name} from SemEval-2014 task 1: put it into {folder}")
    with path.open(encoding="utf-8") as file:
        answers = {row["pair_ID"]: row["entailment_judgment"] for row in csv.DictReader(file, delimiter="\t")}
    return [answers[name] for name in names]


def figure(task: str, predicted: np.ndarray, test: list[Pair]) -> dict[str, float]:
    right = [pair.target for pair in test]
    if task == "relatedness":
        return {"Pearson": np.corrcoef(predicted, right)[0, 1]}
    return {"accuracy": np.mean(predicted == right)}


def run(options: Namespace, task: str, parts: list[list[Pair]], vectors: Any, size: int, seed: int) -> dict:
    train, dev, test = parts
    estimator = TreeRegressor if task == "relatedness" else TreeClassifier
    model = estimator(vectors=vectors, **settings(options, size, seed)).fit(train, validation=dev)
    return percent(model, figure(task, model.predict(test), test))


def word_overlap(pair: Pair) -> dict[str, float]:
    """For the baseline: which words the sentences share, and which only one of them has."""
    first, second = ({word.lower() for word in tree.labels} for tree in pair)
    groups = {"both": first & second, "first": first - second, "second": second - first}
    shares = {name: 3 * len(words) / len(first | second) for name, words in groups.items()}
    return shares | {f"{name} {word}": 1 for name, words in groups.items() for word in words}


def main() -> None:
    options = options_parser(__doc__, ["relatedness", "entailment"]).parse_args()
    folder = corpus("sick", options.data)
    options.vectors = options.vectors or next(folder.glob("vectors*"), None)
    for task in options.models:
        parts = train, _, test = [read_pairs(folder, part, task) for part in FILES]
        vectors = word_vectors(options, (tree for part in parts for pair in part for tree in pair))
        rows: dict[str, Any] = {"default": repeat(partial(run, options, task, parts, vectors), options)}
        linear = Ridge(3) if task == "relatedness" else LogisticRegression(max_iter=1000)
        baseline = make_pipeline(DictVectorizer(sparse=False), linear)
        baseline.fit(list(map(word_overlap, train)), [pair.target for pair in train])
        scores = figure(task, baseline.predict(list(map(word_overlap, test))), test)
        rows["baseline: linear on word overlap"] = {name: 100 * value for name, value in scores.items()}
        published = {"published: Tai et al.": {"Pearson": 86.76}} if task == "relatedness" else {}
        print_table(f"SICK {task}", rows | published)


if __name__ == "__main__":
    run_main(main)
