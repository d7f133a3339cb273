from dataclasses import replace
from xml.etree import ElementTree

import pytest

from dgl_treelstm import Tree, draw
from dgl_treelstm.formats.brackets import parse_tree

SENTENCE = parse_tree("(S (NP very) (NP very old) (VP sleeps))")


def texts(drawing):
    return ElementTree.fromstring(drawing.svg).findall("{http://www.w3.org/2000/svg}text")


def styled(drawing, style):
    return [text.text for text in texts(drawing) if text.get("class") == style]


def test_labels_stay_text_and_the_file_is_the_drawing(tmp_path):
    drawing = draw(Tree([-1, 0, 0], ["<a & b>", "森", "\0"]), path=tmp_path / "tree.svg")
    assert [text.text for text in texts(drawing)] == ["<a & b>", "森", "\ufffd"]
    assert (tmp_path / "tree.svg").read_text(encoding="utf-8") == drawing._repr_svg_() == drawing.svg
    with pytest.raises(ValueError, match=r"\.svg"):
        drawing.save(tmp_path / "tree.png")


def test_children_lie_below_their_parent_and_clear_of_each_other():
    root, left, right = texts(draw(Tree([2, 2, -1], ["a" * 20, "b" * 20, "root"])))
    assert float(root.get("y")) < float(left.get("y")) == float(right.get("y"))
    assert float(left.get("x")) + 80 < float(root.get("x")) < float(right.get("x")) - 80


def test_wrong_labels_are_marked():
    drawing = draw(SENTENCE, parse_tree("(S (ADVP very) (NP very old) (VP sleeps))"))
    assert (styled(drawing, "wrong"), styled(drawing, "truth")) == (["ADVP"], ["NP"])
    assert styled(drawing, "category") == ["S", "NP", "VP"]


@pytest.mark.parametrize("field", ["node_targets", "labels"])
def test_predicted_tags_go_under_the_words(field):
    tree = Tree([1, -1], ["cats", "sleep"], node_targets=["NOUN", "VERB"])
    drawing = draw(tree, replace(tree, **{"node_targets": None, field: ["NOUN", "ADJ"]}))
    assert [text.text for text in texts(drawing)] == ["sleep", "ADJ", "VERB", "cats", "NOUN"]
    assert styled(drawing, "wrong") == ["ADJ"]


def greyed(pruned):
    return [node for node, text in enumerate(texts(draw(SENTENCE, pruned))) if text.get("class") == "removed"]


@pytest.mark.parametrize(("leaves", "removed"), [([4, 7], [1, 2, 5]), ([2, 4, 5, 7], [])])
def test_node_numbers_say_which_branches_were_pruned(leaves, removed):
    pruned = replace(SENTENCE, node_targets=range(len(SENTENCE))).with_leaves(leaves)
    assert greyed(pruned) == removed
    assert len(texts(draw(SENTENCE, pruned))) == len(SENTENCE)


def test_without_numbers_the_pruned_tree_is_matched():
    assert greyed(parse_tree("(S (NP very old))")) == [1, 2, 6, 7]
    with pytest.raises(ValueError, match="neither"):
        draw(SENTENCE, parse_tree("(S (NP old very))"))


def test_a_deep_tree():
    chain = Tree([*range(-1, 3_000), 0], "a" * 3_001 + "b")
    assert styled(draw(chain, chain.with_leaves([3_000])), "removed") == ["b"]


def test_pruned_words_of_a_dependency_tree_are_grey():
    tree = Tree.from_heads([2, 3, 0], ["old", "dogs", "bite"])
    svg = draw(tree, tree.with_words([0, 2])).svg
    assert [line.rpartition('">')[2] for line in svg.splitlines() if "removed" in line] == ["dogs</text>"]
