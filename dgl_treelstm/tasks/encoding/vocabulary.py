"""Which pretrained vector and which learned vectors make up each label's input."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Columns of a label's entry. Row 0 of both tables is zeros, and stands for "none".
PRETRAINED, OWN = 0, 1
UNKNOWN = 1  # the learned row for labels that training never saw
_REPEATS = re.compile(r"(.)\1+")


@dataclass
class Vocabulary:
    """A label's input is the sum of its pretrained vector, its own learned one, and its spelling's."""

    words: list[str]  # have pretrained vectors, from row 1
    labels: list[str]  # have learned vectors, from row 2
    spellings: list[str]  # have learned vectors, after the labels'

    @classmethod
    def learn(
        cls, labels: Iterable[str], words: list[str], frozen: Container[str], spelling: bool
    ) -> "Vocabulary":
        """The vocabulary of these distinct labels. Those in `frozen` learn nothing if they have a vector."""
        labels, known = list(labels), set(words)
        counts = (
            Counter(trait for label in labels for trait in _spelling_of(label)) if spelling else Counter()
        )
        return cls(
            words,
            [label for label in labels if label not in frozen or known.isdisjoint((label, label.lower()))],
            [trait for trait, count in counts.items() if count >= 5],
        )

    @property
    def learned_rows(self) -> int:
        return 2 + len(self.labels) + len(self.spellings)

    @cached_property
    def _rows(self) -> tuple[dict[str, int], ...]:
        firsts = 1, 2, 2 + len(self.labels)
        tables = zip((self.words, self.labels, self.spellings), firsts, strict=True)
        return tuple({name: row for row, name in enumerate(names, first)} for names, first in tables)

    def entries(self, labels: Sequence[str]) -> np.ndarray:
        """For each label, its pretrained row and then its learned rows."""
        words, own, spellings = self._rows
        entries = np.zeros((len(labels), 4 if spellings else 2), np.int64)
        entries[:, PRETRAINED] = [words.get(label) or words.get(label.lower(), 0) for label in labels]
        entries[:, OWN] = [own.get(label, 0) for label in labels]
        entries[~entries.any(1), OWN] = UNKNOWN
        if spellings and len(labels):
            entries[:, 2:] = [[spellings.get(trait, 0) for trait in _spelling_of(label)] for label in labels]
        return entries


def _spelling_of(label: str) -> tuple[str, str]:
    """A word's shape and ending, which say much about a word that is new: "Sox9" is "Aa0" and "ox9"."""
    shape = "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in label)
    return "shape " + _REPEATS.sub(r"\1", shape)[:5], "ending " + label[-3:].lower()
