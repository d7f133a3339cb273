"""Word vectors: GloVe text, and word2vec text or binary."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import Any

import numpy as np

from ..streams import PathLike, codec_name, excerpt, head_of, lines, located, reading, undecodable, writing

MAX_VECTOR_SIZE = 100_000

_MAX_WORD_BYTES = 10_000
_HEADER = re.compile(r"\s*([0-9]{1,18})[ \t]+([0-9]{1,18})[ \t\r]*(?:\n|$)")
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf)", re.IGNORECASE)
_FIRST_FIELD = re.compile(r"[ \t]*([^ \t\n]*)")
_SHAPE = "Each line needs a word and then its numbers, as GloVe and word2vec write them"


def read_vectors(
    path: PathLike, words: Iterable[str] | None = None, *, first: int = 0, encoding: str = "utf-8"
) -> dict[str, np.ndarray]:
    """Each word's float32 vector. Of a repeated word the first counts.

    Args:
        path: a GloVe or word2vec file, which may be gzipped.
        words: keep only these. The other rows are skipped unparsed, and take no memory.
        first: keep this many rows from the top as well, where files have their commonest words.
        encoding: the words' encoding.
    """
    wanted = None if words is None else set(words)
    table: dict[str, np.ndarray] = {}
    with reading(path) as stream, np.errstate(over="ignore"):
        binary = _is_binary(stream.peek(4096))
        rows = (
            _binary_rows(stream, encoding, wanted, first)
            if binary
            else _text_rows(lines(stream, encoding), wanted, first)
        )
        for place, word, vector in rows:
            if not np.isfinite(vector).all():
                raise ValueError(f"{place}: {excerpt(word)} has NaN or infinity. Fix or remove it")
            table.setdefault(word, vector)
    return table


def write_vectors(path: PathLike, names: Iterable[str], array: Any) -> None:
    """Write one row of `array` per name in word2vec's text format, with float32's full precision."""
    names = list(map(str, names))
    vectors = np.asarray(array, dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != len(names) or not vectors.shape[1]:
        raise ValueError(f"{path}: {len(names)} names but an array of shape {vectors.shape}. Give a row each")
    if not np.isfinite(vectors).all():
        raise ValueError(f"{path}: the vectors hold NaN or infinity. Replace them with numbers")
    row = "%s" + " %.9g" * vectors.shape[1] + "\n"
    with writing(path, "word2vec text", _is_word2vec_text) as stream, located(path):
        stream.write(f"{len(names)} {vectors.shape[1]}\n")
        for name, vector in zip(names, vectors, strict=True):
            if "\r" in name or not _is_word(fields := _fields(name)) or " ".join(fields) != name:
                raise ValueError(f"word2vec text cannot hold the name {excerpt(name)}. Remove its spaces")
            stream.write(row % (name, *vector.tolist()))


def _is_word2vec_text(path: PathLike) -> bool:
    text = (head := head_of(path)).decode("latin-1")
    if not (header := _HEADER.match(text)) or _is_binary(head):
        return False
    return not int(header[1]) or bool(read_vectors(path, words=(), first=1))


def _fields(line: str) -> list[str]:
    # Not str.split(), since a word may be or hold a no-break space.
    return list(filter(None, line.replace("\t", " ").replace("\n", " ").split(" ")))


def _is_word(fields: list[str]) -> bool:
    """A word may have spaces, but a fraction at its end is a surplus number."""
    return len(fields) == 1 or (bool(fields) and not ("." in fields[-1] and _NUMBER.fullmatch(fields[-1])))


def _trailing_numbers(fields: list[str]) -> int:
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields[1:]))))


def _is_binary(head: bytes) -> bool:
    text = head.decode("latin-1")
    if not (header := _HEADER.match(text)):
        return False
    row, newline, _ = text[header.end() :].lstrip("\r\n").partition("\n")
    fields = _fields(row.rstrip("\r"))
    numbers = _trailing_numbers(fields if newline else fields[:-1])  # The last may be cut short.
    return numbers < min(int(header[2]), 2) and not re.fullmatch(r"[ -~\t\r\n]*", " ".join(text.split()[3:]))


def _check_size(size: int) -> None:
    if not 0 < size <= MAX_VECTOR_SIZE:
        raise ValueError(f"line 1: vectors of {size:,} numbers, not 1 to {MAX_VECTOR_SIZE:,}. {_SHAPE}")


def _wrong_count(promised: int, found: object) -> ValueError:
    return ValueError(
        f"the header promises {promised:,} vectors, but the file has {found}. "
        "Download it again, or correct the header"
    )


def _text_rows(
    text: Iterable[tuple[int, str]], wanted: set[str] | None, top: int
) -> Iterator[tuple[str, str, np.ndarray]]:
    rows: Iterator[tuple[int, str]] = (row for row in text if row[1].strip())
    if (first := next(rows, None)) is None:
        raise ValueError(f"the file is empty. {_SHAPE}")
    if header := _HEADER.match(first[1]):
        size = int(header[2])
    else:
        size, rows = _trailing_numbers(_fields(first[1])), chain([first], rows)
    _check_size(size)
    starts = None if wanted is None else {word.partition(" ")[0] for word in wanted}
    count = 0
    for number, line in rows:
        count += 1
        if (
            count > top
            and starts is not None
            and (start := _FIRST_FIELD.match(line))
            and start[1] not in starts
        ):
            continue
        fields = _fields(line)
        if not _is_word(fields[:-size]):
            raise ValueError(f"line {number}: {len(fields) - 1} numbers, where {size} are expected. {_SHAPE}")
        word = " ".join(fields[:-size])
        if count <= top or wanted is None or word in wanted:
            try:
                yield f"line {number}", word, np.array(fields[-size:], dtype=np.float32)
            except ValueError:
                raise ValueError(f"line {number}: does not end in {size} numbers. {_SHAPE}") from None
    if header and count != int(header[1]):
        raise _wrong_count(int(header[1]), f"{count:,}")


def _binary_rows(
    stream: io.BufferedReader, encoding: str, wanted: set[str] | None, top: int
) -> Iterator[tuple[str, str, np.ndarray]]:
    codec = codec_name(encoding)
    count, size = map(int, next(line for line in stream if line.decode("latin-1").strip()).split())
    _check_size(size)
    record = _MAX_WORD_BYTES + 4 * size
    block, start = b"", 0
    for number in range(1, count + 1):
        if len(block) - start < record:
            block, start = block[start:] + stream.read(record + (1 << 20)), 0
        space = block.find(b" ", start, start + _MAX_WORD_BYTES)
        if space < 0 or space + 1 + 4 * size > len(block):
            raise _wrong_count(count, f"{number - 1:,}")
        spelling, start = block[start:space].lstrip(b"\n"), space + 1 + 4 * size
        try:
            word = spelling.decode(codec)
        except UnicodeError:
            raise ValueError(f"vector {number}: {undecodable(encoding)}") from None
        if number <= top or wanted is None or word in wanted:
            yield f"vector {number}", word, np.frombuffer(block, "<f4", size, space + 1).astype(np.float32)
    if (block[start:] + stream.read(16)).strip():
        raise _wrong_count(count, "more")
