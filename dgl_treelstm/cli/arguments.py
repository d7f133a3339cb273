"""The command line's grammar, made from the tasks' keywords and the table of formats."""

import argparse
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from .. import __version__
from ..formats import FORMATS, OPTIONS
from ..tasks.catalog import Keyword, tasks

_METAVARS = {
    "PathLike": "FILE",
    "Mapping": "NAME=X,...",
    "Sequence": "NAME,...",
    "int": "N",
    "float": "X",
    "str": "NAME",
}
_ALIASES = {"random_state": ["--seed"]}
_DEFAULTS = {
    "verbose": True,
    "checkpoint": "MODEL.checkpoint",
    "vectors_encoding": "--encoding",
}  # where they differ from Python's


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
            if keyword.choices or "Callable" not in keyword.types:
                _add_keyword(train, keyword)

    evaluate = command("evaluate", "score a model on trees with known answers")
    _add_overrides(evaluate)
    evaluate.add_argument(
        "--per-class", action="store_true", help="add each class's figures, and the confusions"
    )
    evaluate.add_argument("--json", action="store_true", help="print one JSON object, with fractions of 1")

    predict = command("predict", "print one result for each tree, in order")
    _add_overrides(predict)
    predict.add_argument("--proba", action="store_true", help="print probabilities, as JSON")
    predict.add_argument("--names", action="store_true", help="start each line with the tree's file and name")

    similar = command("similar", "list the characters, or other trees, nearest to one")
    similar.add_argument("query", metavar="QUERY", help="a character, a sequence, or a tree's name")
    similar.add_argument("-k", type=int, default=10, metavar="N", help="how many; 10 by default")
    similar.add_argument("--among", metavar="LIST", help="only these characters or names, or a file of them")
    similar.add_argument(
        "--all", action="store_true", help="search rare characters too, not only common ones"
    )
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
        shown = [*keyword.choices, *[name for kind, name in _METAVARS.items() if kind in keyword.types][:1]]
        options |= {"type": partial(_value_of, keyword), "metavar": "|".join(shown)}
    parser.add_argument("--" + keyword.name.replace("_", "-"), *_ALIASES.get(keyword.name, ()), **options)


def _add_trees(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file or a folder of trees, or - for standard input")
    reading = parser.add_argument_group("reading the trees")
    reading.add_argument("--format", choices=FORMATS, help="by default the suffix decides")
    reading.add_argument("--encoding", default="utf-8", help="the text's encoding; utf-8 by default")
    reading.add_argument(
        "--skip-faulty", action="store_true", help="leave out a folder's faulty files, and list them"
    )
    for name, option in OPTIONS.items():
        reading.add_argument(f"--{name}", choices=option.choices, help=option.help)


def _add_overrides(parser: argparse.ArgumentParser) -> None:
    """The trees to apply a model to, and those of its settings that may differ from training."""
    _add_trees(parser)
    clean = "clean the trees as `train --clean` does; by default if training did"
    parser.add_argument("--clean", action=argparse.BooleanOptionalAction, help=clean)
    _add_keyword(parser, tasks()["prune"].keywords["rate"]._replace(default=None))


def _value_of(keyword: Keyword, text: str) -> Any:
    if text in keyword.choices:
        return text
    if text.lower() == "none" and "None" in keyword.types:
        return None
    if "Sequence" in keyword.types:
        return [name.strip() for name in text.split(",") if name.strip() and text != "none"]
    if "Mapping" in keyword.types and "PathLike" not in keyword.types:
        with suppress(ValueError):
            return {
                name: float(number) for name, _, number in (item.rpartition("=") for item in text.split(","))
            }
    for kind, convert in ("int", int), ("float", float), ("PathLike", str), ("str", str):
        if kind in keyword.types:
            with suppress(ValueError):
                return convert(text)
    wanted = [*keyword.choices, *sorted(keyword.types & {"int", "float"})]
    raise argparse.ArgumentTypeError(f"expected {' or '.join(wanted)}, not {text!r}")
