import pytest
from format_samples import read, written

from dgl_treelstm import Tree, streams

CAT = Tree([-1, 0, 1, 0, 3], ["NP", "DT", "the", "NN", "cat"])


def test_layout_does_not_matter():
    text = "(\nNP\n\t(DT the)\n (NN\ncat)\n)(NP(DT the)(NN cat)) ( NP ( DT the ) ( NN cat ) )"
    assert read(text, "brackets") == [CAT] * 3


def test_an_unlabelled_wrapper_goes_unless_it_has_several_children():
    assert read("( (NP (DT the) (NN cat)) )\n((a b) (c d))", "brackets") == [
        CAT,
        Tree([-1, 0, 1, 0, 3], ["", *"abcd"]),
    ]


def test_a_no_break_space_is_part_of_the_word():
    (tree,) = read("(2 8\xa01\\/2)", "brackets")
    assert (tree.labels, tree.target) == (["2", "8\xa01\\/2"], None)


def test_words_are_unescaped_and_categories_are_not():
    text = "(X (-LRB- -LRB-) (NN talks-RRB-.))\n"
    (tree,) = read(text, "brackets")
    assert tree.labels == ["X", "-LRB-", "(", "NN", "talks)."]
    assert written([tree], "brackets") == text
    assert read("(-LRB- -LCB- -RSB-)", "brackets")[0].leaves() == ["{", "]"]


@pytest.mark.parametrize("label", ["", " ", "a b", "(", "-LRB-", "-LRB(", "\\", "\\u{20}", "\n", "\ud800"])
def test_any_label_survives(label):
    trees = [Tree([-1], [label]), Tree([-1, 0, 1, 0], [label] * 4)]
    assert read(written(trees, "brackets"), "brackets") == trees


def test_words_without_tags():
    assert read("(NP the board)", "brackets") == [Tree([-1, 0, 0], ["NP", "the", "board"])]


@pytest.mark.parametrize("block", [3, streams.BLOCK])
@pytest.mark.parametrize(
    ("format", "fault", "message"),
    [
        ("brackets", "(())", "line 3: empty brackets"),
        ("brackets", "(a\n())", "line 4: empty brackets"),
        ("brackets", "(a\n(b c)", "line 3: the tree that starts here never closes"),
        ("brackets", "( (a b)\n( (c d))", "line 4: a bracket has no label .* starts on line 3"),
        ("brackets", "(a b))", r"line 3: a '\)' closes nothing"),
        ("brackets", "Sentence 2", "line 3: 'Sentence' is outside any tree"),
        ("inex", "1:a(b($)", "line 3: the line ends"),
        ("inex", "1:a($))", r"line 3: a '\)' closes nothing"),
        ("inex", "1:a(b)", r"line 3: no '\(' follows 'b'"),
        ("inex", "1 a($)", r"line 3: no '\(' follows '1'"),
        ("inex", "1:a(($))", r"line 3: a '\(' has no label"),
        ("inex", "1:($)", "line 3: the class or the label is missing"),
    ],
)
def test_faults_name_their_line(format, fault, message, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    good = "(a b)" if format == "brackets" else "1:a($)"
    with pytest.raises(ValueError, match=f"sample: {message}"):
        read(f"{good}\n\n{fault}\n{good}\n", format)


def test_inex_classes():
    text = "10:1(2($) 3(4($)))\nsport:a:b($)\n007:a($)\na($)\n"
    trees = read(text, "inex")
    assert [tree.target for tree in trees] == [10, "sport", "007", None]
    assert trees[:2] == [Tree([-1, 0, 0, 2], "1234"), Tree([-1], ["a:b"])]
    assert written(trees, "inex") == text


def test_inex_spacing():
    (tree,) = read(" 10 : a ( b( $ )\tc($) ) ", "inex")
    assert (tree, tree.target) == (Tree([-1, 0, 0], "abc"), 10)


@pytest.mark.parametrize(
    ("format", "tree"),
    [
        ("brackets", Tree([1, -1], "ab")),
        ("brackets", Tree([-1, 0, 0, 1], "abcd")),
        ("inex", Tree([-1], ["a b"])),
        ("inex", Tree([-1], [""])),
        ("inex", Tree([-1], ["a:b"])),
        ("inex", Tree([-1], "a", target="1")),
        ("inex", Tree([-1], "a", target=0.5)),
    ],
)
def test_what_cannot_be_held_is_refused(format, tree):
    with pytest.raises(ValueError, match=r"tree 2: .*Write jsonl instead"):
        written([Tree([-1], "a"), tree], format)
