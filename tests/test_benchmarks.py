"""The timing report runs, compares like with like, and judges correctly. No time is judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks import page, targets  # noqa: E402
from benchmarks.contest import PEERS_OF, Case, Contest  # noqa: E402
from benchmarks.measuring import Budget, alternate, summary  # noqa: E402
from benchmarks.names import FUSED, LEVEL_LOOP, LSTM, MODES, PYTORCH_TREE_LSTM, TUTORIAL  # noqa: E402
from benchmarks.sections import SECTIONS  # noqa: E402
from benchmarks.workloads import bushy, chain, star  # noqa: E402

CPU = torch.device("cpu")


def run_report(*arguments):
    command = [sys.executable, ROOT / "benchmarks" / "report.py", "--quick", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def layer_record(ours, theirs, **case):
    seconds = {FUSED: summary([ours]), TUTORIAL: summary([theirs]), PYTORCH_TREE_LSTM: summary([2 * theirs])}
    return vars(Case(**case)) | {"nodes": 9, "seconds": seconds, "flops": 1, "flops_per_second": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="some sections need Linux")
def test_quick_mode_writes_a_whole_report_and_only_replaces_a_section(tmp_path):
    done = run_report("--out", tmp_path)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "speed.json").read_text(encoding="utf-8"))
    text = (tmp_path / "speed.md").read_text(encoding="utf-8")
    assert [name for name, records in results["sections"].items() if records] == list(SECTIONS)
    assert {target["met"] for target in results["targets"]} == {None}
    assert "generated trees" in text
    assert all(f"## {section.title}" in text for section in SECTIONS.values())
    for plot in "speed.png", "speed-grid.png":
        assert f"({plot})" in text
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")
    (memory,) = results["sections"]["memory"]
    assert all(found["peak"] > memory["output_bytes"] for found in memory["bytes"]["training"].values())

    assert run_report("--out", tmp_path, "--only", "graphs").returncode == 0
    updated = json.loads((tmp_path / "speed.json").read_text(encoding="utf-8"))["sections"]
    assert [name for name in SECTIONS if updated[name] != results["sections"][name]] == ["graphs"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("layer", "peer"), [(layer, peer) for layer in PEERS_OF for peer in PEERS_OF[layer]])
def test_a_peer_agrees_until_its_weights_change(layer, peer, mode):
    trees = [chain(4)] * 2 if peer == LSTM else [bushy(11), star(8), chain(1), chain(3)]
    contest = Contest(Case(layer, hidden=8, mode=mode), trees, CPU, [peer])
    assert list(contest.check_agreement()) == [peer]
    with torch.no_grad():
        next(contest.modules[peer].parameters()).mul_(1.01)
    with pytest.raises(RuntimeError, match="differ from ours"):
        contest.check_agreement()


@pytest.mark.parametrize("mode", MODES)
def test_the_floor_is_the_level_loops_arithmetic(mode):
    contest = Contest(Case(hidden=8, mode=mode), [bushy(11), star(8)], CPU, [LEVEL_LOOP])
    with FlopCounterMode(display=False) as counter:
        contest.trial(LEVEL_LOOP)()
    assert contest.flops() == counter.get_total_flops()


def test_contenders_take_turns_and_a_slow_one_stops_early():
    calls = []

    def sampler(name, seconds):
        return lambda: calls.append(name) or seconds

    samplers = {"quick": sampler("quick", 0.1), "slow": sampler("slow", 1.5)}
    timings = alternate(samplers, Budget(0, rounds=3, allowance=2), warm_ups={"quick": 0.9, "slow": 1.7})
    assert sorted(calls[:2]) == ["quick", "slow"]
    assert (timings["quick"]["calls"], timings["quick"]["median"]) == (3, 0.1)
    assert (timings["slow"]["calls"], timings["slow"]["median"]) == (2, 1.6)


def test_the_worst_mode_decides_a_target_and_a_losing_cell_is_marked():
    sections = {
        "targets": [layer_record(1, 5), layer_record(1, 3, mode="inference")],
        "grid": [layer_record(1, 9), layer_record(2, 1, hidden=32)],
    }
    compared = targets.compare({"machine": {"gpu": None}, "quick": False, "sections": sections})
    assert [(row["target"], row["measured"], row["met"]) for row in compared] == [
        ("≥ 4x", "5.00x / 3.00x", False),
        ("≥ 3x", "5.00x", True),
        ("≥ 1x", "0.50x (Child-Sum, 25 SST, H=32, training)", False),
    ]
    assert page.target_table(compared).count("**missed**") == 2
    assert page.section_tables("grid", sections["grid"]).count("loses") == 1


def test_a_gpu_run_is_held_to_the_gpu_targets():
    sections = {"targets": [layer_record(1, 6, batch=256)]}
    (row,) = targets.compare({"machine": {"gpu": "a card"}, "quick": False, "sections": sections})
    assert (row["target"], row["measured"], row["met"]) == ("≥ 10x", "12.0x", True)
