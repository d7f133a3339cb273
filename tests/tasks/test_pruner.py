from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import fitted, phrases, small

from dgl_treelstm import Tree, load
from dgl_treelstm.tasks.alignment import align
from dgl_treelstm.tasks.pruner import compression_metrics, surviving_words, trade_off

TREE = Tree([-1, 0, 1, 1, 0, 4], ["S", "NP", "big", "cat", "VP", "sat"])


@pytest.mark.parametrize(
    ("keep", "leaves"),
    [
        ([0.1, 0.9, 0.2, 0.5, 0.9, 0.9], [3, 5]),
        ([0.9, 0.4, 0.9, 0.9, 0.9, 0.9], [5]),
        ([0.9, 0.1, 0.2, 0.8, 0.9, 0.3], [3]),
    ],
)
def test_the_root_stays_a_node_takes_its_subtree_and_one_leaf_always_survives(keep, leaves):
    assert surviving_words(TREE, np.array(keep) - 0.5) == leaves


def test_a_category_never_turns_into_a_word():
    tree = Tree([-1, 0, 1, 0, 3, 0, 5], ["NP", "DT", "the", "JJ", "red", "NN", "cat"])
    (pruned,) = fitted("prune", epochs=10, learning_rate=0.02).predict([tree])
    assert pruned == Tree([-1, 0, 1, 0, 3], ["NP", "DT", "the", "NN", "cat"])
    assert pruned.node_targets == [0, 1, 2, 5, 6]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1, max_size=9))
def test_the_alignment_has_the_fewest_gaps(marked):
    words, kept = [word for word, _ in marked], [word for word, stays in marked if stays]

    def gaps(places):
        return sum(right - left > 1 for left, right in pairwise((-1, *places, len(words))))

    fitting = [at for at in combinations(range(len(words)), len(kept)) if [words[k] for k in at] == kept]
    found = tuple(align(words, kept))
    assert found in fitting and gaps(found) == min(map(gaps, fitting))


def test_metrics_are_corpus_totals():
    found = compression_metrics(
        [list("abcd"), list("xy")], [list("abc"), list("x")], [list("abd"), list("x")]
    )
    assert found == pytest.approx(
        {"accuracy": 3 / 4, "compression_rate": 4 / 6, "sentence_accuracy": 5 / 6, "f1": 3 / 4}
    )


def test_a_negative_accuracy_does_not_win_by_being_squared():
    assert trade_off({"accuracy": -2, "compression_rate": 1}) < trade_off(
        {"accuracy": 0.1, "compression_rate": 1}
    )


def test_a_fitted_or_saved_pruner_can_be_asked_for_another_rate(tmp_path):
    pruner, trees = fitted("prune", 400), phrases(400, seed=1)
    for rate in 0.4, 0.85, 1:
        pruner.set_params(rate=rate).save(tmp_path / "model")
        kept = sum(len(tree.words()) for tree in load(tmp_path / "model").predict(trees))
        assert kept / sum(len(tree.words()) for tree in trees) == pytest.approx(rate, abs=0.07)


def test_a_dependency_tree_may_keep_any_of_its_words():
    trees = [
        Tree.from_heads([2, 0, 4, 2, 4], ["she", "said", noun, "ran", "off"]) for noun in ("cats", "dogs")
    ] * 10
    kept = [[tree.labels[2], "off"] for tree in trees]
    pruned = small("prune", epochs=15, learning_rate=0.02).fit(trees, kept).predict(trees)
    assert [tree.words() for tree in pruned] == kept and pruned[0].node_targets == [2, 4]
