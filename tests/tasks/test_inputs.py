"""What a model reads: fields, numbers, features, word order and pairs."""

import random

import numpy as np
import pytest
from samples import outputs, small
from scipy import sparse

from dgl_treelstm import NodeRegressor, Tree, TreeClassifier, TreeRegressor, load
from dgl_treelstm.tasks.encoding.scaling import Scaling

RNG = np.random.default_rng(0)
LEARNS = {"epochs": 15, "learning_rate": 0.02}


def held_out_score(model, trees, y, tmp_path):
    """The score on the last quarter, which must be the same after saving."""
    end = 3 * len(trees) // 4
    model.fit(trees[:end], y[:end]).save(tmp_path / "model")
    assert outputs(load(tmp_path / "model"), trees[end:]) == outputs(model, trees[end:])
    return model.score(trees[end:], y[end:])


@pytest.mark.parametrize("linear", [False, True])
def test_subwords_of_a_field_carry_over_to_new_identifiers(linear, tmp_path):
    y = ["read", "write"] * 80
    trees = [
        Tree([-1, 0], ["Call", "Name"], fields={"name": [None, f"{verb}File{at}"]})
        for at, verb in enumerate(y)
    ]
    assert held_out_score(small("classify", linear=linear, **LEARNS), trees, y, tmp_path) == 1
    assert held_out_score(small("classify", fields=[]), trees, y, tmp_path) == 0.5


@pytest.mark.parametrize("given_as", ["fields", "text", "features"])
def test_raw_heavy_tailed_numbers_need_no_scaling_and_predictions_stay_positive(given_as):
    rows = RNG.lognormal(8, 3, (300, 2))
    columns = {
        "fields": lambda row: {"fields": {"rows": [None, *row]}},
        "text": lambda row: {"fields": {"rows": ["n/a", *map(str, row)]}},
        "features": lambda row: {"features": np.array([0, *row])[:, None]},
    }
    trees, times = (
        [Tree([-1, 0, 0], "jab", **columns[given_as](row)) for row in rows.tolist()],
        rows.sum(1) / 1e6,
    )
    predicted = TreeRegressor(hidden_size=32).fit(trees[:240], times[:240]).predict(trees[240:])
    assert predicted.min() > 0 and np.median(abs(np.log(predicted / times[240:]))) < np.log(1.5)


@pytest.mark.parametrize(
    ("values", "compressed"),
    [(RNG.normal(1e9, 1, 500), False), (RNG.uniform(1, 5, 500), False), (np.ones(9), False),
     (RNG.random(500) < 0.01, False), (RNG.lognormal(0, 2, 500), True), (RNG.standard_cauchy(500), True)],
)  # fmt: skip
def test_scaling_compresses_only_heavy_tails_and_can_be_undone(values, compressed):
    scaling = Scaling.learn(values)
    assert bool(scaling.knee) == compressed
    np.testing.assert_allclose(scaling.invert(scaling.apply(values)), values, atol=1e-9)


def test_sparse_features_stay_sparse(tmp_path):
    y, width = [0, 1] * 60, 10**9
    trees = [
        Tree([-1, 0], "ab", features=sparse.csr_array(([5.0], ([1], [width - 1 - at])), (2, width)))
        for at in y
    ]
    assert held_out_score(small("classify", linear=False, **LEARNS), trees, y, tmp_path) == 1


@pytest.mark.parametrize("encoder", ["cross", "child-sum", "top-down"])
def test_a_dependency_tree_keeps_its_word_order(encoder):
    trees = [Tree.from_heads([2, 0], ["dog", "bites"]), Tree.from_heads([0, 1], ["bites", "dog"])]
    assert TreeClassifier(encoder=encoder).fit(trees, ["before", "after"]).predict(trees).tolist() == [
        "before",
        "after",
    ]


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_pairs_are_compared_even_on_words_never_seen(task, tmp_path):
    def phrase(word):
        return Tree([-1, 0, 0], ["NP", "the", word])

    words = ["".join(random.Random(at).choices("abcdefgh", k=6)) for at in range(201)]
    y = [at % 2 for at in range(200)]
    pairs = [(phrase(words[at]), phrase(words[at + 1 - same])) for at, same in enumerate(y)]
    model = small(task, **LEARNS)
    assert held_out_score(model, pairs, y, tmp_path) > 0.9
    assert len(model.transform(pairs)) == 200
    with pytest.raises(ValueError, match="takes pairs"):
        model.predict([phrase("cat")])
    with pytest.raises(ValueError, match="takes single trees"):
        small("relabel").fit(pairs)


def test_averaged_networks_hold_the_word_vectors_once(tmp_path):
    words = [f"w{at}" for at in range(2000)]
    vectors = dict(zip(words, RNG.normal(size=(2000, 50)), strict=True))
    trees, y = (
        [Tree([-1, 0], ["S", word]) for word in words[:400]],
        [vectors[word][0] for word in words[:400]],
    )
    assert held_out_score(small("regress", vectors=vectors, networks=3, **LEARNS), trees, y, tmp_path) > 0.7
    assert (tmp_path / "model").stat().st_size < 2 * 2000 * 50 * 4


def test_a_count_is_learned_from_few_trees_and_carries_over_to_larger_ones(tmp_path):
    rng = random.Random(0)
    sizes = [rng.randrange(2, 12) for _ in range(90)] + [rng.randrange(12, 20) for _ in range(30)]
    trees = [Tree([-1] + [0] * size, ["S", *rng.choices("abc", k=size)]) for size in sizes]
    assert (
        held_out_score(small("regress"), trees, [tree.labels.count("a") for tree in trees], tmp_path) > 0.95
    )


def test_a_node_regressor_learns_subtree_sizes(tmp_path):
    rng, trees, sizes = random.Random(0), [], []
    for _ in range(160):
        parents, size = [-1, *(rng.randrange(node) for node in range(1, 8))], [1.0] * 8
        for node in range(7, 0, -1):
            size[parents[node]] += size[node]
        trees.append(Tree(parents, "x" * 8))
        sizes.append([None, *size[1:]])
    assert held_out_score(NodeRegressor(hidden_size=16, **LEARNS), trees, sizes, tmp_path) > 0.9


def test_the_numbering_of_nodes_changes_no_prediction():
    trees = [Tree([-1, 0, 1, 1, 0], labels) for labels in ("sxabc", "sxbac", "sxcab")]
    model = TreeClassifier().fit(trees, [0, 1, 2])
    renumbered = Tree([2, 2, 4, 4, -1], "abxcs")
    np.testing.assert_allclose(model.predict_proba([renumbered]), model.predict_proba(trees[:1]), atol=1e-5)
