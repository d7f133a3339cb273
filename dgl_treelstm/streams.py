"""Open files, plain or gzipped, and turn their faults into errors that name the file."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO, cast

from .atomic import atomic_write

PathLike = str | os.PathLike[str]

MAX_LINE = 250_000_000
BLOCK = 65_536


class MissingPathError(FileNotFoundError, ValueError):
    """A path that does not exist."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def excerpt(value: object) -> str:
    """A value as a message quotes it: on one line, and short."""
    shown = repr(value[:41] if isinstance(value, str) else value)
    return shown if len(shown) <= 42 else shown[:40] + "…"


def require_path(path: PathLike) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"expected the path of a file or a folder, not {excerpt(path)}")
    if not os.path.exists(path):
        raise MissingPathError(f"{path}: no such file or folder. Check the path")


def _is_gzipped(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


@contextmanager
def reading(path: PathLike) -> Iterator[io.BufferedReader]:
    """The file's bytes. Any fault met in the block becomes a ValueError that names the file."""
    require_path(path)
    with located(path):
        try:
            with (gzip.open if _is_gzipped(path) else open)(path, "rb") as stream:
                yield cast(io.BufferedReader, stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"not a whole gzip file ({error}). Download or compress it again") from None
        except OSError as error:
            raise ValueError(f"cannot be read ({error.strerror}). Name a file that you can read") from None


@contextmanager
def writing(path: PathLike) -> Iterator[TextIO]:
    """A UTF-8 stream that replaces the file once it is complete."""
    opener = gzip.open if _is_gzipped(path) else open
    with atomic_write(path) as temporary, opener(temporary, "wt", encoding="utf-8", newline="\n") as stream:
        yield cast(TextIO, stream)


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # Unlike a look-up, this also refuses codecs that are not for text.
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: give --encoding a name such as latin-1") from None
    return codecs.lookup(encoding).name


def undecodable(encoding: str) -> str:
    return f"the text is not {encoding}. Name its encoding with --encoding (encoding= in Python)"


def _pieces(stream: io.BufferedReader, encoding: str, size: int) -> Iterator[str]:
    """The stream's lines, a longer one in pieces of `size` characters."""
    codec, line = codec_name(encoding), 1
    with io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec) as text:
        try:
            while piece := text.readline(size):
                yield piece
                line += piece[-1] == "\n"
        except UnicodeError as error:
            line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
            raise ValueError(f"line {line}: {undecodable(encoding)}") from None


def blocks(stream: io.BufferedReader, encoding: str) -> Iterator[str]:
    """The stream's text, a bounded block at a time."""
    pieces, length = [], 0
    for piece in _pieces(stream, encoding, BLOCK):
        pieces.append(piece)
        if (length := length + len(piece)) >= BLOCK:
            yield "".join(pieces)
            pieces, length = [], 0
    yield "".join(pieces)


def lines(stream: io.BufferedReader, encoding: str) -> Iterator[tuple[int, str]]:
    """The stream's lines, numbered from 1 and without their ends."""
    for number, line in enumerate(_pieces(stream, encoding, MAX_LINE + 1), 1):
        if len(line := line.removesuffix("\n")) > MAX_LINE:
            raise ValueError(f"line {number}: over the limit of {MAX_LINE:,} characters. Split it")
        yield number, line
