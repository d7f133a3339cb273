"""Which files a path stands for, and which format they are in."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..streams import PathLike, reading, require_path
from ..trees.tree import Tree
from .table import FORMATS

NAME_THE_FORMAT = f"--format (format= in Python), one of {', '.join(FORMATS)}"

_FORMAT_OF_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|copying|changelog|notice)([-_.]\w+)?\.(txt|md|rst)|readme|licen[cs]e|copying",
    re.IGNORECASE,
)


def format_of(path: PathLike, format: str | None = None) -> str:
    """The format to use for a file or a folder: `format` if given, or else what the suffixes say."""
    if format is not None:
        if format not in FORMATS:
            raise ValueError(f"unknown format {format!r}: use {NAME_THE_FORMAT}")
        return format
    files = _walk(Path(path)) if os.path.isdir(path) else [Path(path)]
    found = sorted({name for file in files if (name := _suffix_format(file))})
    if len(found) > 1:
        raise ValueError(f"{path}: holds {' and '.join(found)} files. Choose with {NAME_THE_FORMAT}")
    if not found:
        raise ValueError(f"{path}: no file suffix tells the format. Name it with {NAME_THE_FORMAT}")
    return found[0]


def files_of(path: PathLike, format: str) -> list[Path]:
    """The file itself, or a folder's files of this format in sorted order."""
    require_path(path)
    if not os.path.isdir(path):
        return [Path(path)]
    files = sorted(_walk(Path(path)), key=lambda file: file.parts)
    suffix_format = format if FORMATS[format].suffixes else _FORMAT_OF_SUFFIX[".txt"]
    chosen = [file for file in files if _suffix_format(file) == suffix_format]
    chosen = chosen or [file for file in files if _suffix_format(file) is None]
    if not chosen:
        raise ValueError(f"{path}: holds no {format} files. Check the path and {NAME_THE_FORMAT}")
    return chosen


def read_files(path: PathLike, format: str, encoding: str, options: dict[str, Any]) -> Iterator[Tree]:
    """What the format's reader finds in each file, with the names and classes that the paths give."""
    top, files = Path(path), files_of(path, format)
    names = [Path(file.name) if file == top else file.relative_to(top) for file in files]
    by_class = all(len(name.parts) > 1 for name in names)
    for file, name in zip(files, names, strict=True):
        with reading(file) as stream:
            for tree in FORMATS[format].reader(stream, encoding, **options):
                if FORMATS[format].one_per_file:
                    tree.name = name.as_posix()
                if by_class and tree.target is None:
                    tree.target = name.parts[0]
                yield tree


def _suffix_format(file: Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get(os.path.splitext(file.name.lower().removesuffix(".gz"))[1])


def _walk(folder: Path) -> Iterator[Path]:
    waiting = [(folder, frozenset[Path]())]
    while waiting:
        folder, above = waiting.pop()
        if (real := folder.resolve()) in above:
            continue  # A link back up would never end.
        try:
            entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
            for entry in entries:
                if entry.is_dir():
                    waiting.append((entry, above | {real}))
                elif not _PAPERWORK.fullmatch(entry.name):
                    yield entry
        except OSError as error:
            raise ValueError(f"{folder}: cannot be listed ({error.strerror}). Check its mode") from None
