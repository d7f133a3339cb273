import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix

from dgl_treelstm import Tree
from dgl_treelstm.trees.pair import Pair
from dgl_treelstm.trees.source import Source

SHUFFLED = Tree([3, 4, 4, -1, 3], ["a", "b", "c", "root", "inner"], "name", 1, range(5), np.eye(5))


def test_order_follows_the_numbers_of_siblings():
    assert (len(SHUFFLED), SHUFFLED.root) == (5, 3)
    assert SHUFFLED.children() == [[], [], [], [0, 4], [1, 2]]
    assert SHUFFLED.preorder() == [3, 0, 4, 1, 2]
    assert SHUFFLED.leaves() == ["a", "b", "c"]


def test_equality_is_of_parents_and_labels():
    assert Tree(np.array([-1, 0]), [1, 2], name="a", target=1) == Tree([-1, 0], ["1", "2"])
    assert Tree([-1, 0], "ab") != Tree([1, -1], "ab")
    assert Tree([-1, 0], "ab") != Tree([-1, 0], "ac")


def test_with_leaves_keeps_ancestors_and_annotations():
    cut = SHUFFLED.with_leaves([2])
    assert cut == Tree([2, -1, 1], ["c", "root", "inner"])
    assert (cut.name, cut.target, cut.node_targets) == ("name", 1, [2, 3, 4])
    np.testing.assert_array_equal(cut.features, np.eye(5)[2:])


def test_a_long_chain_numbered_from_its_leaf():
    assert Tree([*range(1, 20_000), -1], range(20_000)).leaves() == ["0"]


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ([], "has 0"),
        ([-1, -1], "has 2"),
        ([-1, 2], "node 1 has parent 2"),
        ([-1, -2], "node 1 has parent -2"),
        ([-1, 1], "node 1 .*cycle"),
        ([-1, 2, 1], "node 1 .*cycle"),
        ([-1, 0.5], "whole numbers"),
    ],
)
def test_parents_that_make_no_tree(parents, message):
    with pytest.raises(ValueError, match=message):
        Tree(parents, "x" * len(parents))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": "a"}, "2 parents but 1 labels"),
        ({"labels": [("Scan", "title"), "b"]}, "not a tuple.*fields="),
        ({"fields": {"n": [1]}}, "1 values in the field 'n'"),
        ({"fields": {"n": "ab"}}, "must be a list"),
        ({"fields": {"n": [1, [2]]}}, "holds a list"),
        ({"fields": {"n": [1, np.inf]}}, "infinity"),
        ({"features": csr_array([[1.0], [np.nan]])}, "NaN"),
        ({"node_targets": [1]}, "1 node_targets"),
        ({"features": [[1.0]]}, "1 features"),
        ({"features": [1.0, 2.0]}, "shape"),
        ({"features": [[1.0], [np.nan]]}, "NaN"),
    ],
)
def test_fields_that_do_not_fit(fields, message):
    with pytest.raises(ValueError, match=message):
        Tree(**{"parents": [-1, 0], "labels": "ab", **fields})


def test_fields_become_plain_lists():
    fields = {"n": np.array([1.5, np.nan]), "w": ("a", None), "k": [np.int64(2), np.True_]}
    columns = Tree([-1, 0], "ab", fields=fields).fields
    assert repr(columns) == "{'n': [1.5, None], 'w': ['a', None], 'k': [2, True]}"
    assert Tree([-1], "a").fields == {}


def test_copies_keep_everything():
    tree = Tree([1, -1], "ab", "n", 1, "xy", csr_matrix(np.eye(2)), {"f": [1, 2]}, True, Source("conllu"))
    for copy in (replace(tree, name="n"), pickle.loads(pickle.dumps(tree))):
        assert vars(copy) | {"features": None} == vars(tree) | {"features": None}
        assert (type(copy.features), copy.features.dtype) == (csr_array, np.float32)
    assert tree.with_words([0]).features.toarray().tolist() == [[1, 0]]
    pair = pickle.loads(pickle.dumps(Pair(tree, tree, "p", 3, tree.source)))
    assert (pair, pair.name, pair.target, pair.source) == ((tree, tree), "p", 3, tree.source)


def test_heads_count_from_one():
    tree = Tree.from_heads([2, 0, 2], ["dogs", "bite", "cats"])
    assert (tree.words(), tree.leaves()) == (["dogs", "bite", "cats"], ["dogs", "cats"])
    with pytest.raises(ValueError, match=r"Tree\.from_heads"):
        Tree([2, 0, 2], "abc")
    for heads, cause in (([2, 1], "cycle"), ([0, 3], "word 2 has head 3"), ([-1, 0], "0 for the root")):
        with pytest.raises(ValueError, match=cause):
            Tree.from_heads(heads, "ab")


@pytest.mark.parametrize(
    ("kept", "parents"), [([0, 2, 4], [1, -1, 1]), ([4, 0, 1], [1, -1, 1]), ([0, 3], [-1, 0]), ([3], [-1])]
)
def test_any_words_of_a_dependency_tree_make_one(kept, parents):
    tree = Tree.from_heads([2, 3, 0, 5, 3], "abcde", {"n": range(5)}, node_targets="ABCDE")
    cut = tree.with_words(kept)
    assert (cut.parents, cut.fields["n"], cut.dependency) == (parents, sorted(kept), True)
    assert cut.words() == [target.lower() for target in cut.node_targets]


@pytest.mark.parametrize("nodes", [[], [5], [-1], ["a"]])
def test_words_that_are_not_there(nodes):
    with pytest.raises(ValueError, match="node"):
        SHUFFLED.with_words(nodes)


def test_parse_takes_exactly_one_tree():
    assert Tree.parse("(S a b)") == Tree([-1, 0, 0], "Sab")
    for text in ("", "(a) (b)", "(a", 3):
        with pytest.raises(ValueError, match="tree"):
            Tree.parse(text)
