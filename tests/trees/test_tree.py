import numpy as np
import pytest

from dgl_treelstm import Tree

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
        ({"node_targets": [1]}, "1 node_targets"),
        ({"features": [[1.0]]}, "1 features"),
        ({"features": [1.0, 2.0]}, "shape"),
        ({"features": [[1.0], [np.nan]]}, "NaN"),
    ],
)
def test_fields_that_do_not_fit(fields, message):
    with pytest.raises(ValueError, match=message):
        Tree(**{"parents": [-1, 0], "labels": "ab", **fields})
