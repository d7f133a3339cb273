"""Sentiment on the Stanford Sentiment Treebank: the default classifier, and the published model."""

from argparse import Namespace
from functools import partial
from itertools import pairwise
from typing import Any

from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings, word_vectors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from dgl_treelstm import NodeLabeler, Tree, TreeClassifier, read_trees


def is_positive(scores: Any) -> Any:
    """From the probabilities of the five classes."""
    return scores[3:].sum() > scores[:2].sum()


def accuracies(probabilities: list[Any], test: list[Tree]) -> dict[str, float]:
    """The binary figure leaves out the neutral sentences."""
    pairs = [(scores, int(tree.labels[tree.root])) for scores, tree in zip(probabilities, test, strict=True)]
    polar = [is_positive(scores) == (truth > 2) for scores, truth in pairs if truth != 2]
    fine = [scores.argmax() == truth for scores, truth in pairs]
    return {"five classes": sum(fine) / len(fine), "binary": sum(polar) / len(polar)}


def run(
    options: Namespace, encoder: str, parts: list[list[Tree]], vectors: Any, size: int, seed: int
) -> dict:
    train, dev, test = parts
    if encoder == "default":
        classifier = TreeClassifier(vectors=vectors, **settings(options, size, seed)).fit(
            train, validation=dev
        )
        return percent(classifier, accuracies(list(classifier.predict_proba(test)), test))
    model = NodeLabeler(
        encoder=encoder,
        vectors=vectors,
        subwords=False,
        metric="root_accuracy",
        **settings(options, size, seed),
    )
    model.fit(train, validation=dev)  # The scores are the inner labels, so they are the targets.
    at_roots = [nodes[tree.root] for nodes, tree in zip(model.predict_proba(test), test, strict=True)]
    return percent(model, accuracies(at_roots, test))


def words_and_bigrams(tree: Tree) -> list[str]:
    words = [word.lower() for word in tree.words()]
    return words + list(map(" ".join, pairwise(words)))


def main() -> None:
    options = options_parser(__doc__, ["default", "nary"]).parse_args()
    folder = corpus("sst", options.data)
    parts = train, _, test = [read_trees(folder / f"{part}.txt") for part in ("train", "dev", "test")]
    vectors = word_vectors(options, (tree for part in parts for tree in part))
    rows = {name: repeat(partial(run, options, name, parts, vectors), options) for name in options.models}

    baseline = make_pipeline(TfidfVectorizer(analyzer=words_and_bigrams), LogisticRegression(max_iter=1000))
    baseline.fit(train, [tree.labels[tree.root] for tree in train])
    scores = accuracies(list(baseline.predict_proba(test)), test)
    rows["baseline: TF-IDF and logistic regression"] = {name: 100 * value for name, value in scores.items()}
    rows["published: Tai et al."] = {"five classes": 51.0}
    rows["published: DGL's example"] = {"five classes": 51.72}
    print_table("SST", rows)


if __name__ == "__main__":
    run_main(main)
