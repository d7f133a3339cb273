"""The sections on memory, and on how time and memory grow with the input."""

import ctypes
import gc
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dgl_treelstm import Tree, TreeClassifier

from .contest import LAYERS, Case, Contest
from .measuring import Row, Run, fresh_processes, sampler, speed_up
from .workloads import bushy, chain, star

_M_MMAP_THRESHOLD, _PR_SET_THP_DISABLE = -3, 41
_CPU = torch.device("cpu")
# A function from trees to the call to measure, and the trees. Both must pickle.
Probe = tuple[Callable[[list[Tree]], Callable[[], Any]], list[Tree]]


class Footprint(NamedTuple):
    """Megabytes beyond those in use before a call: at its peak, and while only its result is held."""

    peak: float
    kept: float


def memory(run: Run) -> Iterator[Row]:
    """Memory

    Megabytes beyond the weights, features and graph: the peak of a call, and what stays while its output is
    held. This is resident memory, on one CPU thread, with malloc set to give freed blocks back at once.
    In training, the gradients stay too, and so does a large buffer for a second, for the next step to use.
    """
    cases = [Case(batch=256), *(Case(shape=shape) for shape in ("INEX", "CRAFT")), *map(Case, LAYERS)]
    cases = [case._replace(mode=mode) for case in cases for mode in ("training", "inference")]
    probes = {
        (case, name): (partial(_layer_call, case, name), run.workloads.sample(case.shape, case.batch))
        for case in filter(run.wants, cases[: run.size(None, quick=2)])
        for name in ("fused", "pytorch-tree-lstm", "tutorial")
        if name == "fused" or (case.mode == "training" and name in case.rivals(_CPU))
    }
    found = footprints(probes)
    for case in dict.fromkeys(case for case, _ in probes):
        ours, trees = found[case, "fused"], probes[case, "fused"][1]
        output = Contest(case, trees, _CPU).upstream.nbytes / 1e6
        peaks = {name: footprint.peak for (other, name), footprint in found.items() if other == case}
        yield {"Case": str(case), **peaks, "Kept": ours.kept, "÷ output": ours.peak / output}


def scaling(run: Run) -> Iterator[Row]:
    """Ten times the nodes

    On the CPU. A layer takes a training step on one tree, with H=64; bushy means three children each. The
    classifier, with X=16 and H=16, trains for an epoch and predicts, on CRAFT's trees and one huge one.
    """
    nodes, huge, count = run.size((1000, 100_000, 100), quick=(20, 200, 5))
    probes: dict[tuple[str, int], Probe] = {}
    for scale in 1, 10:
        for layer, grow in product(list(LAYERS)[: run.size(None, quick=1)], (chain, star, bushy)):
            call = partial(_layer_call, Case(layer, hidden=64), "fused")
            probes[f"{layer}, {grow.__name__}", scale] = call, [grow(scale * nodes)]
        trees = [*run.workloads.sample("CRAFT", scale * count), bushy(scale * huge)]
        probes["classifier", scale] = _learning_call, trees
    found = footprints({key: probe for key, probe in probes.items() if run.wants(key[0])})
    for name in dict.fromkeys(name for name, _ in found):
        small, large = (sampler(partial(*probes[name, scale])) for scale in (1, 10))
        small()
        times = run.race({"Small": small, "Large": large}, 0.2, allowance=2)
        low, high = found[name, 1].peak, found[name, 10].peak
        row = {"Case": name, "Nodes, large": sum(map(len, probes[name, 10][1])), **times, "MB, large": high}
        row["Time ÷ small"] = speed_up(times, "Small", "Large")
        yield row | {"Memory ÷ small": high / low if low > 0 else None}


def _layer_call(case: Case, name: str, trees: list[Tree]) -> Callable[[], Any]:
    return Contest(case, trees, _CPU, {name} - {"fused"}).trial(name)


def _learning_call(trees: list[Tree]) -> Callable[[], Any]:
    sizes = {"hidden_size": 16, "embedding_size": 16, "batch_size": 256}
    model = TreeClassifier(encoder="child-sum", inputs="all", epochs=1, validation_fraction=0, **sizes)
    return lambda: model.fit(trees, [number % 2 for number in range(len(trees))]).predict(trees)


def footprints(probes: dict[Any, Probe]) -> dict[Any, Footprint]:
    return _in_child(fresh_processes(), _each_in_a_fork, probes)


def _in_child(context: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def _each_in_a_fork(probes: dict[Any, Probe]) -> dict[Any, Footprint]:
    # Without these, freed blocks stay resident in malloc's heap, and huge pages round sizes up.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 64 * 1024)
    ctypes.CDLL(None).prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    found = {}
    for key, (prepare, trees) in probes.items():
        prepare([bushy(20)] * 2)()  # The kernels load once for all the forks.
        gc.freeze()
        found[key] = _in_child(multiprocessing.get_context("fork"), _footprint, prepare, trees)
    return found


def _footprint(prepare: Any, trees: list[Tree]) -> Footprint:
    prepare([bushy(20)] * 2)()
    call, before = prepare(trees), _settled_status()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    _result, after = call(), _settled_status()
    program_pages = after["RssFile"] - before["RssFile"]
    return Footprint(after["VmHWM"] - before["VmRSS"] - program_pages, after["RssAnon"] - before["RssAnon"])


def _settled_status() -> dict[str, float]:
    gc.collect()
    # MKL, where torch has it, holds on to the scratch space of matrix products.
    if free_scratch := getattr(ctypes.CDLL(torch._C.__file__), "mkl_serv_free_buffers", None):
        free_scratch()
    ctypes.CDLL(None).malloc_trim(0)
    lines = map(str.split, Path("/proc/self/status").read_text().splitlines())
    return {words[0].rstrip(":"): 1024e-6 * int(words[1]) for words in lines if words[-1] == "kB"}
