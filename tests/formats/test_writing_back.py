import json
import os
import pickle
import threading
from dataclasses import replace

import conllu
import pytest
from format_samples import read, written
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dgl_treelstm import Tree, draw, read_trees, streams, write_trees
from dgl_treelstm.formats.vectors import write_vectors
from dgl_treelstm.trees.pair import Pair


def rows(text):
    """Rows with tabs, from rows with spaces."""
    return "".join(
        (line if line.startswith("#") else line.replace(" ", "\t")) + "\n" for line in text.split("\n")
    )


SENTENCE = rows("""# newdoc id = d
# sent_id = s1
# text = Il va au lit.
1 Il il PRON CL Person=3 2 nsubj 2:nsubj _
2 va aller VERB V _ 0 root 0:root _
2.1 va aller VERB V _ _ _ 2:conj _
3-4 au _ _ _ _ _ _ _ _
3 à à ADP P _ 5 case 5:case _
4 le le DET D _ 5 det 5:det _
5 lit lit NOUN N _ 2 obl 2:obl SpaceAfter=No
6 . . PUNCT _ _ 2 punct 2:punct _
""")
TWO_ROOTS = rows('1 " " PUNCT _ _ 0 ROOT _ _\n2 Wir _ PRON _ _ 3 subj _ _\n3 warten _ VERB _ _ 0 ROOT _ _\n')
PLUS = rows("# global.columns = ID FORM XPOS UPOS HEAD NER\n1 Frogs NNS NOUN 2 O\n2 leapt VBD VERB 0 O\n")


def test_conllu_fills_the_fields():
    (tree,) = read(SENTENCE, "conllu", column="xpos")
    assert (tree.dependency, tree.source.column) == (True, "xpos")
    assert {name: values[0] for name, values in tree.fields.items()} == {
        "lemma": "il",
        "upos": "PRON",
        "xpos": "CL",
        "feats": "Person=3",
        "deprel": "nsubj",
    }
    assert tree.node_targets == tree.fields["xpos"] == ["CL", "V", "P", "D", "N", None]


@pytest.mark.parametrize("block", [1, 2, 3, 50, streams.BLOCK])
def test_conllu_comes_back_whole_and_knows_its_lines(block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    text = "# licence\n\n" + SENTENCE + TWO_ROOTS + SENTENCE
    trees = read(text, "conllu")
    assert written(pickle.loads(pickle.dumps(trees)), "conllu") == text
    spaced = read("\n \n" + SENTENCE + "\t\n\n" + TWO_ROOTS + TWO_ROOTS + "\n", "conllu")
    assert [tree.source.line for tree in trees + spaced] == [3, 15, 19, 3, 17, 21]


def outcome(text):
    try:
        return [(tree, tree.name, tree.fields, tree.source.line) for tree in read(text, "conllu")]
    except ValueError as error:
        return str(error).partition("sample")[2]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.integers(0, 400), st.integers(0, 2), st.text("0127\t\n_-.#é \0", max_size=2))
def test_plain_conllu_reads_as_it_does_line_by_line(at, removed, added):
    text = SENTENCE + TWO_ROOTS
    text = text[:at] + added + text[at + removed :] + TWO_ROOTS
    assert outcome(text) == outcome(text[:-1] + " \n")  # A space in the last gap makes all of it not plain.


def test_several_roots_make_one_tree():
    assert read(TWO_ROOTS, "conllu")[0].parents == [2, 2, -1]


def test_predictions_go_into_their_own_column_and_the_words_stay():
    (tree,) = read(SENTENCE, "conllu", column="xpos")
    tags = ["CL", "AUX", "P", "D", "N", "PONCT"]
    expected = SENTENCE.replace("V\t_\t0", "AUX\t_\t0").replace("PUNCT\t_", "PUNCT\tPONCT")
    assert written([replace(tree, node_targets=tags)], "conllu") == expected
    assert written([replace(tree, labels=tags, node_targets=tags)], "conllu") == expected
    (again,) = read(written([replace(tree, node_targets=tags)], "conllu", column="upos"), "conllu")
    assert again.fields == tree.fields | {"upos": tags}


def test_changed_words_heads_names_and_fields_are_written():
    (tree,) = read(SENTENCE, "conllu")
    fields = tree.fields | {"lemma": list("abcdef")}
    changed = replace(tree, parents=[1, -1, 1, 1, 1, 1], labels=list("uvwxyz"), name="new", fields=fields)
    (again,) = read(written([changed], "conllu"), "conllu")
    assert (again, again.name, again.fields) == (changed, "new", fields)


