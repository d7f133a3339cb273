"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

# Options that become the estimator's keywords. One that is left out keeps the task's own default.
SETTINGS: dict[str, dict[str, Any]] = {
    "encoder": {"choices": ["child-sum", "nary", "top-down", "cross", "bidirectional"]},
    "vectors": {"metavar": "FILE", "help": "pretrained word vectors, from GloVe or word2vec"},
    "tune_vectors": {"action": "store_true", "help": "train the word vectors too"},
    "inputs": {
        "choices": ["auto", "all", "leaves", "features"],
        "help": "the labels to read; auto hides those that give the target away",
    },
    "hidden_size": {"type": int, "metavar": "N"},
    "max_children": {"type": int, "metavar": "N", "help": "nary: positions with weights of their own"},
    "forget": {"choices": ["full", "diagonal"], "help": "nary: the forget gates' weights"},
    "epochs": {"type": int, "metavar": "N", "help": "the most epochs; training stops when validation stalls"},
    "batch_size": {"type": int, "metavar": "N", "help": "trees in a batch"},
    "max_nodes": {"type": int, "metavar": "N", "help": "nodes computed at once; lower it to save memory"},
    "learning_rate": {"type": float, "metavar": "X"},
    "weight_decay": {"type": float, "metavar": "X"},
    "dropout": {"type": float, "metavar": "X"},
    "rate": {
        "type": float,
        "metavar": "X",
        "help": "prune: the share of leaves to keep; by default the data's",
    },
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dgl-treelstm: error: {message}. See `{self.prog} --help`\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dgl-treelstm", description="Train and use Tree-LSTMs.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("--device", default="cpu", help="cpu (the default), cuda, cuda:1, ...")
        return added

    command("demo", "learn from the syntax trees of Python's standard library")

    train = command("train", "train a model; a run that was cut off resumes")
    train.add_argument("task", choices=["classify", "regress", "relabel", "prune", "embed"])
    _add_trees(train)
    train.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
    train.add_argument(
        "--dev", metavar="PATH", help="validation trees; by default a tenth of the training set"
    )
    train.add_argument("--seed", type=int, default=0, metavar="N")
    train.add_argument("--quiet", action="store_true", help="show no progress bar")
    for name, options in SETTINGS.items():
        train.add_argument("--" + name.replace("_", "-"), default=argparse.SUPPRESS, **options)

    evaluate = command("evaluate", "score a model on trees with known answers")
    evaluate.add_argument("model", metavar="MODEL")
    _add_trees(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print one JSON object, with fractions of 1")

    predict = command("predict", "print one result for each tree, in order")
    predict.add_argument("model", metavar="MODEL")
    _add_trees(predict)

    similar = command("similar", "list the characters, or other trees, nearest to one")
    similar.add_argument("model", metavar="MODEL", help="from `train embed`")
    similar.add_argument("query", metavar="QUERY", help="a character, a sequence, or a tree's name")
    similar.add_argument("-k", type=int, default=10, metavar="N", help="how many; 10 by default")
    similar.add_argument("--among", metavar="LIST", help="only these characters or names, or a file of them")
    similar.add_argument("--encoding", default="utf-8", help="of that file")

    export = command("export", "write an embedding model's vectors as word2vec text")
    export.add_argument("model", metavar="MODEL", help="from `train embed`")
    export.add_argument("--out", required=True, metavar="FILE", help="the file to write")
    return parser


def _add_trees(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file or a folder of trees")
    formats = ["brackets", "inex", "conllu", "jsonl", "xml", "python", "ids"]
    parser.add_argument("--format", choices=formats, help="by default the suffix decides")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument(
        "--column",
        choices=["upos", "xpos", "deprel"],
        help="conllu: the column to learn; by default the model's, or upos",
    )
    parser.add_argument("--region", help="ids: whose character forms to take, such as G, T or J")
    parser.add_argument(
        "--clean",
        action=argparse.BooleanOptionalAction,
        help="drop a treebank's empty elements, function tags and indices; "
        "evaluate does so by default if training did",
    )
