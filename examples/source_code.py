"""Tell from a function's syntax tree which package of Python's standard library it is from."""

from argparse import Namespace
from functools import partial
from typing import Any

from protocol import options_parser, percent, print_table, repeat, run_main, settings

from dgl_treelstm import Tree, TreeClassifier
from dgl_treelstm.cli.demo import library_functions, linear_baseline

# Those with at least four files of functions, so that some are left to test on.
PACKAGES = (
    "asyncio ctypes email encodings http importlib json multiprocessing tkinter unittest urllib wsgiref xml"
)


def run(options: Namespace, train: list[Tree], test: list[Tree], size: int, seed: int) -> dict:
    model = TreeClassifier(**settings(options, size, seed)).fit(train)
    return percent(model, {"accuracy": model.score(test)})


def main() -> None:
    parser = options_parser(__doc__, ["default"], words=False)
    parser.add_argument("--packages", nargs="+", default=PACKAGES.split(), metavar="NAME")
    options = parser.parse_args()
    train, test = library_functions(options.packages)
    rows: dict[str, dict[str, Any]] = {"default": repeat(partial(run, options, train, test), options)}
    baseline = linear_baseline().fit(train, [tree.target for tree in train])
    accuracy = baseline.score(test, [tree.target for tree in test])
    rows["baseline: TF-IDF and a linear SVM"] = {"accuracy": 100 * accuracy}
    print_table("Standard library", rows)


if __name__ == "__main__":
    run_main(main)
