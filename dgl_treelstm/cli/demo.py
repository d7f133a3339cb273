"""A first run that needs no data: guess from a function's syntax tree which part of Python it is from."""

import ast
import sysconfig
import time
import zlib
from argparse import Namespace
from collections import Counter
from pathlib import Path

from .. import TreeClassifier
from ..formats.python import from_ast
from ..trees.tree import Tree

_PACKAGES = "asyncio", "email", "logging", "multiprocessing", "unittest", "xml"
_MIN_NODES = 40


def demo(arguments: Namespace) -> None:
    start = time.perf_counter()
    trees = [tree for package in _PACKAGES for tree in _functions(package)]
    # Copies of one function fall on the same side.
    held_out = [zlib.crc32(" ".join(tree.labels).encode()) % 5 == 0 for tree in trees]
    training = [tree for tree, held in zip(trees, held_out, strict=True) if not held]
    test = [tree for tree, held in zip(trees, held_out, strict=True) if held]
    print(f"Which package is a function from: {', '.join(_PACKAGES)}?")
    print(f"The model sees its syntax tree, without names. {len(training):,} train, {len(test):,} test.")
    print("The first run also compiles the kernels.", flush=True)
    model = TreeClassifier(hidden_size=64, epochs=15, batch_size=16, device=arguments.device, verbose=True)
    accuracy = model.fit(training).evaluate(test)["accuracy"]
    commonest = Counter(tree.target for tree in training).most_common(1)[0][0]
    baseline = sum(tree.target == commonest for tree in test) / len(test)
    print(f"Held-out accuracy, Cross Tree-LSTM:  {accuracy:.1%}")
    print(f"Baseline, always the commonest class: {baseline:.1%}")
    print(f"Done in {time.perf_counter() - start:.0f} s.")


def _functions(package: str) -> list[Tree]:
    trees = []
    for file in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        if "test" in file.parent.parts[-2:]:
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if (
                isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                and len(tree := from_ast(node)) >= _MIN_NODES
            ):
                tree.target = package
                trees.append(tree)
    return trees
