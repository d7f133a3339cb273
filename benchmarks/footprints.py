"""How memory is measured: on a CPU as resident pages, which include torch's, numpy's and DGL's."""

import ctypes
import gc
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import torch

from .measuring import Trial, fresh_processes, timed

_M_MMAP_THRESHOLD, _PR_SET_THP_DISABLE = -3, 41


class Probe(NamedTuple):
    """A trial to measure, and a small one like it that loads its code first. Both must pickle."""

    trial: Trial
    warm_up: Trial


class Footprint(TypedDict):
    """Bytes beyond those in use before a call: at its peak, and while only its result is held."""

    peak: int
    kept: int
    seconds: float


def footprints(probes: Sequence[Probe], device: torch.device) -> list[Footprint]:
    if device.type == "cuda":
        return [_on_gpu(probe, device) for probe in probes]
    return _in_child(fresh_processes(), _each_in_a_fork, probes)


def _in_child(context: Any, function: Callable[[Any], Any], argument: Any) -> Any:
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, argument).result()


def _each_in_a_fork(probes: Sequence[Probe]) -> list[Footprint]:
    # Without these, freed blocks stay resident in malloc's heap, and huge pages round sizes up.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 64 * 1024)
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    results = []
    for probe in probes:
        probe.warm_up()()  # Here too, so that the kernels load once for all the forks.
        gc.freeze()
        results.append(_in_child(multiprocessing.get_context("fork"), _on_cpu, probe))
    return results


def _on_cpu(probe: Probe) -> Footprint:
    probe.warm_up()()
    call = probe.trial()
    before = _settled_status()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    _result, seconds = timed(call)
    peak = _status()["VmHWM"]
    after = _settled_status()
    program_pages = after["RssFile"] - before["RssFile"]
    return Footprint(
        peak=peak - before["VmRSS"] - program_pages,
        kept=after["RssAnon"] - before["RssAnon"],
        seconds=seconds,
    )


def _on_gpu(probe: Probe, device: torch.device) -> Footprint:
    probe.warm_up()()
    call = probe.trial()
    gc.collect()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    _result, seconds = timed(call)
    gc.collect()
    peak, kept = torch.cuda.max_memory_allocated(device), torch.cuda.memory_allocated(device)
    return Footprint(peak=peak - before, kept=kept - before, seconds=seconds)


def _settled_status() -> dict[str, int]:
    gc.collect()
    # MKL, where torch has it, holds on to the scratch space of matrix products.
    if free_scratch := getattr(ctypes.CDLL(torch._C.__file__), "mkl_serv_free_buffers", None):
        free_scratch()
    ctypes.CDLL(None).malloc_trim(0)
    return _status()


def _status() -> dict[str, int]:
    lines = map(str.split, Path("/proc/self/status").read_text().splitlines())
    return {words[0].rstrip(":"): 1024 * int(words[1]) for words in lines if words[-1] == "kB"}
