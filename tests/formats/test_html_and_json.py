import json
from dataclasses import replace

import pytest
from format_samples import read, written

from dgl_treelstm import Tree
from dgl_treelstm.formats import html

PAGE = """<!DOCTYPE html PUBLIC "-//W3C//DTD HTML 4.01 Transitional//EN"><!-- note -->
<TITLE>A &amp; B</TITLE><script>if (a<b) go()</script>
<body text=red><p class="lead big" hidden>one<br>two<p>three <b>bold</b> four<table><td>cell"""


def test_a_page_is_read_as_a_browser_would():
    (tree,) = read(PAGE, "html")
    assert " ".join(tree.labels) == "html head title script body p br p b table tbody tr td"
    assert tree.parents == [-1, 0, 1, 1, 0, 4, 5, 4, 7, 7, 9, 10, 11]
    assert list(filter(None, tree.fields["text"])) == ["A & B", "one two", "three four", "bold", "cell"]
    assert [tree.fields[name][5] for name in ("class", "hidden", "@text")] == ["lead big", "", None]


@pytest.mark.parametrize(
    ("declared", "codec", "word"),
    [
        ("<meta charset=iso-8859-1>", "cp1252", "“é”"),
        ('<meta http-equiv=Content-Type content="text/html; charset=Shift_JIS">', "shift_jis", "木"),
        ("", "utf-16", "木"),
    ],
)
def test_a_page_declares_its_encoding_and_is_written_in_utf_8(declared, codec, word):
    trees = read(f"{declared}<p>{word}".encode(codec), "html")
    assert trees[0].fields["text"][-1] == read(written(trees, "html"), "html")[0].fields["text"][-1] == word


def test_node_targets_come_back_beside_their_elements():
    (tree,) = read(PAGE, "html")
    targets = ['"><x' if label == "p" else None for label in tree.labels]
    page = written([replace(tree, node_targets=targets)], "html")
    assert all(part in page for part in ("4.01 Transitional", "<!-- note -->", "if (a<b) go()"))
    (again,) = read(page, "html")
    assert (again, again.node_targets, again.fields) == (tree, targets, tree.fields)


def test_a_pruned_page_loses_its_elements():
    (tree,) = read(PAGE, "html")
    pruned = tree.with_leaves([2, 8])
    assert read(written([pruned], "html"), "html") == [pruned]


@pytest.mark.parametrize("format", ["html", "xml"])
def test_a_named_attribute_is_the_target_and_no_field(format):
    (tree,) = read('<div role="menu" id="a"><i/></div>', format, target="role")
    assert (tree.node_targets[-2:], set(tree.fields)) == (["menu", None], {"text", "id"})


def test_what_html_cannot_hold():
    (tree,) = read(PAGE, "html")
    for trees in ([tree, tree], [Tree([-1], "p")], [replace(tree, labels="x" * len(tree))]):
        with pytest.raises(ValueError, match="jsonl"):
            written(trees, "html")


def test_deep_pages_are_read_up_to_the_limit(monkeypatch):
    assert len(read("<span>" * 20_000, "html")[0]) == 20_003
    monkeypatch.setattr(html, "MAX_DEPTH", 10)
    assert len(read("<p>a<br><div>b</div>" * 20, "html")[0]) == 63
    with pytest.raises(ValueError, match="limit of 10 open elements"):
        read("<div>" * 11, "html")


PLAN = {
    "Plan": {
        "Node Type": "Sort",
        "Sort Key": ["t.id", "t.year"],
        "Plan Rows": 5,
        "Workers": [{"Worker Number": 0}],
        "Plans": [{"Node Type": "Seq Scan", "Parallel Aware": False, "Plan Rows": 9.5}],
    },
    "JIT": {"Functions": 2},
    "Execution Time": 2.5,
}


@pytest.mark.parametrize(
    "text",
    [json.dumps([PLAN, PLAN], indent=2), json.dumps([PLAN]) * 2, f"{json.dumps(PLAN)}\n{json.dumps(PLAN)}\n"],
    ids=["array", "two outputs", "a line each"],
)
def test_explain_output(text):
    first, second = read(text, "json", target="Execution Time")
    assert first == second == Tree([-1, 0], ["Sort", "Seq Scan"])
    assert first.target == 2.5
    assert first.fields == {
        "Sort Key": ["t.id t.year", None],
        "Plan Rows": [5, 9.5],
        "Parallel Aware": [None, False],
    }
    assert "--target" in read(text, "json")[0].source.missing_target


def test_json_takes_the_keys():
    text = '{"op": "+", "args": [{"op": "x"}, {"op": "y"}]}'
    assert read(text, "json", children="args", label="op") == [Tree([-1, 0, 0], "+xy")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a":\n  }', "line 2: not JSON"),
        ("{}\n3", "line 2: a single value"),
        ('[{}, {"a": Infinity}]', "item 2: .*infinity"),
        ('{"parents": [-1], "labels": ["a"]}', "--format jsonl"),
        pytest.param("[" * 200_000, "nested more deeply", id="deep"),
    ],
)
def test_json_faults(text, cause):
    with pytest.raises(ValueError, match=f"sample: .*{cause}"):
        read(text, "json")
