"""Open files, plain or gzipped, and turn their faults into errors that name the file."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TextIO, cast

from .atomic import atomic_write, is_written_through

PathLike = str | os.PathLike[str]

RECODED = "utf-8-sig"  # The encoding of an open text file's bytes, whatever the text itself declares.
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


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"expected the path of a file or a folder, not {excerpt(path)}")
    if not os.path.exists(path):
        raise MissingPathError(f"{path}: no such file or folder. Check the path")


def _is_gzipped(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


class _Borrowed(io.RawIOBase):
    """The bytes of a caller's open file, text or binary, which stays open."""

    def __init__(self, file: IO[Any]) -> None:
        self._file, self._pending = file, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._pending or self._file.read(len(buffer))
            data = data.encode() if isinstance(data, str) else data
        except UnicodeError as error:
            raise ValueError(f"cannot be read ({error}). Open it with its own encoding") from None
        data, self._pending = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def is_open_file(source: object) -> bool:
    return hasattr(source, "read") and not isinstance(source, os.PathLike)


def name_of(source: PathLike | IO[Any]) -> str:
    name = getattr(source, "name", None) if is_open_file(source) else source
    return os.fspath(name) if isinstance(name, str | os.PathLike) and name else "<stream>"


@contextmanager
def reading(path: PathLike | IO[Any]) -> Iterator[io.BufferedReader]:
    """The bytes of a file, or an open one. Any fault met in the block becomes a ValueError that names it."""
    if not is_open_file(path):
        require_path(path)
    with located(name_of(path)):
        try:
            if isinstance(path, str | os.PathLike):
                opened = (gzip.open if _is_gzipped(path) else open)(path, "rb")
            else:
                opened = io.BufferedReader(_Borrowed(path))
            with opened as stream:
                if _is_archive(stream.peek(8)):
                    raise ValueError(
                        "it is an archive or a compressed file. Unpack it, and name what it holds"
                    )
                yield cast(io.BufferedReader, stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"not a whole gzip file ({error}). Download or compress it again") from None
        except OSError as error:
            raise ValueError(
                f"cannot be read ({error.strerror or error}). Name a file that you can read"
            ) from None


def _is_archive(head: bytes) -> bool:
    """Whether this starts a zip, gzip, xz, 7z, zstd or bzip2 file, whose encoding is not to blame."""
    marks = (b"PK\3\4", b"PK\5\6", b"\x1f\x8b", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")
    return head.startswith(marks) or (head[:3], head[4:8]) == (b"BZh", b"1AY&")


def check_replaceable(path: PathLike, kind: str, is_own: Callable[[PathLike], bool]) -> None:
    """Refuse to replace a file that holds anything but output of this kind."""
    if not os.path.isfile(path) or not os.path.getsize(path) or is_written_through(path):
        return
    with suppress(ValueError):
        if is_own(path):
            return
    raise ValueError(
        f"cannot write {path}: it exists and is no {kind} file. Name another file, or delete it first"
    )


@contextmanager
def writing(path: PathLike, kind: str, is_own: Callable[[PathLike], bool]) -> Iterator[TextIO]:
    """A UTF-8 stream that, once it is complete, replaces a file that `is_own` finds to be of this kind."""
    check_replaceable(path, kind, is_own)
    opener = gzip.open if _is_gzipped(path) else open
    with atomic_write(path) as temporary, opener(temporary, "at", encoding="utf-8", newline="\n") as stream:
        yield cast(TextIO, stream)


def head_of(path: PathLike) -> bytes:
    """A file's first bytes, to tell its kind by."""
    with reading(path) as stream:
        return stream.read(4096).removeprefix(codecs.BOM_UTF8)


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # Unlike a look-up, this also refuses codecs that are not for text.
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: give --encoding a name such as latin-1") from None
    return codecs.lookup(encoding).name


def undecodable(encoding: str) -> str:
    return f"the text is not {encoding}. Name its encoding with --encoding (encoding= in Python)"


@contextmanager
def _decoded(stream: io.BufferedReader, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    codec = codec_name(encoding)
    with io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec, errors) as text:
        try:
            yield text
        except UnicodeError as error:
            raise ValueError(_line_of(error, stream) + undecodable(encoding)) from None


def _line_of(error: UnicodeError, stream: io.BufferedReader) -> str:
    if not isinstance(error, UnicodeDecodeError) or not stream.seekable():
        return ""
    offset = stream.tell() - len(error.object) + error.start
    stream.seek(0)
    ends = sum(stream.read(min(BLOCK, offset - start)).count(b"\n") for start in range(0, offset, BLOCK))
    return f"line {ends + 1}: "


def blocks(stream: io.BufferedReader, encoding: str) -> Iterator[str]:
    """The stream's text, a bounded block at a time."""
    with _decoded(stream, encoding) as text:
        yield from iter(lambda: text.read(BLOCK), "")


def lines(stream: io.BufferedReader, encoding: str, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """The stream's lines, numbered from 1 and without their ends."""
    with _decoded(stream, encoding, errors) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
            if len(line := line.removesuffix("\n")) > MAX_LINE:
                raise ValueError(f"line {number}: over the limit of {MAX_LINE:,} characters. Split it")
            yield number, line


def whole_text(stream: io.BufferedReader, encoding: str, limit: int) -> str:
    parts, length = [], 0
    for block in blocks(stream, encoding):
        if (length := length + len(block)) > limit:
            raise ValueError(f"over the limit of {limit:,} characters. Split the file")
        parts.append(block)
    return "".join(parts)
