import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
import samples
import torch
from samples import ESTIMATORS, TAGS, phrases, targets

from dgl_treelstm import Tree, load, read_trees, write_trees
from dgl_treelstm.cli import main

SMALL = ["--hidden-size", "12", "--batch-size", "8", "--learning-rate", "0.02", "--quiet"]
COMMAND = [sys.executable, "-m", "dgl_treelstm"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def write_task(task, path, count=80):
    trees = phrases(count)
    y = targets(task, trees) or [None] * count
    write_trees([replace(tree, target=target) for tree, target in zip(trees, y, strict=True)], path)
    return trees, y


def run(capsys, *words):
    assert main(words) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("task", ESTIMATORS)
def test_train_evaluate_and_predict(task, capsys, tmp_path):
    trees, y = write_task(task, "数据 1.jsonl")
    run(
        capsys,
        "train",
        task,
        "数据 1.jsonl",
        "--dev",
        "数据 1.jsonl",
        "--out",
        "m.pt",
        "--epochs",
        "8",
        *SMALL,
    )
    assert sorted(os.listdir()) == ["m.pt", "数据 1.jsonl"]
    metrics = json.loads(run(capsys, "evaluate", "m.pt", "数据 1.jsonl", "--json"))
    assert metrics["r2" if task == "regress" else "accuracy"] > 0.95
    printed = run(capsys, "predict", "m.pt", "数据 1.jsonl")
    (tmp_path / "out.jsonl").write_text(printed)
    if task == "classify":
        assert printed.split() == y
    elif task == "regress":
        assert list(map(float, printed.split())) == pytest.approx(y, abs=2)
    elif task == "relabel":
        assert read_trees("out.jsonl") == trees
    else:
        assert [tree.leaves() for tree in read_trees("out.jsonl")] == y


def test_dependency_relations_come_back_beside_their_words(capsys, tmp_path):
    sentences = [tree.leaves() for tree in phrases(60)]
    trees = [
        Tree(
            [len(words) - 1] * (len(words) - 1) + [-1],
            words,
            node_targets=[TAGS[word].lower() for word in words],
        )
        for words in sentences
    ]
    write_trees(trees, "in.conllu", column="deprel")
    run(
        capsys,
        "train",
        "relabel",
        "in.conllu",
        "--column",
        "deprel",
        "--out",
        "m.pt",
        "--epochs",
        "6",
        *SMALL,
    )
    (tmp_path / "out.conllu").write_text(run(capsys, "predict", "m.pt", "in.conllu"))
    found = read_trees("out.conllu", column="deprel")
    assert found == trees and [tree.node_targets for tree in found] == [tree.node_targets for tree in trees]


def test_evaluate_and_predict_clean_as_training_did(capsys, tmp_path):
    (tmp_path / "in.mrg").write_text("(S (NP-SBJ (NN cat)) (VP (VB sat) (NP (-NONE- *))))\n" * 30)
    run(capsys, "train", "relabel", "in.mrg", "--clean", "--out", "m.pt", "--epochs", "12", *SMALL)
    assert json.loads(run(capsys, "evaluate", "m.pt", "in.mrg", "--json"))["accuracy"] == 1
    assert run(capsys, "predict", "m.pt", "in.mrg") == "(S (NP (NN cat)) (VP (VB sat)))\n" * 30
    assert load("m.pt").predict(read_trees("in.mrg"))[0] == Tree.parse("(S (NP (NN cat)) (VP (VB sat)))")
    assert run(capsys, "predict", "m.pt", "in.mrg", "--no-clean").count("*") == 30


def test_a_folder_for_each_class(capsys, tmp_path):
    for name, source in ("loops", "while a: pass"), ("sums", "a + b"):
        (tmp_path / "code" / name).mkdir(parents=True)
        (tmp_path / "code" / name / "one.py").write_text(source)
    run(capsys, "train", "classify", "code", "--out", "m.pt", *SMALL)
    assert run(capsys, "predict", "m.pt", "code") == "loops\nsums\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train classify missing.mrg --out m.pt", "missing.mrg"),
        ("train classify in.jsonl --out no/folder/m.pt", "cannot write no/folder/m.pt"),
        ("train classify in.jsonl --out in.jsonl", "is no dgl-treelstm model"),
        ("train classify in.jsonl --format brackets --out m.pt", "--format"),
        ("train classify in.jsonl --out m.pt --epochs 0", "epochs"),
        ("train classify in.jsonl --out m.pt --device cuda:99", "cannot use device"),
        ("train regress in.jsonl --out m.pt", "tree 1 (in.jsonl: line 1): a target must be a finite number"),
        ("train prune in.jsonl --out m.pt --rate 50", "at most 1"),
        ("predict in.jsonl in.jsonl", "not a dgl-treelstm model"),
    ],
)
def test_a_mistake_gives_one_line(words, message, capsys):
    write_task("classify", "in.jsonl", 10)
    assert main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and os.listdir() == ["in.jsonl"]


