"""Every example script, in quick mode, on a few trees laid out as its corpus is."""

import csv
import importlib
import json
import random
import re
import sys
import zipfile
from pathlib import Path

import pytest
import spacy

EXAMPLES = Path(__file__).parents[1] / "examples"
WORDS = ["the", "big", "cat", "dog", "sat", "ran"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    (tmp_path / "vectors").mkdir()
    (tmp_path / "vectors" / "words.txt").write_text(
        "".join(word + "".join(f" {3 * (word == other)}" for other in WORDS) + "\n" for word in WORDS)
    )

    def run(script, *words, data=True):
        monkeypatch.setattr(sys, "argv", [script, "--quick", *["--data", str(tmp_path)] * data, *words])
        importlib.import_module(script).main()
        return capsys.readouterr().out

    return run


def rows_of(printed):
    """The table's cells, by row and column."""
    header, _, *lines = (
        line.strip("| ").split(" | ") for line in printed.strip().split("\n\n")[0].splitlines()
    )
    return {cells[0]: dict(zip(header, cells, strict=False)) for cells in lines}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def parses(count):
    rng = random.Random(count)
    form = "( (S (NP-SBJ (DT the) (JJ big) (NN {})) (VP (VBD {}) (NP (-NONE- *)))) )\n"
    return "".join(form.format(rng.choice(WORDS[2:4]), rng.choice(WORDS[4:])) for _ in range(count))


def test_inex(run, tmp_path):
    for name in "05.train", "05.test", "06.train", "06.test":
        extra = "1:1(2($) 2($) 9($))\n" * name.endswith("test")
        write(tmp_path / "inex" / f"inex{name}.elastic.tree", "1:1(2($) 2($))\n2:1(3(4($)))\n" * 40 + extra)
    rows = rows_of(run("inex", "--seeds", "2"))
    assert rows["nary"]["published"] == "96.89" and rows["nary"]["seeds"] == "2"
    assert (
        "±" in rows["cross"]["on new trees"] and rows["baseline: logistic regression"]["accuracy"] == "100.00"
    )


def test_sst(run, tmp_path):
    lines = "".join(f"({score} (2 the) ({score} {word}))\n" for score, word in enumerate(WORDS[1:]))
    for part in "train", "dev", "test":
        write(tmp_path / "sst" / f"{part}.txt", lines * 10)
    rows = rows_of(run("sst", "--epochs", "25"))
    assert (
        rows["default"]["five classes"]
        == rows["nary"]["five classes"]
        == rows["nary"]["binary"]
        == rows["baseline: TF-IDF and logistic regression"]["binary"]
        == "100.00"
    )


@pytest.mark.parametrize("corpus", ["craft", "wsj-sample", "wsj"])
def test_treebank(run, tmp_path, corpus):
    for line in (EXAMPLES / "corpora.sha256").read_text().splitlines():
        if " craft/" in line:
            write(tmp_path / line.split()[1], parses(1))
    with zipfile.ZipFile(tmp_path / "treebank.zip", "w") as archive:
        for section in range(25):
            write(tmp_path / "wsj" / f"{section:02}" / "wsj.mrg", parses(3))
            archive.writestr(f"treebank/combined/wsj_{section:04}.mrg", parses(3))
    source = ["--wsj", str(tmp_path / "wsj")] if corpus == "wsj" else ["--corpus", corpus]
    rows = rows_of(run("treebank", *source, "--epochs", "10", "--draw", str(tmp_path / "tree.svg")))
    assert float(rows["bidirectional"]["accuracy"]) > float(rows["top-down"]["accuracy"])
    assert (
        rows["baseline: commonest label"]["accuracy"] == "71.43"
        and "<svg" in (tmp_path / "tree.svg").read_text()
    )


@pytest.mark.parametrize("parser", ["spacy", "parses"])
def test_compression(run, tmp_path, parser):
    rows = [{"id": f"D{at:02}.0", "text": "the big cat", "summaries": ["the cat"]} for at in range(60)]
    for name in "bnc", "broadcast":
        write(tmp_path / "clwritten" / f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
    with pytest.raises(ValueError, match="spacy download"):
        run("compression", "--spacy", "no_such_model")
    write(tmp_path / "parses", "(NP (DT the) (JJ big) (NN cat))\n" * 60)
    nlp = spacy.blank("en")
    nlp.add_pipe("parser").add_label("dep")
    nlp.initialize()
    nlp.to_disk(tmp_path / "spacy")
    rows = rows_of(
        run(
            "compression",
            f"--{parser}",
            str(tmp_path / parser),
            "--epochs",
            "10",
            "--models",
            "top-down",
            "sequence",
        )
    )
    assert (
        rows["top-down"]["accuracy"] == "100.00" and rows["baseline: keep every word"]["accuracy"] == "50.00"
    )
    assert rows["sequence"]["compression_rate"] == "66.67"


def test_sick(run, tmp_path):
    pairs = [(first, second) for first in WORDS[2:4] for second in WORDS[2:4]] * 10
    for part, name in ("train", "train"), ("dev", "trial"), ("test", "test_annotated"):
        columns = {"id.txt": range(40), "sim.txt": [1 + 4 * (first == second) for first, second in pairs]}
        for at, side in enumerate("ab"):
            columns[f"{side}.toks"] = [f"the {pair[at]}" for pair in pairs]
            columns |= {f"{side}.parents": ["2 0"] * 40, f"{side}.rels": ["det root"] * 40}
        for file, lines in columns.items():
            write(tmp_path / "sick" / part / file, "\n".join(map(str, lines)))
        judged = "".join(f"{at}\t{score}\n" for at, score in enumerate(columns["sim.txt"]))
        write(tmp_path / "sick" / f"SICK_{name}.txt", "pair_ID\tentailment_judgment\n" + judged)
    assert float(rows_of(run("sick", "--epochs", "10", "--models", "relatedness"))["default"]["Pearson"]) > 95
    assert rows_of(run("sick", "--epochs", "10", "--models", "entailment"))["default"]["accuracy"] == "100.00"


def test_plans(run, tmp_path):
    (tmp_path / "plans").mkdir()
    with (tmp_path / "plans" / "synthetic_plan.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["json"])
        for cost in (1.1**power for power in range(90)):
            estimates = dict.fromkeys(("Startup Cost", "Total Cost", "Plan Rows", "Plan Width"), cost)
            plan = {"Node Type": "Seq Scan", "Actual Total Time": cost / 50} | estimates
            rows.writerow([json.dumps({"Plan": plan, "Execution Time": cost / 50})])
    rows = rows_of(run("plans", "--epochs", "20"))
    assert max(float(row["median q-error"]) for row in rows.values()) < 1.5


def test_source_code(run):
    rows = rows_of(run("source_code", "--packages", "json", "wsgiref", "ctypes", data=False))
    ours, baseline = (float(row["accuracy"]) for row in rows.values())
    assert ours > baseline - 15 and baseline > 50


def test_gnn_pipeline(run):
    ours, baseline = map(float, re.findall(r"([0-9.]+)%", run("gnn_pipeline", data=False)))
    assert ours > max(baseline, 80)


def test_custom_cell(run):
    ours, baseline = (
        float(line.split()[-1].rstrip("%")) for line in run("custom_cell", data=False).splitlines()
    )
    assert ours > baseline
