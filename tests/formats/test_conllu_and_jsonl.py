import numpy as np
import pytest
from format_samples import read, written

from dgl_treelstm import Tree


def sentence(*words):
    rows = (f"{id}\t{form}\t_\tX\t_\t_\t{head}\tdep\t_\t_\n" for id, form, head in words)
    return "# newdoc\n# sent_id = s-7\n" + "".join(rows) + "\n"


def test_one_node_per_ordinary_word():
    text = sentence(
        ("1-2", "du", "_"), (1, "_", 3), (2, "#", 3), ("2.1", "gap", "_"), (3, "a b", 0), (4, "!", 3)
    )
    (tree,) = read("# a header\n\n" + text, "conllu")
    assert tree == Tree([2, 2, -1, 2], ["_", "#", "a b", "!"])
    assert (tree.name, tree.children()[2]) == ("s-7", [0, 1, 3])


@pytest.mark.parametrize(("column", "target"), [("upos", "X"), ("xpos", None), ("deprel", "dep")])
def test_the_column_gives_the_node_targets(column, target):
    assert read(sentence((1, "a", 0)), "conllu", column=column)[0].node_targets == [target]


def test_the_writer_fills_the_column():
    tree = Tree([1, -1], "ab", "s", node_targets=["det", None])
    assert written([tree], "conllu", column="deprel") == (
        "# sent_id = s\n1\ta\t_\t_\t_\t_\t2\tdet\t_\t_\n2\tb\t_\t_\t_\t_\t0\t_\t_\t_\n\n"
    )


@pytest.mark.parametrize(
    ("heads", "cause"),
    [
        ((0, 3, 2), "cycle"),
        ((0, 9), "head 9"),
        ((0, "_"), "head '_'"),
        ((0, "x"), "'x'"),
        ((), "no words"),
    ],
)
def test_faults_name_the_sentence(heads, cause):
    with pytest.raises(ValueError, match=f"line 1, sentence s-7: .*{cause}"):
        read(sentence(*((id, "w", head) for id, head in enumerate(heads, 1))), "conllu")


def test_sentences_that_run_together():
    with pytest.raises(ValueError, match=r"word 2 has the id '1'.*blank line"):
        read(sentence((1, "a", 0), (1, "b", 0)), "conllu")


@pytest.mark.parametrize(
    ("format", "tree"),
    [
        ("conllu", Tree([-1], ["a\tb"])),
        ("conllu", Tree([-1], "a", node_targets=["_"])),
        ("conllu", Tree([-1], "a", node_targets=[1])),
        ("conllu", Tree([-1], "a", name=" s")),
        ("jsonl", Tree([-1], "a", target={1})),
        ("jsonl", Tree([-1], "a", target=float("nan"))),
    ],
)
def test_what_cannot_be_held_is_refused(format, tree):
    with pytest.raises(ValueError, match="tree 1: "):
        written([tree], format)


@pytest.mark.parametrize("root", ["-1", "null", "-1.0"])
def test_jsonl_keeps_the_users_numbering(root):
    (tree,) = read(f'{{"parents": [2, 2, {root}], "labels": [7, 0.5, "r"], "id": 3}}', "jsonl")
    assert (tree.parents, tree.labels) == ([2, 2, -1], ["7", "0.5", "r"])


@pytest.mark.parametrize("target", ["spam", np.int64(3), 0.25, ["b"]])
def test_jsonl_holds_every_field(target):
    tree = Tree([-1, 0], ["a", "b\u2028"], "first", target, [None, np.int64(2)], [[0.1], [2]])
    (again,) = read(written([tree], "jsonl"), "jsonl")
    assert (again, again.name, again.target, again.node_targets) == (tree, "first", target, [None, 2])
    np.testing.assert_array_equal(again.features, tree.features)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"tree": "(a b)"', "not JSON"),
        ("[1]", "not a JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ('{"parents": [-1]}', "needs the keys"),
        ('{"parents": [-1, true], "labels": [1, 2]}', "whole numbers"),
        ('{"parents": [-1, 0.5], "labels": [1, 2]}', "whole numbers"),
        ('{"parents": [-1, 0], "labels": "ab"}', "must be a list"),
        ('{"parents": [-1], "labels": [null]}', "item 0"),
        ('{"parents": [-1, 1], "labels": [1, 2]}', "cycle"),
        ('{"tree": "(a b) (c d)"}', "exactly one"),
        ('{"tree": "(a b)", "target": NaN}', "finite number"),
        ('{"tree": "(a b)", "node_targets": [1]}', "one for each node"),
        ('{"tree": "(a b)", "features": [[1], [1e300]]}', "infinity"),
        ('{"tree": "(a b)", "features": [[1], [1, 2]]}', "array of numbers"),
    ],
)
def test_jsonl_faults_name_the_line(line, cause):
    with pytest.raises(ValueError, match=f"sample: line 2: .*{cause}"):
        read("\n" + line, "jsonl")
