"""Which pretrained vector and which learned vectors make up each token's input."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...formats.vectors import read_vectors
from .tokens import SEPARATOR

# Columns of a token's entry. Row 0 of both tables is zeros, and stands for "none".
PRETRAINED, OWN = 0, 1
UNKNOWN = 1  # the learned row for tokens that training never saw
# Beside the training words, a model keeps this many vectors from the top of the file, for new words.
SPARE_VECTORS = 100_000
_REPEATS = re.compile(r"(.)\1+")


@dataclass
class Vocabulary:
    """A token's input is the sum of its pretrained vector, its own learned one, and its spelling's."""

    words: list[str]  # have pretrained vectors, from row 1
    tokens: list[str]  # have learned vectors, from row 2
    spellings: list[str]  # have learned vectors, after the tokens'

    @classmethod
    def learn(
        cls, tokens: Sequence[str], words: list[str], frozen: Container[str], spelling: bool
    ) -> "Vocabulary":
        """The vocabulary of these distinct tokens. Those in `frozen` learn nothing if they have a vector."""
        known = set(words)
        counts = (
            Counter(trait for token in tokens for trait in _spelling_of(token)) if spelling else Counter()
        )
        return cls(
            words,
            [token for token in tokens if token not in frozen or known.isdisjoint((token, token.lower()))],
            [trait for trait, count in counts.items() if count >= 5 and trait],
        )

    @property
    def learned_rows(self) -> int:
        return 2 + len(self.tokens) + len(self.spellings)

    @cached_property
    def rows(self) -> tuple[dict[str, int], ...]:
        """The rows of the words, of the tokens and of the spellings."""
        firsts = 1, 2, 2 + len(self.tokens)
        tables = zip((self.words, self.tokens, self.spellings), firsts, strict=True)
        return tuple({name: row for row, name in enumerate(names, first)} for names, first in tables)

    def word_row(self, word: str) -> int:
        """A word is looked up as written, then in lower case."""
        words = self.rows[0]
        return words.get(word) or words.get(word.lower(), 0)

    def entries(self, tokens: Sequence[str]) -> np.ndarray:
        """For each token, its pretrained row and then its learned rows."""
        words, own, spellings = self.rows
        entries = np.zeros((len(tokens), 4 if spellings else 2), np.int64)
        pretrained = list(map(self.word_row, tokens)) if words else [0] * len(tokens)
        entries[:, PRETRAINED] = pretrained
        entries[:, OWN] = [
            own.get(token, 0 if row else UNKNOWN) for token, row in zip(tokens, pretrained, strict=True)
        ]
        if spellings and tokens:
            entries[:, 2:] = [[spellings.get(trait, 0) for trait in _spelling_of(token)] for token in tokens]
        return entries


@lru_cache(4096)
def _spelling_of(token: str) -> tuple[str, str]:
    """A word's shape and ending, which say much about a word that is new: "Sox9" is "Aa0" and "ox9"."""
    if SEPARATOR in token:
        return "", ""
    shape = "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in token)
    return "shape " + _REPEATS.sub(r"\1", shape)[:5], "ending " + token[-3:].lower()


def load_vectors(source: Any, labels: Iterable[str], encoding: str) -> tuple[list[str], np.ndarray]:
    """The words and vectors of these labels, and the spare ones, from a file or a mapping."""
    wanted = {spelling for label in labels for spelling in (label, label.lower())}
    if isinstance(source, str | os.PathLike):
        table = read_vectors(source, wanted, first=SPARE_VECTORS, encoding=encoding)
    elif isinstance(source, Mapping):
        table = {
            word: source[word] for rank, word in enumerate(source) if rank < SPARE_VECTORS or word in wanted
        }
    else:
        raise ValueError(
            f"vectors must be a path or a mapping from word to vector, not {type(source).__name__}"
        )
    if wanted.isdisjoint(table):
        raise ValueError("none of the training labels has a vector: check that the vectors suit these trees")
    shapes = {np.shape(vector) for vector in table.values()}
    if len(shapes) > 1 or len(next(iter(shapes))) != 1:
        raise ValueError(f"vectors must all have one length, but have the shapes {sorted(shapes)[:3]}")
    vectors = np.stack([np.asarray(vector) for vector in table.values()]).astype(np.float32, copy=False)
    if not np.isfinite(vectors).all():
        raise ValueError("the vectors hold NaN or infinity: replace them with numbers")
    return list(map(str, table)), vectors
