import numpy as np
import pytest
from format_samples import read, written

from dgl_treelstm import Tree, clean_treebank, parse_ids, read_trees, read_vectors, streams

any_block = pytest.mark.parametrize("block", [1, 5, streams.BLOCK])


def named(text, format="brackets"):
    return [(tree.name, tree) for tree in read(text, format)]


def test_unlabelled_brackets_keep_every_word():
    trees = read("( ( two otters ) ( swim -LRB- ) )\nHello\n( far\nout\n)\n", "unlabelled")
    assert trees[0] == Tree([-1, 0, 1, 1, 0, 4, 4], ["", "", "two", "otters", "", "swim", "("])
    assert [(tree.words(), tree.source.line) for tree in trees[1:]] == [(["Hello"], 2), (["far", "out"], 3)]


@pytest.mark.parametrize(
    "text",
    [
        "( ( two otters ) ( are ( chasing ( a crab ) ) ) )",
        "((Two otters) (swim off))",
        "( ( The otter ) . )",
        "( ( ( The kettle ) ( on ( the stove ) ) ) ( whistles . ) )",
        "( ( 小猫 们 ) ( 睡觉 了 ) )",
    ],
)
def test_unlabelled_brackets_are_refused_as_brackets(text):
    with pytest.raises(ValueError, match=r"line 1: .*--format unlabelled"):
        read(text, "brackets")


def test_spaced_logical_forms_and_old_style_punctuation_are_still_brackets():
    assert read("( count ( state all ) )", "brackets") == [Tree([-1, 0, 1], ["count", "state", "all"])]
    assert read("( (S (VB go)) .)", "brackets")[0].words() == ["go", "."]


def test_the_historical_corpora_name_their_clauses():
    text = (
        "( (IP-MAT (VBD rowed))\n  (ID 1777.FERRY,.1))\n\n( (CODE <P_2>))\n"
        "( (METADATA (AUTHOR X)) (IP-MAT (VBD sang)) (ID F,2))\n( (NP a) (NP b) (ID F,3))"
    )
    assert named(text) == [
        ("1777.FERRY,.1", Tree.parse("(IP-MAT (VBD rowed))")),
        (None, Tree.parse("(CODE <P_2>)")),
        ("F,2", Tree.parse("(IP-MAT (VBD sang))")),
        ("F,3", Tree([-1, 0, 1, 0, 3], ["", "NP", "a", "NP", "b"])),
    ]


@any_block
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "<DOC>\n<DATE>(96)</DATE>\n<S ID=1>\n( (A b) )\n</S>\n<S ID=2>\n</S>\n<S ID=3>\n(A b)\n</S>",
            "13",
        ),
        ('<seg id="7"> (A b) </seg><seg id="8">(A b)</seg>', "78"),
        ("4\t(A b)\n5\t( (A\n  b))\n(A b)\n", ["4", "5", None]),
        ("*x*x*x*\n*x*  Copyright (C) 1990  *x*\n*x*x*x*\n\n( (A b))\n", [None]),
    ],
)
def test_text_between_trees(text, names, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    assert named(text) == [(name, Tree([-1, 0], "Ab")) for name in names]


@any_block
def test_the_same_text_inside_a_tree_is_words(block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    assert read("(A\n<b>\n*x*\n3\t(C d))", "brackets")[0].words() == ["<b>", "*x*", "3", "d"]


@any_block
def test_a_backslash_escapes_a_bracket_unless_the_tree_needs_it(block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    text = "(S (SYM :-\\)))\n(S\n  (A \\(x\\))\n  (B \\)))\n(S (SYM \\) (A b))\n(S (SYM :\\))\n"
    trees = read(text, "brackets")
    assert [tree.words() for tree in trees] == [[":-)"], ["(x)", ")"], ["\\", "b"], [":\\"]]
    assert read(written(trees, "brackets"), "brackets") == trees


def test_numbered_words_in_order_are_words():
    assert read("(S (VB 0=wake) (PRT 1=up))", "brackets")[0].words() == ["wake", "up"]
    equations = [Tree([-1, 0, 0], ["S", "1=x", "0=y"]), Tree([-1, 0], ["<L", "0=y"])]
    assert read(written(equations, "brackets"), "brackets") == equations


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(S (VP (VB 0=wake) (PRT 2=up)) (NP 1=them))", "discontinuous"),
        ("(NP (NN\t(rumah sakit)) (JJ\t(baru)))", "brackets of their own"),
        ("ID=1 PARSER=GOLD\n(<L NP NNP NNP Ola NP>)", "outside any tree"),
        ("(<T S 1 2> (<L NP NNP NNP Ola NP>) (<L S VBZ VBZ naps S>) )", "CCG"),
        ("(((a:1,b:2):3,c:4),d);\n", "';' is outside any tree"),
    ],
)
def test_other_notations_are_refused_without_harmful_advice(text, cause):
    with pytest.raises(ValueError, match=f"line 1: .*{cause}") as caught:
        read(text, "brackets")
    assert "remove" not in str(caught.value).lower()


def test_childless_brackets_are_still_nodes():
    assert read("(A (B) (C (D)))\n(call (args) x)", "brackets") == [
        Tree([-1, 0, 0, 2], "ABCD"),
        Tree([-1, 0, 0], ["call", "args", "x"]),
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(IP-MAT (NP-SBJ *con*) (NP *pro*) (NP-OB1 *を*) (VBD sang))", "(IP (VBD sang))"),
        ("(CP-REL (WNP-1 0) (C 0) (IP (NP-SBJ *T*-1) (NP *) (CODE {COM:x}) (VB go)))", "(CP (IP (VB go)))"),
        ("(S (CD 0) (SYM *) (NFP *sigh*) (NP 2 * 3))", "(S (CD 0) (SYM *) (NFP *sigh*) (NP 2 * 3))"),
        ("(S (NN-SB##lem=Berg-e|num=sg## Berg) (sn-SUJ x))", "(S (NN Berg) (sn x))"),
    ],
)
def test_cleaning_other_treebanks(before, after):
    assert clean_treebank(Tree.parse(before)) == Tree.parse(after)


