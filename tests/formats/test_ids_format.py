import pytest
from format_samples import read

from dgl_treelstm import Tree, parse_ids, read_trees
from dgl_treelstm.formats.ids import read_sequences, to_sequence

BABELSTONE = """# A comment
U+660E\t明\t^⿰日月$(GHTKPV[B])\t^⿰目月$(UCS2003)\t^⿰囧月$([J])\t^⿰冏月$(J[S])\t^⿰日$(X)\t*a note (J)
U+4E03\t七\t^〾⿻一乚$(G)
U+4E11\t丑\t^？$(G)
U+4E00\t一\t^一$(G)
U+7EBD\t纽\t^⿲{22}？丑$(G)
"""


def sequences(text, **options):
    return {tree.name: to_sequence(tree) for tree in read(text, "ids", **options)}


def test_babelstone():
    assert sequences(BABELSTONE) == {
        "明": "⿰日月",
        "七": "⿻一乚",
        "丑": "丑",
        "一": "一",
        "纽": "⿲{22}？丑",
    }
    assert read(BABELSTONE, "ids")[-1].leaves() == ["{22}", "？", "丑"]


@pytest.mark.parametrize(("region", "left"), [("j", "冏"), ("S", "冏"), ("UCS2003", "目"), ("U", "日")])
def test_the_region_picks_a_form(region, left):
    assert sequences(BABELSTONE, region=region)["明"] == f"⿰{left}月"


@pytest.mark.parametrize(
    ("region", "message"), [("X", "sample: line 2: .*lacks 1"), ("JP", "unknown region")]
)
def test_a_fault_counts_once_its_form_is_used(region, message):
    with pytest.raises(ValueError, match=message):
        read(BABELSTONE, "ids", region=region)


def test_cjkvi_and_chise():
    text = (
        ";; -*- coding: utf-8 -*-\nU+660E\t明\t⿰日月[GTK]\t⿰目月[J]\n"
        "U-00020000\t𠀀\t⿱&CDP-8BF1;①\t@apparent=⿰一一\nCDP-8B7C\t&CDP-8B7C;\t⿱一𠀀\n"
    )
    assert [(tree.name, tree.leaves()) for tree in read(text, "ids", region="J")] == [
        ("明", ["目", "月"]),
        ("𠀀", ["&CDP-8BF1;", "①"]),
        ("&CDP-8B7C;", ["一", "&CDP-8BF1;", "①"]),
    ]


@pytest.mark.parametrize(("operators", "arity"), [("⿾⿿", 1), ("⿰⿻⿼⿽㇯", 2), ("⿲⿳", 3)])
def test_arities_and_one_leaf_per_character(operators, arity):
    leaves = ["葛\U000e0100", "𠀀", "侮\ufe00"][:arity]
    for operator in operators:
        assert parse_ids(operator + "".join(leaves)) == Tree([-1] + [0] * arity, [operator, *leaves])


def test_expansion_stops_at_a_component_inside_itself():
    text = "五\t⿱一𫝀\n𫝀\t㇯五一\n伍\t⿰五五\n"
    assert sequences(text) == {"五": "⿱一㇯五一", "𫝀": "㇯⿱一𫝀一", "伍": "⿰⿱一㇯五一⿱一㇯五一"}


def test_components_come_from_any_file_of_a_folder(tmp_path):
    (tmp_path / "a.txt").write_text("U+68EE\t森\t⿱木林\n", encoding="utf-8")
    (tmp_path / "b.txt").write_text("U+6797\t林\t^⿰木木$(G)\n", encoding="utf-8")
    parts = read_sequences(tmp_path)
    assert parts == {"森": "⿱木林", "林": "⿰木木"}
    expanded = Tree([-1, 0, 0, 2, 2], "⿱木⿰木木")
    assert (
        read_trees(tmp_path, "ids")[0] == parse_ids("森", parts) == parse_ids(" ⿱ 木 林", parts) == expanded
    )


@pytest.mark.parametrize(
    ("sequence", "cause"),
    [("", "lacks 1"), ("⿲木", "lacks 2"), ("木木", "left over"), ("⿰木&木", "stray '&'")],
)
def test_malformed_sequences(sequence, cause):
    with pytest.raises(ValueError, match=cause):
        parse_ids(sequence)
