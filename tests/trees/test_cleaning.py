import pytest

from dgl_treelstm import Tree, clean_treebank
from dgl_treelstm.formats.brackets import parse_tree


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(S-TPC-2 (NP-SBJ-1 (PRP$ its)) (PP=3 (IN well-off)))", "(S (NP (PRP$ its)) (PP (IN well-off)))"),
        ("(S (SBAR (-NONE- 0) (S (NP (-NONE- *T*-1)))) (VB go))", "(S (VB go))"),
        ("(NP (-LRB- -LRB-) (SYM a=b) (X -NONE-))", "(NP (-LRB- -LRB-) (SYM a=b) (X -NONE-))"),
        ("(NP-SBJ)", "(NP-SBJ)"),
    ],
)
def test_cleaning(before, after):
    tree = parse_tree(before)
    assert clean_treebank(tree) == clean_treebank(parse_tree(after)) == parse_tree(after)
    assert tree == parse_tree(before)


def test_annotations_follow_their_nodes():
    cleaned = clean_treebank(Tree([3, 0, 3, -1], ["-NONE-", "*", "go", "S-1"], "s1", "yes", "abcd"))
    assert cleaned == Tree([1, -1], ["go", "S"])
    assert (cleaned.name, cleaned.target, cleaned.node_targets) == ("s1", "yes", ["c", "d"])


def test_a_tree_of_empty_elements_is_refused():
    with pytest.raises(ValueError, match="only empty elements"):
        clean_treebank(parse_tree("(S (-NONE- *))"))


@pytest.mark.parametrize(
    "tree",
    [
        Tree.from_heads([2, 0], ["*", "COVID-19"]),
        Tree([1, -1], ["very", "well-known"]),
        Tree([1, 2, -1], ["the", "F-16", "flies"]),
        Tree.parse("(well-known very)"),
        Tree.parse("<A-B><c/></A-B>", "xml"),
    ],
)
def test_words_are_never_cut(tree):
    assert clean_treebank(tree) == tree