def test_chise_operators_unknown_parts_and_apparent_forms():
    text = (
        "U+6797\t林\t⿰木木\nU+E000\t\ue000\t&U-i001+2FF1;山林\nU+E001\t\ue001\t⿱&U-i001+96B9;?\n"
        "U+E002\t\ue002\t\t@apparent=⿰日月\nM-00001'\t&M-00001';\t?\nU+4E00\t一\n"
    )
    assert [tree.words() for tree in read(text, "ids")[1:]] == [
        ["山", "木", "木"],
        ["&U-i001+96B9;", "?"],
        ["日", "月"],
        ["&M-00001';"],
        ["一"],
    ]
    assert parse_ids("&U-i002+2FF2;山山山").parents == [-1, 0, 0, 0]


def vectors(tmp_path, content, **options):
    (tmp_path / "v").write_bytes(content)
    return {word: vector.tolist() for word, vector in read_vectors(tmp_path / "v", **options).items()}


@pytest.mark.parametrize("row", [b"%s 1 2\n", b"%s " + np.array([1, 2], "<f4").tobytes() + b"\n"])
def test_a_word_cut_within_a_character_is_left_out_and_latin_1_is_not(row, tmp_path):
    cut = b"3 2\n" + row % b"sun" + row % "дом".encode()[:-1] + row % b"cat"
    assert vectors(tmp_path, cut) == {"sun": [1, 2], "cat": [1, 2]}
    latin = b"2 2\n" + row % b"sun" + row % b"caf\xe9"
    assert vectors(tmp_path, latin, encoding="latin-1", words=["café"]) == {"café": [1, 2]}
    with pytest.raises(ValueError, match="--encoding"):
        vectors(tmp_path, latin, words=["café"])


@pytest.mark.parametrize("start", [b"3 2\nred 1 2\n  0.3 0.4\n\n 0.5 0.6\n", b"  0.3 0.4\nred 1 2\n"])
def test_a_blank_word_is_left_out(start, tmp_path):
    assert vectors(tmp_path, start) == {"red": [1, 2]}


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_vectors, b"\xba\x16O/\x0c\0\0\0\2\0\0\0", "fastText"),
        (read_vectors, b"PK\3\4\x14\0\xff", "archive"),
        (read_trees, b"PK\3\4\x14\0\xff", "archive"),
    ],
)
def test_downloads_are_not_blamed_on_their_encoding(reader, content, cause, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(ValueError, match=cause) as caught:
        reader(tmp_path / "a.txt")
    assert "encoding" not in str(caught.value).partition("a.txt")[2]
