"""Time the library beside its peers, and write the results as a Markdown page, JSON and a picture."""

import argparse
import inspect
import json
import os
import platform
import re
import sys
import tempfile
from contextlib import suppress
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks import estimators, layers, own_cells, sizes, startup
from benchmarks.contest import RIVALS
from benchmarks.measuring import Row, Run, Timing
from benchmarks.workloads import SHAPES, SOURCES, Workloads

_ANYWHERE = (
    layers.layers,
    own_cells.cells,
    estimators.epochs,
    estimators.tasks,
    startup.reading,
    startup.startup,
)
_LINUX = (sizes.memory, sizes.scaling, estimators.processes) * (sys.platform == "linux")
SECTIONS = {section.__name__: section for section in _ANYWHERE + _LINUX}
_METHOD = """\
Times are medians in milliseconds, ± half the interquartile range, in float32. Contenders take turns in
shuffled order, so each starts on caches that another has used. There are three rounds, and more while a time
budget lasts; a slow contender stops early, and a time without a spread is one call. A `vs` column says how
many times as fast we are. X is the input size, and H the hidden size. A batch is a seeded sample, and one
tree has the median size."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the corpora's folder; by default they are downloaded")
    add("--generated", action="store_true", help="time generated trees of SST's sizes, with no corpus")
    add("--quick", action="store_true", help="check the tool on tiny generated trees, with one call each")
    add("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="run these sections")
    add("--rows", default="", metavar="REGEX", help="run the rows whose case matches: 'Child-Sum, 1 SST'")
    add("--rivals", nargs="*", choices=RIVALS, help="time the layers against these alone")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--out", type=Path, metavar="DIR", default=Path("build/speed"), help="default: %(default)s")
    args = parser.parse_args(arguments)
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device: leave out --device, or install a CUDA build of torch")
    torch.backends.cudnn.allow_tf32 = False  # Or `nn.LSTM` alone would compute in less than float32.
    with tempfile.TemporaryDirectory() as scratch:
        workloads = Workloads(args.data, Path(scratch), args.quick, args.generated)
        try:
            for shape in SOURCES:  # A missing corpus must not end a run that is half done.
                workloads.path(shape)
        except ValueError as error:
            parser.error(str(error))
        run, results = Run(workloads, torch.device(args.device), args.rows, args.rivals), {}
        for name in args.only:
            results[name] = list(SECTIONS[name](run))
            print(f"\n## {name}\n\n{table(results[name])}", flush=True)
    _write(results, run, args.out)


def table(rows: list[Row]) -> str:
    """A Markdown table of the columns that any row fills."""
    filled = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    columns = sorted(filled, key=lambda name: ("÷" in name or "/s" in name, name.startswith("vs ")))
    cells = [[_cell(name, row.get(name)) for name in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, ["---"] * len(columns), *cells))


def _cell(column: str, value: Any) -> str:
    if isinstance(value, Timing):
        spread = f" ±{(value.high - value.low) / 2 / value.median:.0%}" if value.calls > 1 else ""
        return _cell("", 1000 * value.median) + spread
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else value or ""
    text = f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"
    if column.startswith("vs "):
        return f"**{text}x, loses**" if value < 1 else f"{text}x"
    return text + "x" * ("÷" in column)


def _hardware(device: torch.device) -> str:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = "{}, family {}, model {}".format(*(
            re.findall(rf"^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)[0]
            for key in ("model name", "cpu family", "model")
        ))  # fmt: skip
    card = f"{torch.cuda.get_device_name(device)} with " if device.type == "cuda" else ""
    threads = f"{torch.get_num_threads()} of {os.cpu_count()} cores"
    return f"{card}{processor} ({torch.backends.cpu.get_cpu_capability()}), {threads}"


def _write(results: dict[str, list[Row]], run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "dgl", "numba", "numpy"))
    hardware = _hardware(run.device) + ", on generated trees" * run.workloads.generated
    setting = (
        f"{date.today()} on {hardware}; {platform.system()}, Python {platform.python_version()}, {versions}"
    )
    blocks = ["# Timing report", f"Measured by `benchmarks/report.py` on {setting}."]
    blocks += ["**Quick mode: the trees are tiny, and each time is one call.**"] * run.workloads.quick
    blocks += [_METHOD, "\n".join(f"- {shape}: {what}." for shape, what in SHAPES.items())]
    if layers.draw(results.get("layers", []), hardware, folder / "speed.png"):
        blocks.append("![Times of a training step beside the peers'](speed.png)")
    for name, rows in results.items():
        blocks += [f"## {inspect.getdoc(SECTIONS[name])}", table(rows)]
    (folder / "speed-report.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    raw = {"setting": setting, "timing": Timing._fields, "sections": results}
    (folder / "speed-report.json").write_text(json.dumps(raw) + "\n", encoding="utf-8")
    print(f"\nWrote {folder / 'speed-report.md'}")


if __name__ == "__main__":
    main()
