"""The command line's grammar, made from the tasks' keywords and the table of formats."""

import argparse
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from .. import __version__
from ..tasks.catalog import Keyword, tasks

_ALIASES = {"random_state": ["--seed"]}
_DEFAULTS = {"verbose": True, "checkpoint": "MODEL.checkpoint"}  # where they differ from Python's


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dgl-treelstm: error: {message}. See `{self.prog} --help`\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dgl-treelstm", description="Train and use Tree-LSTMs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, model: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("--device", default="cpu", help="cpu (the default), cuda, cuda:1, ...")
        if model:
            added.add_argument("model", metavar="MODEL", help="a file that `train` wrote")
        return added

    command("demo", "learn from the syntax trees of Python's standard library", model=False)

    summary = "train a model; a run that was cut off resumes"
    training = commands.add_parser("train", help=summary, epilog="`train TASK --help` lists a task's options")
    verbs = training.add_subparsers(dest="task", required=True, metavar="TASK")
    for verb, task in tasks().items():
        train = verbs.add_parser(verb, help=task.summary, description=task.summary)
        _add_trees(train)
        train.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
        train.add_argument("--dev", metavar="PATH", help="validation trees, in place of a share of PATH")
        train.add_argument("--quiet", action="store_true", help="the same as --no-verbose")
        for keyword in task.keywords.values():
            _add_keyword(train, keyword)

    evaluate = command("evaluate", "score a model on trees with known answers")
    _add_trees(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print one JSON object, with fractions of 1")

    predict = command("predict", "print one result for each tree, in order")
    _add_trees(predict)

    similar = command("similar", "list the characters, or other trees, nearest to one")
    similar.add_argument("query", metavar="QUERY", help="a character, a sequence, or a tree's name")
    similar.add_argument("-k", type=int, default=10, metavar="N", help="how many; 10 by default")
    similar.add_argument("--among", metavar="LIST", help="only these characters or names, or a file of them")
    similar.add_argument("--encoding", default="utf-8", help="of that file")

    export = command("export", "write an embedding model's vectors as word2vec text")
    export.add_argument("--out", required=True, metavar="FILE", help="the file to write")
    return parser


def _add_keyword(parser: argparse.ArgumentParser, keyword: Keyword) -> None:
    """An option for an estimator's keyword. Left out, it keeps the task's own default."""
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": keyword.help.replace("%", "%%")}
    if (default := _DEFAULTS.get(keyword.name, keyword.default)) is not None:
        options["help"] += f" Default: {default}."
    if "bool" in keyword.types:
        options["action"] = argparse.BooleanOptionalAction
    else:
        kinds = {"int": "N", "float": "X", "PathLike": "FILE", "str": "NAME"}
        shown = [*keyword.choices, *[name for kind, name in kinds.items() if kind in keyword.types][:1]]
        options |= {"type": partial(_value_of, keyword), "metavar": "|".join(shown)}
    parser.add_argument("--" + keyword.name.replace("_", "-"), *_ALIASES.get(keyword.name, ()), **options)


def _value_of(keyword: Keyword, text: str) -> Any:
    if text in keyword.choices:
        return text
    if text.lower() == "none" and "None" in keyword.types:
        return None
    for kind, convert in ("int", int), ("float", float), ("PathLike", str), ("str", str):
        if kind in keyword.types:
            with suppress(ValueError):
                return convert(text)
    wanted = [*keyword.choices, *sorted(keyword.types & {"int", "float"})]
    raise argparse.ArgumentTypeError(f"expected {' or '.join(wanted)}, not {text!r}")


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
