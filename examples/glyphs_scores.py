"""The four tests that glyphs.py puts to each distance."""

import gzip
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import yaml
from glyphs_baselines import Measure
from scipy.stats import spearmanr

from dgl_treelstm import Tree, parse_ids

Ratings = dict[tuple[str, ...], list[int]]
ENOUGH_RATINGS = 10
NEAREST = 5
LOOK_ALIKES = "己已", "己巳", "土士", "日曰", "人入", "待持", "拨拔", "戊戌", "未末", "天夭"


def read_ratings(path: Path) -> Ratings:
    """Yencken and Baldwin's ratings, from 0 to 4, of each unordered pair."""
    ratings = defaultdict(list)
    with gzip.open(path) as file:
        for answer in yaml.load_all(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            ratings[tuple(sorted((answer["kanjiA"], answer["kanjiB"])))].append(answer["value"])
    return dict(sorted(ratings.items()))


def agreement(measure: Measure, ratings: Ratings, parts: dict[str, str]) -> dict[str, str]:
    """Spearman's correlation with the mean ratings. The defaults were chosen on the first half alone."""
    distances = measure(*([parse_ids(pair[side], parts) for pair in ratings] for side in (0, 1))).diagonal()
    means = np.array([np.mean(values) for values in ratings.values()])
    enough = np.array([len(values) >= ENOUGH_RATINGS for values in ratings.values()])
    pairs = np.flatnonzero(enough)
    groups = {"all": pairs, "tuning half": pairs[::2], "other half": pairs[1::2], "rarely rated": ~enough}
    return {
        f"{name} ({len(means[rows])})": f"{spearmanr(-distances[rows], means[rows])[0]:.3f}"
        for name, rows in groups.items()
    }


def look_alike_ranks(measure: Measure, common: list[Tree]) -> dict[str, str]:
    """Where each of two characters that people confuse comes among the other's neighbours, from 1."""
    rows = {tree.name: row for row, tree in enumerate(common)}
    pairs = [pair for pair in LOOK_ALIKES if set(pair) <= rows.keys()]
    if not pairs:
        return {}
    queries = np.array([[rows[name] for name in pair] for pair in pairs])
    distances = measure([common[row] for row in queries.ravel()], common)
    partners = distances[np.arange(queries.size), queries[:, ::-1].ravel()]
    # Ties count against the partner. The query itself is the one that is taken off.
    ranks = (distances <= partners[:, None] + 1e-6).sum(1).reshape(-1, 2) - 1
    shown = {pair: f"{there}, {back}" for pair, (there, back) in zip(pairs, ranks, strict=True)}
    return {"in the top ten": f"{(ranks <= 10).sum()} of {ranks.size}"} | shown


def order(measure: Measure, trees: list[Tree]) -> dict[str, float]:
    """How far a character moves when its two halves change places, against its distance to other ones."""
    pairs = [(tree, _swapped(tree)) for tree in trees if tree.parents.count(0) == 2]
    originals, swapped = (list(side) for side in zip(*(p for p in pairs if p[0] != p[1]), strict=True))
    distances = measure(originals, swapped)
    moved = np.abs(distances.diagonal()) / np.median(distances)
    return {"told apart, %": 100 * float(np.mean(moved > 1e-3)), "relative distance": float(np.median(moved))}


def _swapped(tree: Tree) -> Tree:
    second = tree.children()[0][1]
    return parse_ids("".join(tree.labels[:1] + tree.labels[second:] + tree.labels[1:second]))


def retrieval(
    measure: Measure, queries: list[Tree], trees: list[Tree], parts: dict[str, str]
) -> dict[str, float]:
    """Search all `trees` for the `queries` with one leaf wrong, and for the queries' relatives."""
    rng, names = random.Random(0), np.array([tree.name for tree in trees])
    miswritten = [_miswritten(tree, trees, rng) for tree in queries]
    nearest = names[measure(miswritten + queries, trees).argsort(kind="stable")[:, : NEAREST + 1]]
    found = [tree.name in row[:NEAREST] for tree, row in zip(queries, nearest, strict=False)]

    # Relatives share a character's rarest component, which is usually the one that gives its sound.
    components = {name: parse_ids(parts[name]).leaves() for name in names}
    counts = Counter(component for listed in components.values() for component in set(listed))
    related = []
    for tree, row in zip(queries, nearest[len(queries) :], strict=True):
        rarest = min(components[tree.name], key=counts.__getitem__)
        if counts[rarest] > NEAREST:
            related += [rarest in (name, *components[name]) for name in row[row != tree.name][:NEAREST]]
    return {
        f"miswritten, found in {NEAREST}, %": 100 * float(np.mean(found)),
        f"relatives among {NEAREST} nearest, %": 100 * sum(related) / max(1, len(related)),
    }


def _miswritten(tree: Tree, others: list[Tree], rng: random.Random) -> Tree:
    labels, leaf = list(tree.labels), rng.choice(tree.leaf_nodes())
    while labels == tree.labels:
        labels[leaf] = rng.choice(rng.choice(others).leaves())
    return Tree(tree.parents, labels)
