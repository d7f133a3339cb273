"""Read and write trees. Each format has its own module, and a row in the table."""

from __future__ import annotations

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from inspect import cleandoc
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, TextIO

from ..streams import PathLike, excerpt, head_of, is_open_file, located, name_of, require_path, writing
from ..trees.converters import converter_for
from ..trees.pair import Pair
from ..trees.tree import Tree
from .files import OnFault, read_files
from .folders import format_of
from .table import FORMATS, OPTIONS, Format, Option, ReadOptions, options_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FORMATS", "OPTIONS", "Format", "Option", "format_of", "iter_trees", "read_trees", "write_trees"]


def read_trees(
    path: PathLike | IO[Any],
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    skip_faulty: bool | OnFault = False,
    **options: Unpack[ReadOptions],
) -> list[Tree]:
    """The trees in a file, or in all of a folder's files. A jsonl record with "pair" gives a `Pair`.

    Args:
        path: a file, which may be gzipped, a folder, an open file, or "-" for standard input. If all of
            a folder's files lie in subfolders, each subfolder's name is the `target` of its trees, unless
            they have their own.
        format: {formats}. By default the suffix decides.
        encoding: the text's encoding. Python source declares its own, and XML and HTML may.
        skip_faulty: leave out a folder's faulty files, with a warning for each. A function is called with
            each error instead.
        {options}
    """
    # Trees hold no cycles, and the collector would spend a quarter of the time looking for some.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return list(iter_trees(path, format, encoding=encoding, skip_faulty=skip_faulty, **options))
    finally:
        if was_collecting:
            gc.enable()


read_trees.__doc__ = cleandoc(read_trees.__doc__ or "").format(
    formats=", ".join(FORMATS),
    options="\n    ".join(f"{name}: for {option.help}." for name, option in OPTIONS.items()),
)


def iter_trees(
    path: PathLike | IO[Any],
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    skip_faulty: bool | OnFault = False,
    **options: Unpack[ReadOptions],
) -> Iterator[Tree]:
    """Like `read_trees`, but one tree at a time, so the file may be larger than memory."""
    if isinstance(path, str) and path == "-":
        path = getattr(sys.stdin, "buffer", sys.stdin)
    if not is_open_file(path):
        require_path(path)
    format = format_of(name_of(path), format)
    on_fault = skip_faulty if callable(skip_faulty) else _warn if skip_faulty else None
    trees = read_files(path, format, encoding, options_for(format, options), on_fault)
    return combiner(trees) if (combiner := FORMATS[format].combiner) else trees


def _warn(error: ValueError) -> None:
    warnings.warn(f"skipped {error}", stacklevel=2)


def parse_tree(text: str, format: str) -> Tree:
    """The one tree in a string."""
    if not isinstance(text, str):
        raise ValueError(f"expected a tree as text, not a {type(text).__name__}")
    stream = io.StringIO(text)
    stream.name = excerpt(text)
    trees = list(islice(iter_trees(stream, format), 2))
    if len(trees) != 1:
        raise ValueError(f"expected exactly one tree in {stream.name}. For several, use read_trees")
    if trees[0].source:
        trees[0].source.file = None
    if FORMATS[format].one_per_file:
        trees[0].name = None
    return trees[0]


def write_trees(
    trees: Iterable[Tree | tuple[Tree, Tree]],
    path: PathLike | TextIO,
    format: str | None = None,
    *,
    column: str | None = None,
) -> None:
    """Write trees so that they read back equal.

    A tree that was read from conllu, jsonl or html and is written in the same format comes back whole,
    with only its changes filled in.

    Args:
        trees: any iterable, which is consumed one tree at a time. Only jsonl holds pairs.
        path: an open text stream, "-" for standard output, or a file. An existing file must be in the same
            format, and is replaced only once all is written.
        format: by default the file's suffix decides. A stream needs it.
        column: for conllu, the column that takes `node_targets`: by default the one that they came from.
    """
    place = ""
    if path == "-":
        path = sys.stdout
    if isinstance(path, str | os.PathLike):
        format, place = format_of(path, format), f"{path}: "
    if format not in FORMATS or not (writer := FORMATS[format].writer):
        writable = ", ".join(name for name in FORMATS if FORMATS[name].writer)
        raise ValueError(f"{place}cannot write format={format!r}. Use one of {writable}")
    if isinstance(path, io.RawIOBase | io.BufferedIOBase) or not (place or hasattr(path, "write")):
        raise ValueError(f"expected a path or a file that is open for text, not a {type(path).__name__}")
    if isinstance(trees, Tree | Pair):
        raise ValueError(f"expected a list of trees, got one {type(trees).__name__}: put it in a list")
    options, is_own, previous = options_for(format, {"column": column}), partial(_holds, format), None
    with (
        writing(path, format, is_own) if isinstance(path, str | os.PathLike) else nullcontext(path) as stream
    ):
        for number, tree in enumerate(trees, 1):
            with located(f"{place}tree {number}"):
                stream.write(writer(item := _writable(tree, format), previous, **options))
            previous = item


def _writable(item: object, format: str) -> Tree | Pair:
    if isinstance(item, Tree):
        return item
    if not isinstance(item, tuple) or len(item) != 2:
        advice = f": convert it with {converter}" if (converter := converter_for(item)) else ""
        raise ValueError(f"it is a {type(item).__name__} and not one of our Trees{advice}")
    if not FORMATS[format].pairs:
        raise ValueError(f"{format} cannot hold a pair. Write jsonl instead")
    return item if isinstance(item, Pair) else Pair(*item)


def _holds(format: str, path: PathLike) -> bool:
    """Whether a file starts with a tree in this format, or is blank."""
    if FORMATS[format].lenient:
        return format_of(path) == format
    return not head_of(path).strip() or next(iter_trees(path, format), None) is not None
