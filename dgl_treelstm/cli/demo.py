"""A first run that needs no data: guess from a function's syntax tree which part of Python it is from."""

import ast
import sysconfig
import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from ..tasks.classifier import TreeClassifier
from ..tasks.encoding.tokens import subwords
from ..trees.converters import from_ast
from ..trees.tree import Tree

_PACKAGES = "asyncio", "email", "importlib", "multiprocessing", "unittest", "xml"
_MIN_NODES = 40


def demo(arguments: Namespace) -> None:
    start = time.perf_counter()
    training, test = library_functions(_PACKAGES)
    print(f"Which package is a function from: {', '.join(_PACKAGES)}?")
    print(
        f"{len(training):,} functions to learn from, and {len(test):,} from other files to test on.",
        flush=True,
    )
    accuracy = TreeClassifier(device=arguments.device, verbose=True).fit(training).score(test)
    baseline = linear_baseline().fit(training, [tree.target for tree in training])
    print(f"TreeClassifier, default settings:  {accuracy:.1%}")
    print(f"TF-IDF and a linear SVM:           {baseline.score(test, [tree.target for tree in test]):.1%}")
    print(f"Done in {time.perf_counter() - start:.0f} s.")


def library_functions(packages: Iterable[str]) -> tuple[list[Tree], list[Tree]]:
    """Functions of the standard library to train on, and to test on: every fourth file of a package."""
    parts: tuple[list[Tree], list[Tree]] = [], []
    for package in packages:
        folder = Path(sysconfig.get_path("stdlib"), package)
        files = (
            file
            for file in sorted(folder.rglob("*.py"))
            if "test" not in "/".join(file.relative_to(folder).parts[:-1])
        )
        for number, functions in enumerate(filter(None, map(_functions_in, files))):
            for tree in functions:
                tree.target = package
                parts[number % 4 == 3].append(tree)
    return parts


def linear_baseline() -> Any:
    """What one would try first: TF-IDF on the subwords of a tree's labels and fields, and a linear SVM."""
    return make_pipeline(TfidfVectorizer(analyzer=_subwords_of, sublinear_tf=True), LinearSVC(random_state=0))


def _functions_in(file: Path) -> list[Tree]:
    nodes = (
        node
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    trees = [tree for tree in map(from_ast, nodes) if len(tree) >= _MIN_NODES]
    for tree in trees:
        tree.name = file.name
    return trees


def _subwords_of(tree: Tree) -> list[str]:
    values = (
        value for column in (tree.labels, *tree.fields.values()) for value in column if value is not None
    )
    return [piece for value in values for piece in subwords(str(value))]
