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


def blocks(stream: io.BufferedReader, encoding: str) -> Iterator[str]:
    """The stream's text, a bounded block at a time, with every kind of line end as a newline."""
    codec = codec_name(encoding)
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig" if codec == "utf-8" else codec)(), translate=True
    )
    line = 1
    try:
        while block := stream.read(BLOCK):
            yield (text := decoder.decode(block))
            line += text.count("\n")
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise ValueError(f"line {line}: {undecodable(encoding)}") from None


def lines(stream: io.BufferedReader, encoding: str) -> Iterator[tuple[int, str]]:
    """The stream's lines, numbered from 1 and without their ends."""
    number = 1
    unfinished: list[str] = []
    length = 0
    for text in blocks(stream, encoding):
        *finished, rest = text.split("\n")
        if finished:
            finished[0] = "".join([*unfinished, finished[0]])
            unfinished, length = [], 0
            yield from enumerate(finished, number)
            number += len(finished)
        unfinished.append(rest)
        if (length := length + len(rest)) > MAX_LINE:
            raise ValueError(f"line {number}: over the limit of {MAX_LINE:,} characters. Split it")
    yield number, "".join(unfinished)
