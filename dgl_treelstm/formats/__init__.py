"""Read and write trees. Each format has its own module; this one picks among them."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TextIO

from ..streams import PathLike, blocks, lines, located, reading, require_path, writing
from ..trees.tree import Tree
from . import brackets, conllu, ids, inex, jsonl, python, xml
from .folders import FORMATS, files_of, format_of
from .mismatch import suggesting_format

__all__ = ["FORMATS", "format_of", "iter_trees", "read_trees", "write_trees"]


def read_trees(
    path: PathLike,
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    column: str = "upos",
    region: str | None = None,
) -> list[Tree]:
    """The trees in a file, or in all of a folder's files.

    Args:
        path: a file, which may be gzipped, or a folder. If all of a folder's files lie in subfolders,
            each subfolder's name is the `target` of its trees, unless they have their own.
        format: brackets, inex, conllu, jsonl, xml, python or ids. By default the suffix decides.
        encoding: the text's encoding. Python source declares its own.
        column: for conllu, the column that gives `node_targets`: upos, xpos or deprel.
        region: for ids, whose form of a character to take: a source letter such as G, T or J.
    """
    return list(iter_trees(path, format, encoding=encoding, column=column, region=region))


def iter_trees(
    path: PathLike,
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    column: str = "upos",
    region: str | None = None,
) -> Iterator[Tree]:
    """Like `read_trees`, but one tree at a time, so the file may be larger than memory."""
    require_path(path)
    conllu.check_column(column)
    format = format_of(path, format)
    if format == "ids":  # Any line of any file may describe a component, so the table is read first.
        return _characters(path, ids.read_sequences(path, encoding=encoding, region=region))
    return _trees_of_files(Path(path), files_of(path, format), format, encoding, column)


def write_trees(
    trees: Iterable[Tree], path: PathLike | TextIO, format: str | None = None, *, column: str = "upos"
) -> None:
    """Write trees as brackets, inex, jsonl or conllu, so that they read back equal.

    Args:
        trees: any iterable, which is consumed one tree at a time.
        path: a file, which is replaced only once all is written, or an open text stream.
        format: by default the file's suffix decides. A stream needs it.
        column: for conllu, the column that takes `node_targets`.
    """
    conllu.check_column(column)
    serializers: dict[str, Callable[[Tree], str]] = {
        "brackets": brackets.serialize,
        "inex": inex.serialize,
        "jsonl": jsonl.serialize,
        "conllu": partial(conllu.serialize, column=column),
    }
    if isinstance(path, str | os.PathLike):
        format, place = format_of(path, format), f"{path}: "
    else:
        place = ""
    if format not in serializers:
        raise ValueError(f"{place}cannot write format={format!r}. Use one of {', '.join(serializers)}")
    with writing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as stream:
        for number, tree in enumerate(trees, 1):
            with located(f"{place}tree {number}"):
                stream.write(serializers[format](tree))


def _characters(path: PathLike, sequences: dict[str, str]) -> Iterator[Tree]:
    with located(path):
        yield from ids.expand_all(sequences)


def _trees_of_files(top: Path, files: list[Path], format: str, encoding: str, column: str) -> Iterator[Tree]:
    names = [Path(file.name) if file == top else file.relative_to(top) for file in files]
    by_class = all(len(name.parts) > 1 for name in names)
    for file, name in zip(files, names, strict=True):
        for tree in _trees_of_file(file, format, encoding, column):
            if format in ("xml", "python"):
                tree.name = name.as_posix()
            if by_class and tree.target is None:
                tree.target = name.parts[0]
            yield tree


def _trees_of_file(file: Path, format: str, encoding: str, column: str) -> Iterator[Tree]:
    with suggesting_format(file, format), reading(file) as stream:
        match format:
            case "brackets":
                yield from brackets.parse(blocks(stream, encoding))
            case "inex":
                yield from inex.parse(blocks(stream, encoding))
            case "conllu":
                yield from conllu.parse(lines(stream, encoding), column)
            case "jsonl":
                yield from jsonl.parse(lines(stream, encoding))
            case "xml":
                yield xml.parse(stream, encoding)
            case "python":
                yield python.parse(stream.read(python.MAX_SOURCE_BYTES + 1))
