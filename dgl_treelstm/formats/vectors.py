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
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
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
        head, spellings = stream.peek(4096), _Spellings(encoding)
        if _is_binary(head):
            rows = _binary_rows(stream, spellings, wanted, first)
        elif b"\0" in head[:64] and spellings.codec == "utf-8" and not head.startswith(_UTF_16_MARKS):
            raise ValueError(
                "it is a binary file, but not word2vec's. Of a fastText model, take the .vec file that comes "
                "with it. Export any other model's vectors as word2vec text"
            )
        else:
            rows = _text_rows(spellings.lines(stream), wanted, first)
        for place, word, vector in rows:
            if not np.isfinite(vector).all():
                raise ValueError(f"{place}: {excerpt(word)} has NaN or infinity. Fix or remove it")
            table.setdefault(word, vector)
        spellings.finish()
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


class _Spellings:
    """Decodes words. word2vec cuts long ones at a byte count, even within a character: those are left out."""

    def __init__(self, encoding: str) -> None:
        self.codec, self._encoding = codec_name(encoding), encoding
        self._first_cut: str | None = None
        self._is_surely_utf_8 = False

    def decoded(self, spelling: bytes, place: str) -> str | None:
        try:
            word = spelling.decode(self.codec)
        except UnicodeError as error:
            if self.codec != "utf-8" or getattr(error, "reason", "") != "unexpected end of data":
                raise ValueError(f"{place}: {undecodable(self._encoding)}") from None
            self._first_cut = self._first_cut or place
            self._is_surely_utf_8 |= not spelling[:-1].isascii()
            return None
        self._is_surely_utf_8 |= not word.isascii()
        return word

    def lines(self, stream: io.BufferedReader) -> Iterator[tuple[int, str]]:
        """The lines of a text file, with a blank in place of a cut word."""
        for number, line in lines(
            stream, self._encoding, "surrogateescape" if self.codec == "utf-8" else "strict"
        ):
            if not line.isascii() and self.codec == "utf-8":
                word, space, numbers = line.replace("\t", " ").partition(" ")
                if self.decoded(word.encode(errors="surrogateescape"), f"line {number}") is None:
                    line = space + numbers
                if _UNDECODED.search(line):
                    raise ValueError(f"line {number}: {undecodable(self._encoding)}")
            yield number, line

    def finish(self) -> None:
        """In Latin-1, café looks cut too. So a cut counts only in a file that has some whole character."""
        if self._first_cut and not self._is_surely_utf_8:
            raise ValueError(f"{self._first_cut}: {undecodable(self._encoding)}")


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
        fields = _fields(first[1])
        has_no_word = first[1][0] in " \t" and all(map(_NUMBER.fullmatch, fields)) and "." in fields[0]
        size, rows = _trailing_numbers(fields) + has_no_word, chain([first], rows)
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
        if len(fields) == size and line[0] in " \t" and all(map(_NUMBER.fullmatch, fields)):
            continue  # The word is white space, as in spaCy's exports.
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
    stream: io.BufferedReader, spellings: _Spellings, wanted: set[str] | None, top: int
) -> Iterator[tuple[str, str, np.ndarray]]:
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
        word = spellings.decoded(spelling, f"vector {number}")
        if word and (number <= top or wanted is None or word in wanted):
            yield f"vector {number}", word, np.frombuffer(block, "<f4", size, space + 1).astype(np.float32)
    if (block[start:] + stream.read(16)).strip():
        raise _wrong_count(count, "more")
