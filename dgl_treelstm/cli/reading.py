"""The trees that a command's arguments name."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from ..formats import OPTIONS, iter_trees
from ..trees.tree import Tree


def trees_in(path: str, arguments: Namespace, **defaults: Any) -> Iterator[Tree]:
    options = {name: getattr(arguments, name) or defaults.get(name) for name in OPTIONS}
    on_fault = arguments.skip_faulty and (lambda error: print(f"Skipped {error}", file=sys.stderr))
    return iter_trees(path, arguments.format, encoding=arguments.encoding, skip_faulty=on_fault, **options)
