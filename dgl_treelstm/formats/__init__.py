"""Read and write trees. Each format has its own module, and a row in the table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, TextIO

from ..streams import PathLike, located, require_path, writing
from ..trees.tree import Tree
from .folders import format_of, read_files
from .table import FORMATS, OPTIONS, Format, Option, ReadOptions, options_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FORMATS", "OPTIONS", "Format", "Option", "format_of", "iter_trees", "read_trees", "write_trees"]


def read_trees(
    path: PathLike, format: str | None = None, *, encoding: str = "utf-8", **options: Unpack[ReadOptions]
) -> list[Tree]:
    """The trees in a file, or in all of a folder's files.

    Args:
        path: a file, which may be gzipped, or a folder. If all of a folder's files lie in subfolders,
            each subfolder's name is the `target` of its trees, unless they have their own.
        format: {formats}. By default the suffix decides.
        encoding: the text's encoding. Python source declares its own.
        {options}
    """
    return list(iter_trees(path, format, encoding=encoding, **options))


read_trees.__doc__ = (read_trees.__doc__ or "").format(
    formats=", ".join(FORMATS),
    options="\n        ".join(f"{name}: for {option.help}." for name, option in OPTIONS.items()),
)


def iter_trees(
    path: PathLike, format: str | None = None, *, encoding: str = "utf-8", **options: Unpack[ReadOptions]
) -> Iterator[Tree]:
    """Like `read_trees`, but one tree at a time, so the file may be larger than memory."""
    require_path(path)
    format = format_of(path, format)
    trees = read_files(path, format, encoding, options_for(format, options))
    return combiner(trees) if (combiner := FORMATS[format].combiner) else trees


def write_trees(
    trees: Iterable[Tree], path: PathLike | TextIO, format: str | None = None, *, column: str | None = None
) -> None:
    """Write trees as brackets, inex, jsonl or conllu, so that they read back equal.

    Args:
        trees: any iterable, which is consumed one tree at a time.
        path: a file, which is replaced only once all is written, or an open text stream.
        format: by default the file's suffix decides. A stream needs it.
        column: for conllu, the column that takes `node_targets`.
    """
    place = ""
    if isinstance(path, str | os.PathLike):
        format, place = format_of(path, format), f"{path}: "
    if format not in FORMATS or not (writer := FORMATS[format].writer):
        writable = ", ".join(name for name in FORMATS if FORMATS[name].writer)
        raise ValueError(f"{place}cannot write format={format!r}. Use one of {writable}")
    options = options_for(format, {"column": column})
    with writing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as stream:
        for number, tree in enumerate(trees, 1):
            with located(f"{place}tree {number}"):
                stream.write(writer(tree, **options))