def test_a_pruned_sentence_is_renumbered():
    (tree,) = read(SENTENCE, "conllu")
    pruned = replace(tree, node_targets=range(6)).with_words([2, 3, 4])
    assert written([pruned], "conllu") == rows(
        "# newdoc id = d\n# sent_id = s1\n# text = au lit\n1-2 au _ _ _ _ _ _ _ _\n"
        "1 à à ADP P _ 3 case _ _\n2 le le DET D _ 3 det _ _\n3 lit lit NOUN N _ 0 root _ _\n"
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.sampled_from([SENTENCE, TWO_ROOTS]), st.data())
def test_any_pruning_is_valid_conllu(text, data):
    (pruned,) = read(text, "conllu")
    for _ in range(2):
        pruned = pruned.with_words(data.draw(st.sets(st.sampled_from(pruned.word_nodes()), min_size=1)))
    output = written([pruned], "conllu")
    (again,) = read(output, "conllu")
    assert (again, again.fields["upos"]) == (pruned, pruned.fields["upos"])
    assert [word["form"] for word in conllu.parse(output)[0] if type(word["id"]) is int] == pruned.words()


def test_global_columns_decide_and_are_written_with_any_sentence():
    first, second = read(PLUS + PLUS.partition("\n")[2], "conllu")
    assert (second.node_targets, second.fields["xpos"]) == (["NOUN", "VERB"], ["NNS", "VBD"])
    assert written([second], "conllu") == PLUS
    assert written([first, second], "conllu").count("global.columns") == 1
    mixed = [second, *read(SENTENCE, "conllu")]
    assert read(written(mixed, "conllu"), "conllu") == mixed


def test_conll_2009_is_refused():
    with pytest.raises(ValueError, match=r"14 columns.*global\.columns"):
        read(rows("1 Snow snow snow NN NN _ _ 0 0 ROOT ROOT _ _"), "conllu")


RECORDS = (
    '{"id":7,  "tree": "(S (NP cats) sleep)", "meta": {"by": "é"}, "features": [[0.1], [1e-60], [1], [2]]}\n'
    '{"parents": [1, null], "labels": [3, "b"], "name": 5, "extra": null}\n'
    '{"pair": ["(A b)", {"tree": "(C d)", "side": 2}], "target": 1, "genre": "x"}\n'
)


def test_jsonl_comes_back_whole_with_only_the_changes():
    first, second, pair = trees = pickle.loads(pickle.dumps(read(RECORDS, "jsonl")))
    assert written(trees, "jsonl") == RECORDS
    changed = [
        replace(first, target="yes"),
        replace(second, labels=["3", "c"], node_targets=[None, "x"]),
        Pair(*pair, pair.name, 0, pair.source),
    ]
    changes = [{"target": "yes"}, {"labels": [3, "c"], "node_targets": [None, "x"]}, {"target": 0}]
    assert list(map(json.loads, written(changed, "jsonl").splitlines())) == [
        json.loads(line) | change for line, change in zip(RECORDS.splitlines(), changes, strict=True)
    ]


def test_a_pruned_record_keeps_its_spelling():
    record = json.loads(written([read(RECORDS, "jsonl")[0].with_words([3])], "jsonl"))
    assert (record["tree"], record["id"], len(record["features"])) == ("(S sleep)", 7, 2)


def test_jsonl_carries_fields_word_order_sparse_features_and_pairs():
    features = csr_array([[0, 0, 0.5], [0, 0, 0]])
    tree = Tree.from_heads([2, 0], ["a", "\ud800"], {"n": [1.5, None], "ok": [True, "x"]}, features=features)
    again, pair, plain = read(written([tree, Pair(tree, tree, "p", 2), (tree, tree)], "jsonl"), "jsonl")
    for copy in (again, *pair, *plain):
        assert (copy, copy.fields, copy.dependency) == (tree, tree.fields, True)
        assert copy.features.toarray().tolist() == features.toarray().tolist()
    assert (pair.name, pair.target, pair.source.line, pair[1].source.line) == ("p", 2, 2, 2)
    with pytest.raises(ValueError, match="cannot hold a pair"):
        written([pair], "brackets")


WRITERS = {
    "a.jsonl": lambda path: write_trees([Tree([-1], "a")], path, "jsonl"),
    "a.mrg": lambda path: write_trees([Tree([-1], "a")], path, "brackets"),
    "a.conllu.gz": lambda path: write_trees([Tree([-1], "a")], path, "conllu"),
    "a.html": lambda path: write_trees([Tree.parse("<p>a", "html")], path, "html"),
    "a.vec": lambda path: write_vectors(path, ["a"], [[1, 2]]),
    "a.svg": lambda path: draw(Tree([-1], "a"), path=path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_replaces_only_its_own_kind(name, tmp_path):
    for other, write in WRITERS.items():
        write(tmp_path / other)
    (tmp_path / "notes.txt").write_text("10 20\nmy only copy\n")
    (tmp_path / "model.pt").write_bytes(b"\x80\0\0\0\0\0\0\0{}")
    for path in sorted(tmp_path.iterdir()):
        before = path.read_bytes()
        if path.name == name:
            WRITERS[name](path)
        else:
            with pytest.raises(ValueError, match="exists and is no"):
                WRITERS[name](path)
            assert path.read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_through_and_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.mrg")
    writer = threading.Thread(target=write_trees, args=([Tree([-1], "a")], pipe), daemon=True)
    writer.start()
    assert read_trees(pipe) == [Tree([-1], "a")]
    writer.join()
    assert pipe.is_fifo()
