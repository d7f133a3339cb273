"""The timing report runs, and compares like with like. No time is judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.contest import RIVALS, Case, Contest
from benchmarks.measuring import Run, Timing, speed_up
from benchmarks.report import SECTIONS, main, table
from benchmarks.workloads import Workloads, bushy, chain, star

ROOT = Path(__file__).parents[1]
CPU = torch.device("cpu")
MODES = "training", "inference"
PAIRS = [
    (layer, rival)
    for layer in ("Child-Sum", "top-down", "N-ary")
    for rival in Case(layer, "chain").rivals(CPU, RIVALS)
]


def sections_in(folder):
    return json.loads((folder / "speed-report.json").read_text(encoding="utf-8"))["sections"]


def test_quick_mode_writes_a_whole_report(tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / "report.py", "--quick", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sections, text = sections_in(tmp_path), (tmp_path / "speed-report.md").read_text(encoding="utf-8")
    assert [name for name, rows in sections.items() if rows] == list(SECTIONS)
    assert all(f"| {row['Case']} |" in text for rows in sections.values() for row in rows)
    assert "generated trees" in text and "(speed.png)" in text
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")
    for row in sections.get("memory", []):
        assert row["÷ output"] >= 1


def test_one_row_runs_alone(tmp_path):
    options = "--only", "layers", "--rows", "N-ary, 1 SST, inf", "--rivals", "plain"
    main(["--quick", "--out", str(tmp_path), *options])
    (row,) = sections_in(tmp_path)["layers"]
    assert row["Case"] == "N-ary, 1 SST, inference" and "tutorial" not in row
    assert row["vs plain"] == Timing(*row["plain"]).median / Timing(*row["fused"]).median


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("layer", "rival"), PAIRS)
def test_a_rival_agrees_until_our_weights_change(layer, rival, mode):
    trees = [chain(4)] * 2 if rival == "nn.LSTM" else [bushy(11), star(8), chain(1), chain(3)]
    contest = Contest(Case(layer, hidden=8, mode=mode), trees, CPU, [rival])
    contest.check_agreement()
    with torch.no_grad():
        next(contest.layer.parameters()).mul_(1.01)
    with pytest.raises(RuntimeError, match="differs from ours"):
        contest.check_agreement()


@pytest.mark.parametrize("mode", MODES)
def test_the_floor_is_the_level_loops_arithmetic(mode):
    contest = Contest(Case(hidden=8, mode=mode), [bushy(11), star(8)], CPU, ["level loop"])
    with FlopCounterMode(display=False) as counter:
        contest.trial("level loop")()
    assert contest.flops() == counter.get_total_flops()


def test_contenders_take_turns_and_a_slow_one_stops_early(tmp_path):
    calls = []
    samplers = {seconds: lambda seconds=seconds: calls.append(seconds) or seconds for seconds in (0.1, 1.5)}
    timings = Run(Workloads(None, tmp_path), CPU).race(samplers, 0, allowance=2)
    assert sorted(calls[:2]) == sorted(calls[2:4]) == [0.1, 1.5]
    assert timings == {0.1: Timing(0.1, 0.1, 0.1, 3), 1.5: Timing(1.5, 1.5, 1.5, 2)}


def test_the_fastest_rival_counts_and_a_loss_is_marked():
    timings = {"us": Timing.of([0.002, 0.004, 0.006]), "a": Timing.of([0.002]), "b": Timing.of([1.5])}
    ratios = {f"vs {names}": speed_up(timings, "us", *names) for names in ("ab", "b", "c")}
    assert table([timings | ratios]).splitlines() == [
        "| us | a | b | vs ab | vs b |",
        "| --- | --- | --- | --- | --- |",
        "| 4.00 ±25% | 2.00 | 1,500 | **0.50x, loses** | 375x |",
    ]
