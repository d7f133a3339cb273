"""What the commands print and write, and what they leave alone."""

import json
from pathlib import Path

import pytest
import torch

from dgl_treelstm import load, read_trees
from dgl_treelstm.cli import main

SMALL = "--hidden-size 12 --learning-rate 0.02 --epochs 12 --quiet"
SENTENCE = (
    "# sent_id = s\n# text = Dogs don't\n1\tDogs\tdog\tNOUN\tNNS\tNumber=Plur\t2\t{}\t_\t_\n"
    "2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "2\tdo\tdo\tAUX\tVBP\t_\t0\t{}\t_\t_\n3\tn't\tnot\tPART\tRB\t_\t2\t{}\t_\tSpaceAfter=No\n\n"
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_records(name, records):
    write(name, "".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def reviews(run):
    for name, word in ("pos", "good"), ("neg", "bad"):
        write(f"data/{name}/1.mrg", f"(S (NP film) (ADJP {word}))\n" * 3)
    return run(f"train classify data --out m {SMALL}").err


def test_training_says_what_it_read(reviews):
    assert "from the trees' targets; 2 classes: 'neg', 'pos'" in reviews and "all labels" in reviews


def test_results_can_come_with_their_files_and_probabilities(reviews, run):
    rows = [line.split("\t") for line in run("predict m data --names --proba").out.splitlines()]
    assert [row[:2] for row in rows[2:4]] == [["data/neg/1.mrg", "3"], ["data/pos/1.mrg", "4"]]
    assert [list(json.loads(row[2]).values()) for row in rows] == load("m").predict_proba(
        read_trees("data")
    ).tolist()


def test_evaluate_gives_each_classs_figures(reviews, run):
    assert json.loads(run("evaluate m data --per-class --json").out)["confusion"] == [[3, 0], [0, 3]]
    assert "pos\t1.0000\t1.0000\t1.0000\t3\n" in run("evaluate m data --per-class").out
    assert "have no targets" in run("evaluate m data/pos", 1).err


def test_no_data_file_is_replaced(reviews, run):
    before = Path("data/pos/1.mrg").read_text()
    for option in "--out", "--out other --checkpoint":
        assert "data/pos/1.mrg" in run(f"train classify data {option} data/pos/1.mrg", 1).err
    assert Path("data/pos/1.mrg").read_text() == before


def test_a_warm_start_goes_on_from_the_output_file(reviews, run):
    before = load("m").network_.state_dict()
    run("train classify data --out m --warm-start --learning-rate 0 --class-weight pos=2,neg=1 --quiet")
    assert load("m").class_weight == {"pos": 2, "neg": 1}
    torch.testing.assert_close(load("m").network_.state_dict(), before)


def test_conllu_comes_back_whole_with_the_models_column_filled_in(run):
    right = SENTENCE.format("nsubj", "root", "advmod")
    write("train.conllu", right * 20)
    write("new.conllu", SENTENCE.format("_", "_", "_"))
    run(f"train relabel train.conllu --column deprel --out m {SMALL}")
    assert run("predict m new.conllu").out == right
    assert "predicts the column deprel" in run("predict m new.conllu --column upos", 1).err
    assert load("m").score(read_trees("train.conllu")) == 1


@pytest.mark.parametrize(("task", "targets"), [("relabel", ["x", "y"]), ("regress-nodes", [1.0, 3.0])])
def test_jsonl_comes_back_whole(task, targets, run):
    record = {"id": 7, "parents": [None, 0], "labels": ["a", "a"], "notes": {"by": "me"}}
    write_records("train.jsonl", [record | {"node_targets": targets}] * 40)
    write_records("new.jsonl", [record])
    run(f"train {task} train.jsonl --out m {SMALL} --epochs 40")
    assert json.loads(run("predict m new.jsonl").out) == record | {
        "node_targets": pytest.approx(targets, abs=0.4)
    }


def test_a_page_comes_back_with_labels_on_its_own_elements(run):
    page = '<!DOCTYPE html><html><head></head><body><p class="ad"{}>Buy</p><p{}>News</p></body></html>'
    for number in range(8):
        write(f"pages/{number}.html", page.format(' data-kind="junk"', ' data-kind="story"'))
    write("new.html", page.format("", ""))
    run(f"train relabel pages --target data-kind --out m {SMALL} --epochs 30")
    printed = run("predict m new.html").out
    assert '"junk">Buy' in printed and '"story">News' in printed
    assert len(list(map(json.loads, run("predict m pages").out.splitlines()))) == 8


def test_pairs_and_fields_come_from_jsonl(run):
    def tree(kind):
        return {
            "parents": [-1, 0],
            "labels": ["a", "b"],
            "fields": {"kind": [None, kind], "other": ["x", "x"]},
        }

    write_records(
        "pairs.jsonl", [{"pair": [tree(a), tree(b)], "target": int(a == b)} for a in "pq" for b in "pq"] * 10
    )
    assert "field 'kind'\n" in run(f"train classify pairs.jsonl --fields kind --out m {SMALL}").err
    assert run("predict m pairs.jsonl").out.split() == ["1", "0", "0", "1"] * 10


def test_the_encoding_applies_to_the_vectors_too(run):
    Path("in.mrg").write_text("(a café)\n(b thé)\n", "latin-1")
    Path("words.txt").write_text("café 1 0\nthé 0 1\n", "latin-1")
    run(f"train classify in.mrg --vectors words.txt --encoding latin-1 --out m {SMALL}")
    assert load("m").vectorizer_.vocabulary.words == ["café", "thé"]
