"""Where the kept words of a compressed sentence stood."""

from collections.abc import Sequence
from typing import Any


def align(words: Sequence[str], kept: Sequence[str]) -> list[int]:
    """The places of `kept`, a subsequence of `words`. Of several alignments, one with the fewest gaps."""
    places: dict[str, list[int]] = {}
    for place, word in enumerate(words):
        places.setdefault(word, []).append(place)
    # For each place that the latest word may take: the gaps so far, and the chain of places up to it.
    reached: dict[int, tuple[int, Any]] = {-1: (0, None)}
    for word in kept:
        earlier, best, extended = list(reached.items())[::-1], None, {}
        for place in places[word]:
            while earlier and earlier[-1][0] < place:
                candidate = earlier.pop()[1]
                best = candidate if best is None or candidate[0] < best[0] else best
            if best is not None:
                adjacent = reached.get(place - 1)
                gaps, chain = adjacent if adjacent and adjacent[0] <= best[0] + 1 else (best[0] + 1, best[1])
                extended[place] = gaps, (place, chain)
        reached = extended
    last = min(reached, key=lambda place: reached[place][0] + (place < len(words) - 1))
    aligned, chain = [], reached[last][1]
    while chain:
        place, chain = chain
        aligned.append(place)
    return aligned[::-1]
