"""The section that times the layers against their peers, and its picture."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import torch

from dgl_treelstm.native.matmul import product

from .contest import LAYERS, PEERS, Case, Contest
from .measuring import Row, Run, sampler, speed_up

_SMALL = {"batch": 1, "input_size": 32, "hidden": 32}
_MOVES = [
    *({"batch": batch} for batch in (1, 25, 256)),
    *({"hidden": hidden} for hidden in (32, 400)),
    *({"shape": shape} for shape in ("INEX", "CRAFT", "dependency", "syntax", "chain")),
    {"one_thread": True},
]
_CHAIN = Case(shape="long chain", batch=1)
_PICTURED = {
    str(Case(**_SMALL)): "One sentence, X=H=32",
    str(Case(batch=1)): "One sentence",
    str(Case()): "25 sentences",
    str(Case(batch=256)): "256 sentences",
    str(_CHAIN): "A chain of 1,000",
}


def layers(run: Run) -> Iterator[Row]:
    """Layers

    One axis at a time moves from 25 SST trees, X=300, H=150 and all threads. Training is the forward and
    backward pass, down to the features. `fused` and `plain` are our engines. The peers are DyNet with
    autobatching, which uses one thread; the package `pytorch-tree-lstm`; a cell in the manner of DGL's
    `tutorial`; and on a GPU a `level loop` in torch alone. `vs peer` takes the fastest. The N-ary layer has
    full forget gates and up to four positions; further children share the last.

    Contenders have the same weights, and their states and gradients must agree to 0.0001 of the largest.
    Every call gets a fresh graph. The peers' evaluation orders are computed outside the timer, ours inside.
    The floor is the time of the matrix products that the equations need, with no `W_f` at leaves, at the best
    rate that a large product reached. Training counts three times the forward pass.
    """
    cases = [Case(**_SMALL), _CHAIN, *[Case(batch=4096)] * (run.device.type == "cuda")]
    cases += [Case(layer, **move) for layer in LAYERS for move in _MOVES]
    cases = [case._replace(mode=mode) for case in cases for mode in ("training", "inference")]
    for case in list(filter(run.wants, cases))[:: 1 if run.rows else run.size(1, quick=13)]:
        rivals = case.rivals(run.device, run.rivals)
        contest = Contest(case, run.workloads.sample(case.shape, case.batch), run.device, rivals)
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if case.one_thread else threads)
        rate = _matmul_rate(Run(run.workloads, run.device), torch.get_num_threads())
        contest.check_agreement()
        samplers = {name: sampler(partial(contest.trial, name)) for name in contest.contenders}
        timings, floor = run.race(samplers, 0.4, allowance=1), contest.flops() / rate
        torch.set_num_threads(threads)
        yield {"Case": str(case), "Nodes": len(contest.feat), **timings} | {
            "vs peer": speed_up(timings, "fused", *PEERS),
            "vs plain": speed_up(timings, "fused", "plain"),
            "vs nn.LSTM": speed_up(timings, "fused", "nn.LSTM"),
            "÷ floor": timings["fused"].median / floor,
            "Floor's GFLOP/s": rate / 1e9,
        }


@cache
def _matmul_rate(run: Run, threads: int) -> float:
    """FLOP/s in float32: the best of torch's product and our own, on a square product and a tall one."""
    rates, scale = [], 4 if run.device.type == "cuda" else 1
    for shape in (1024, 1024, 1152), (4096, 304, 576):
        rows, inner, columns = (scale * size for size in shape)
        sizes = (rows, inner), (inner, columns), (rows, columns)
        left, right, out = (torch.randn(size, device=run.device) for size in sizes)
        calls = [partial(product, left.numpy(), right.numpy(), out.numpy())] if left.is_cpu else []
        for call in *calls, partial(torch.mm, left, right, out=out):
            rates.append(2 * rows * inner * columns / run.race_calls({"": call}, 0.25)[""].median)
    return max(rates)


def draw(rows: list[Row], hardware: str, file: Path) -> bool:
    """Save a picture of the headline cases, if any ran."""
    if not (rows := [row for case in _PICTURED for row in rows if row["Case"] == case]):
        return False
    from matplotlib.figure import Figure

    names = [name for name in ("fused", *PEERS, "nn.LSTM") if any(name in row for row in rows)]
    labels = [{"fused": "dgl-treelstm", "tutorial": "DGL, tutorial style"}.get(name, name) for name in names]
    figure = Figure((2.1 * len(rows) + 1.4, 2.8), layout="constrained")
    figure.suptitle("Child-Sum Tree-LSTM, forward and backward, in milliseconds: shorter is faster")
    figure.supxlabel(f"{hardware}. Input size X=300, hidden size H=150.", fontsize=8, color="dimgray")
    for axes, row in zip(figure.subplots(1, len(rows), sharey=True, squeeze=False)[0], rows, strict=True):
        times = [1000 * row[name].median if name in row else 0 for name in names]
        bars = axes.barh(labels, times, 0.7, color=["#1668b8"] + ["#a3a9b0"] * 5)
        axes.bar_label(bars, [f"{float(f'{t:.3g}'):g}" if t else "" for t in times], padding=3, fontsize=9)
        axes.set_title(_PICTURED[row["Case"]], loc="left", fontsize=10)
        axes.set(xlim=(0, 1.35 * max(times)), ylim=(len(names) - 0.5, -0.5), xticks=[])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(file, dpi=130)
    return True
