"""Run a format's reader over a file, a folder or an open file."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from ..streams import RECODED, PathLike, codec_name, is_open_file, name_of, reading
from ..trees.pair import Pair
from ..trees.source import Source
from ..trees.tree import Tree
from .folders import files_of
from .table import FORMATS

OnFault = Callable[[ValueError], object]


def read_files(
    path: PathLike | IO[Any],
    format: str,
    encoding: str,
    options: dict[str, Any],
    on_fault: OnFault | None = None,
) -> Iterator[Tree]:
    """What the reader finds in each file, with the names and classes that the paths give."""
    codec_name(encoding)
    if is_open_file(path):
        file = cast(IO[Any], path)
        is_text = isinstance(file, io.TextIOBase) or isinstance(file.read(0), str)
        return _read_file(file, Path(name_of(file)).name, format, RECODED if is_text else encoding, options)
    return _read_folder(Path(cast(PathLike, path)), format, encoding, options, on_fault)


def _read_folder(
    top: Path, format: str, encoding: str, options: dict[str, Any], on_fault: OnFault | None
) -> Iterator[Tree]:
    files = files_of(top, format)
    names = [Path(file.name) if file == top else file.relative_to(top) for file in files]
    strays = [name for name in names if len(name.parts) == 1]
    classes = sorted({name.parts[0] for name in names if len(name.parts) > 1})
    beside = f"beside the class folders {classes[0]}/ and {classes[1]}/" if strays and classes[1:] else None
    faults = 0
    for file, name in zip(files, names, strict=True):
        trees = _read_file(file, name.as_posix(), format, encoding, options)
        try:
            # A file is skipped whole, so none of its trees may be handed on before its end.
            for tree in list(trees) if on_fault else trees:
                if tree.target is None and tree.source:
                    if not strays:
                        tree.target, tree.source.missing_target = name.parts[0], None
                    elif beside:
                        tree.source.missing_target = (
                            f"{top / strays[0]} lies {beside}, so they give no targets: "
                            "move it into one of them, or away"
                        )
                yield tree
        except ValueError as error:
            if on_fault is None:
                advice = ""
                if beside and name in strays:
                    advice = f". The file lies {beside}: if it is no data, move it away"
                elif len(files) > 1:
                    advice = ". To skip such files, pass --skip-faulty (skip_faulty=True in Python)"
                raise type(error)(f"{error}{advice}") from None
            if (faults := faults + 1) == len(files):
                raise ValueError(f"no file is left after skipping the faulty ones. {error}") from None
            on_fault(error)


def _read_file(
    file: Path | IO[Any], name: str, format: str, encoding: str, options: dict[str, Any]
) -> Iterator[Tree]:
    path, kind, found = name_of(file), FORMATS[format], False
    with reading(file) as stream:
        try:
            for tree in kind.reader(stream, encoding, **options):
                tree.source = source = tree.source or Source(format)
                source.file, found = path, True
                if kind.one_per_file:
                    tree.name = name
                if kind.pairs and isinstance(tree, Pair):
                    for side in tree:
                        side.source = Source(format, path, source.line)
                yield tree
        except ValueError as error:
            if found or kind.one_per_file or re.search("--format|--encoding", str(error)):
                raise
            raise ValueError(
                f"{error}. If the file is not {format}, pass --format (format= in Python)"
            ) from None
