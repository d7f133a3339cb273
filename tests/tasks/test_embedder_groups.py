"""Embedding trees that are not characters: by their words, and by their groups."""

import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from dgl_treelstm import Tree, TreeEmbedder, load

SMALL = {"hidden_size": 16, "embedding_size": 8}
SUBJECTS = "socket port host packet", "row column cell table", "font glyph pixel ink"


def calls(count, seed):
    """Trees of random shape. Their names tell of a subject, and one label of a side. Both, in turn."""
    rng, trees = random.Random(seed), []
    for number in range(count):
        size, words = rng.randrange(6, 14), SUBJECTS[number % 3].split()
        labels = ["Def", *rng.choices(["Call", "Name", "If"], k=size - 2), ("Return", "Raise")[number % 2]]
        names = [None, *("_".join(rng.sample(words, 2)) for _ in range(size - 1))]
        trees.append(Tree([-1, *map(rng.randrange, range(1, size))], labels, fields={"name": names}))
    return trees, np.arange(count) % 3, np.arange(count) % 2


def test_new_trees_are_found_by_the_words_in_their_fields(tmp_path):
    training, (test, subjects, _) = calls(60, 0)[0], calls(30, 1)
    TreeEmbedder(**SMALL, epochs=10).fit(training).save(tmp_path / "model")
    assert load(tmp_path / "model").score(test, subjects) > 0.95
    assert TreeEmbedder(**SMALL, epochs=10, fields=[]).fit(training).score(test, subjects) < 0.6


def test_groups_draw_new_trees_together():
    (training, _, sides), (test, _, test_sides) = calls(90, 0), calls(30, 1)
    plain, grouped = (TreeEmbedder(**SMALL).fit(training, y) for y in (None, sides))
    assert grouped.score(test, test_sides) > plain.score(test, test_sides) + 0.15


def test_groups_may_be_given_in_any_form():
    trees, _, sides = calls(20, 0)

    def vectors(y, trees=trees, **settings):
        return TreeEmbedder(**SMALL, epochs=2, **settings).fit_transform(trees, y)

    targeted = [replace(tree, target=int(side)) for tree, side in zip(trees, sides, strict=True)]
    for same in (
        vectors(sides[:, None]),
        vectors(list(map(str, sides))),
        vectors(None, targeted, by_target=True),
    ):
        np.testing.assert_array_equal(same, vectors(sides))
    for alone in vectors(np.linspace(0, 1, 20)), vectors([None, np.nan] * 10), vectors(None, targeted):
        np.testing.assert_array_equal(alone, vectors(None))
    with pytest.raises(ValueError, match="20 trees but 19 targets"):
        vectors(sides[1:])
    with pytest.raises(ValueError, match="has no target"):
        vectors(None, by_target=True)


def test_a_copy_of_the_groups_is_not_read():
    trees, _, sides = calls(40, 0)
    y = np.array(["left", "right"])[sides]
    leaky = [replace(tree, labels=[side, *tree.labels[1:]]) for tree, side in zip(trees, y, strict=True)]
    embedder = TreeEmbedder(**SMALL, epochs=1).fit(leaky, y)
    np.testing.assert_array_equal(embedder.transform(leaky), embedder.transform(trees))


def test_mean_average_precision_is_scikit_learns():
    trees, _, sides = calls(20, 0)
    trees[1] = trees[2]  # A tie across the groups.
    embedder = TreeEmbedder(**SMALL, epochs=1)
    vectors = embedder.fit_transform(trees)
    precisions = [
        average_precision_score(np.delete(sides == sides[row], row), np.delete(vectors @ vectors[row], row))
        for row in range(20)
    ]
    assert embedder.evaluate(trees, sides)["mean_average_precision"] == pytest.approx(np.mean(precisions))


def test_weights_decide_how_often_a_tree_is_drawn():
    trees = calls(20, 0)[0]
    plain, without, heavy = (
        TreeEmbedder(**SMALL, epochs=2).fit(some, sample_weight=weights)
        for some, weights in ((trees[1:], None), (trees, [0] + [1] * 19), (trees[1:], [50] + [1] * 18))
    )
    np.testing.assert_array_equal(without.index_.vectors[1:], plain.index_.vectors)
    assert not np.allclose(heavy.index_.vectors, plain.index_.vectors)


def test_trees_with_nothing_to_read_but_features_or_with_no_known_word():
    trees = [Tree([-1, 0], "ab", features=[[number], [1.0]]) for number in range(6)]
    for inputs in "features", "auto":
        embedder = TreeEmbedder(**SMALL, epochs=1, inputs=inputs).fit(trees)
        vectors = embedder.transform([trees[0], replace(trees[0], labels="xy")])
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