def test_help_and_importing_load_no_torch_and_print_nothing_else():
    code = "import sys, dgl_treelstm.cli; dgl_treelstm.cli.build_parser(); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""
    wrong = subprocess.run([*COMMAND, "train", "guess"], capture_output=True, text=True)
    assert wrong.returncode == 2 and len(wrong.stderr.splitlines()) == 1


def test_predict_streams_and_a_closed_pipe_is_quiet(capsys, tmp_path):
    write_task("relabel", "in.mrg")
    run(capsys, "train", "relabel", "in.mrg", "--out", "m.pt", "--epochs", "1", *SMALL)
    # Output must come before the reader meets the fault at the end.
    (tmp_path / "long.mrg").write_text((tmp_path / "in.mrg").read_text() * 2000 + "(((")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m.pt", "long.mrg"], **pipes) as process:
        assert process.stdout.readline().startswith(b"(")
        process.stdout.close()
        assert process.stderr.read() == b""


def wait_for_checkpoint(process, path):
    while not os.path.exists(path):
        assert process.poll() is None
        time.sleep(0.005)


def assert_same_model(first, second, tolerance=0):
    weights = [load(path).network_.state_dict() for path in (first, second)]
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_model(stop, capsys):
    write_task("classify", "in.jsonl", 200)
    train = ["train", "classify", "in.jsonl", "--epochs", "6", *SMALL, "--out"]
    # A shell's background job ignores SIGINT, and so would its children.
    options = {"stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*COMMAND, *train, "stopped.pt"], text=True, **options) as process:
        wait_for_checkpoint(process, "stopped.pt.checkpoint")
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode and not os.path.exists("stopped.pt")
    run(capsys, *train, "stopped.pt")
    run(capsys, *train, "unbroken.pt")
    assert_same_model("stopped.pt", "unbroken.pt", 1e-4)


def test_two_processes_match_one_even_after_a_rank_is_killed(capsys):
    # One wide tree touches blocks that the other rank does not, and the last batch has one tree.
    trees = [*phrases(88), Tree([-1] + [0] * 9, ["NP", *["cat"] * 9])]
    write_trees(trees, "in.mrg")
    train = [
        "train",
        "relabel",
        "in.mrg",
        "--dev",
        "in.mrg",
        "--encoder",
        "nary",
        "--dropout",
        "0",
        "--epochs",
        "5",
    ]
    train += [*SMALL, "--learning-rate", "0.003", "--max-nodes", "40", "--out"]
    together = [*TORCHRUN, "--nproc-per-node", "2", "-m", "dgl_treelstm", *train, "two.pt"]
    with subprocess.Popen(together, stderr=subprocess.DEVNULL) as job:
        wait_for_checkpoint(job, "two.pt.checkpoint")
        psutil.Process(job.pid).children()[-1].kill()
        assert job.wait(120) != 0
    subprocess.run(together, check=True, timeout=200)
    run(capsys, *train, "one.pt")
    assert_same_model("one.pt", "two.pt", 1e-4)


JOINING = """
import sys, torch.distributed as dist
sys.path.insert(0, sys.argv[1])
from samples import fitted
dist.init_process_group("gloo")
fitted("prune", random_state=None).save(f"{dist.get_rank()}.pt")
dist.destroy_process_group()
"""


def test_an_estimator_joins_its_callers_group_and_every_rank_ends_alike(tmp_path):
    (tmp_path / "job.py").write_text(JOINING)
    subprocess.run(
        [*TORCHRUN, "--nproc-per-node", "2", "job.py", os.path.dirname(samples.__file__)],
        check=True,
        timeout=200,
    )
    assert_same_model("0.pt", "1.pt")
