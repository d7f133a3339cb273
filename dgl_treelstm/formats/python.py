"""Python source: the syntax tree, labelled with the names of the `ast` classes."""

import ast
import io
import warnings
from collections.abc import Iterator

from ..streams import RECODED
from ..trees.converters import from_ast
from ..trees.tree import Tree

__all__ = ["from_ast", "read"]

MAX_SOURCE_BYTES = 20_000_000


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    """A module's tree. Python decodes the bytes, so an encoding line counts."""
    if len(source := stream.read(MAX_SOURCE_BYTES + 1)) > MAX_SOURCE_BYTES:
        raise ValueError(f"over the limit of {MAX_SOURCE_BYTES:,} bytes of source. Split the module")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Remarks on the code's style are not ours to pass on.
            tree = from_ast(ast.parse(source.decode(encoding) if encoding == RECODED else source))
    except SyntaxError as error:
        raise ValueError(
            f"line {error.lineno or 1}: not valid Python ({error.msg}). Fix it or leave it out"
        ) from None
    except ValueError as error:
        raise ValueError(f"{error}. Fix the source or leave it out") from None
    except (RecursionError, MemoryError):
        raise ValueError("nested too deeply for Python's own parser. Split the longest expression") from None
    yield tree
