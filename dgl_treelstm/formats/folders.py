"""Which files a path stands for, and which format they are in."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..streams import PathLike, require_path
from .table import FORMATS

NAME_THE_FORMAT = f"--format (format= in Python), one of {', '.join(FORMATS)}"

_FORMAT_OF_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}
_INCIDENTAL = (".json", ".html", ".htm", ".svg")  # Settings, pages and pictures lie beside all kinds of data.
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
    found: dict[str, Path] = {}
    for file in _without_incidental(sorted(_walk(Path(path)))) if os.path.isdir(path) else [Path(path)]:
        if name := _suffix_format(file):
            found.setdefault(name, file)
    if len(found) > 1:
        examples = " and ".join(found[name].relative_to(path).as_posix() for name in sorted(found))
        raise ValueError(
            f"{path}: holds {' and '.join(sorted(found))} files, such as {examples}. "
            f"Move those that are no data, or choose with {NAME_THE_FORMAT}"
        )
    if not found:
        raise ValueError(f"{path}: no file suffix tells the format. Name it with {NAME_THE_FORMAT}")
    return next(iter(found))


def files_of(path: PathLike, format: str) -> list[Path]:
    """The file itself, or a folder's files of this format in sorted order."""
    require_path(path)
    if not os.path.isdir(path):
        return [Path(path)]
    files = sorted(_walk(Path(path)), key=lambda file: file.parts)
    suffix_format = format if FORMATS[format].suffixes else _FORMAT_OF_SUFFIX[".txt"]
    chosen = _without_incidental([file for file in files if _suffix_format(file) == suffix_format])
    chosen = chosen or [file for file in files if _suffix_format(file) is None]
    if not chosen:
        raise ValueError(f"{path}: holds no {format} files. Check the path and {NAME_THE_FORMAT}")
    return chosen


def _suffix(file: Path) -> str:
    return os.path.splitext(file.name.lower().removesuffix(".gz"))[1]


def _suffix_format(file: Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get(_suffix(file))


def _without_incidental(files: list[Path]) -> list[Path]:
    """The files with a known suffix, less the incidental ones unless those are the greater part."""
    known = [file for file in files if _suffix_format(file)]
    main = [file for file in known if _suffix(file) not in _INCIDENTAL]
    return main if 2 * len(main) >= len(known) else known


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
