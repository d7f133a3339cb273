"""Python source: the syntax tree, labelled with the names of the `ast` classes."""

import ast
import io
import warnings
from collections.abc import Iterator

from ..trees.tree import Tree

MAX_SOURCE_BYTES = 20_000_000


def from_ast(node: ast.AST) -> Tree:
    """A syntax tree in reading order. An object that `ast` reuses becomes a node at each use."""
    parents: list[int] = []
    labels: list[str] = []
    waiting = [(node, -1)]
    while waiting:
        node, parent = waiting.pop()
        waiting.extend((child, len(labels)) for child in reversed(list(ast.iter_child_nodes(node))))
        parents.append(parent)
        labels.append(type(node).__name__)
    return Tree(parents, labels)


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    """A module's tree. Python decodes the bytes, so an encoding line counts."""
    if len(source := stream.read(MAX_SOURCE_BYTES + 1)) > MAX_SOURCE_BYTES:
        raise ValueError(f"over the limit of {MAX_SOURCE_BYTES:,} bytes of source. Split the module")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Remarks on the code's style are not ours to pass on.
            tree = from_ast(ast.parse(source))
    except SyntaxError as error:
        raise ValueError(
            f"line {error.lineno or 1}: not valid Python ({error.msg}). Fix it or leave it out"
        ) from None
    except ValueError as error:
        raise ValueError(f"{error}. Fix the source or leave it out") from None
    except (RecursionError, MemoryError):
        raise ValueError("nested too deeply for Python's own parser. Split the longest expression") from None
    yield tree
