"""Shorten sentences by pruning their dependency trees: Clarke and Lapata's written corpus, CLwritten.

spaCy parses the text: pip install ".[compression]" && python -m spacy download en_core_web_sm
"""

import json
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from corpora import corpus
from protocol import options_parser, percent, print_table, repeat, run_main, settings, word_vectors
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgl_treelstm import Tree, TreePruner, draw, from_spacy, read_trees
from dgl_treelstm.tasks.pruner import compression_metrics

# Accuracy / compression rate, from Bacciu and Bruno, who pruned phrase trees on another split.
PUBLISHED = {
    "top-down": "73.58 / 72.37",
    "child-sum": "63.17 / 84.01",
    "nary": "63.41 / 91.46",
    "sequence": "under 70 / about 82",
}
Parts = list[list[Tree]]


def read_rows(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def parse(rows: list[dict[str, Any]], model: str) -> list[Tree]:
    """A dependency tree for each sentence, on the corpus's own tokens. Tags and relations are fields."""
    import spacy

    try:
        nlp = spacy.load(model, exclude=["ner"])
    except OSError:
        raise ValueError(f"spaCy lacks its model: run python -m spacy download {model}") from None
    sentences = (row["text"].split() for row in rows)
    docs = (
        spacy.tokens.Doc(nlp.vocab, words, sent_starts=[at == 0 for at in range(len(words))])
        for words in sentences
    )
    return list(map(from_spacy, nlp.pipe(docs)))


def read_parts(options: Namespace) -> Parts:
    """Training, validation and test trees, split by document, and then the spoken corpus's trees."""
    folder = corpus("clwritten", options.data)
    written, spoken = (
        read_rows(folder / "bnc.jsonl"),
        [] if options.parses else read_rows(folder / "broadcast.jsonl"),
    )
    trees = (
        read_trees(options.parses, "brackets") if options.parses else parse(written + spoken, options.spacy)
    )
    documents = sorted({row["id"].rpartition(".")[0] for row in written})
    parts: Parts = [[], [], [], []]
    for number, (row, tree) in enumerate(zip(written + spoken, trees, strict=True)):
        # A spoken sentence has three compressions, of which the one of middle length counts.
        summaries = sorted((summary.split() for summary in row["summaries"]), key=len)
        tree = replace(tree, name=row["id"], target=summaries[len(summaries) // 2])
        if number < len(written):
            rank = documents.index(row["id"].rpartition(".")[0])
            parts[(rank >= 46) + (rank >= 50)].append(tree)
        else:
            parts[3].append(replace(tree, fields=tree.fields | {"corpus": ["spoken"] * len(tree)}))
    return parts


def as_chain(tree: Tree) -> Tree:
    """The words in a row, on which a Tree-LSTM is an ordinary LSTM."""
    nodes = tree.word_nodes()
    fields = {name: [values[node] for node in nodes] for name, values in tree.fields.items()}
    features = None if tree.features is None else tree.features[nodes]
    return replace(
        Tree.from_heads(range(len(nodes)), tree.words(), fields), target=tree.target, features=features
    )


def run(options: Namespace, name: str, parts: Parts, vectors: Any, size: int, seed: int) -> dict:
    train, dev, test, spoken = (
        [as_chain(tree) for tree in part] if name == "sequence" else part for part in parts
    )
    encoder = "bidirectional" if name == "sequence" else name
    model = TreePruner(
        encoder=encoder, vectors=vectors, rate=options.rate or "references", **settings(options, size, seed)
    )
    model.fit(train + spoken, validation=dev)
    if options.draw:
        draw(test[0], model.predict(test[:1])[0], options.draw)
    return percent(model, model.evaluate(test))


def with_transformer(options: Namespace, parts: Parts) -> Parts:
    """The trees with a transformer's states as features, cut down to what so few sentences can support."""
    from word_features import with_word_features

    parts = [with_word_features(part, options.transformer, options.device) for part in parts]
    words = np.concatenate([tree.features[tree.word_nodes()] for tree in parts[0]])
    reduce = make_pipeline(StandardScaler(), PCA(min(96, *words.shape), random_state=0)).fit(words)
    return [[replace(tree, features=reduce.transform(tree.features)) for tree in part] for part in parts]


def main() -> None:
    parser = options_parser(__doc__, ["bidirectional", "top-down", "child-sum", "nary", "sequence"])
    parser.add_argument(
        "--spacy", default="en_core_web_sm", metavar="MODEL", help="the parser's name or folder"
    )
    parser.add_argument(
        "--parses", metavar="FILE", help="in its place, bracketed parses of bnc.jsonl, line for line"
    )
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
        figures = repeat(partial(run, options, name, parts, vectors), options)
        rows[name] = {"published": PUBLISHED.get(name, "")} | figures
    sentences = [tree.words() for tree in parts[2]]
    everything = compression_metrics(sentences, sentences, [tree.target for tree in parts[2]])
    rows["baseline: keep every word"] = {name: 100 * value for name, value in everything.items()}
    print_table("CLwritten", rows)


if __name__ == "__main__":
    run_main(main)
