"""Time the library beside its peers, and write the results as JSON, a Markdown page and plots."""

import argparse
import json
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks import page, targets
from benchmarks.measuring import Record, machine
from benchmarks.plots import save_plots
from benchmarks.sections import SECTIONS
from benchmarks.settings import Settings
from benchmarks.workloads import SOURCES, Workloads

DEFAULT_FOLDER = Path("build/speed")


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device: leave out --device, or install a CUDA build of torch")
    device = torch.device(args.device)
    torch.backends.cudnn.allow_tf32 = False  # Or `nn.LSTM` alone would compute in less than float32.
    folder = args.out or (None if args.only else DEFAULT_FOLDER)
    name = "speed-cuda" if args.device == "cuda" else "speed"
    results = {"machine": machine(device), "quick": args.quick, "date": str(date.today()), "sections": {}}
    with tempfile.TemporaryDirectory() as scratch:
        workloads = Workloads(args.data, args.quick, Path(scratch))
        try:
            earlier = _earlier_sections(folder / f"{name}.json", results) if args.only and folder else {}
            for shape in SOURCES:  # A missing corpus must not end a run that is half done.
                workloads.path(shape)
        except ValueError as error:
            parser.error(str(error))
        print(page.hardware(results["machine"]))
        for section in args.only or SECTIONS:
            results["sections"] |= _measure(section, Settings(workloads, device))
    if compared := targets.compare(results):
        print(f"\n{page.target_table(compared)}")
    if folder:
        _write(results | {"sections": earlier | results["sections"]}, folder, name)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="the folder that holds the corpora; by default they are downloaded",
    )
    add("--quick", action="store_true", help="check the tool on small generated trees, with no data")
    add(
        "--only",
        nargs="+",
        choices=SECTIONS,
        metavar="SECTION",
        help=f"run only these of: {', '.join(SECTIONS)}",
    )
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"where to write (default: {DEFAULT_FOLDER}). With --only, nothing is written by default, "
        "and the sections replace those of the report in DIR",
    )
    return parser


def _earlier_sections(file: Path, results: Record) -> Record:
    if not file.exists():
        return {}
    earlier = json.loads(file.read_text(encoding="utf-8"))
    if any(earlier[key] != results[key] for key in ("machine", "quick")):
        raise ValueError(
            f"{file} is from another machine, version or mode: leave out --only, or change --out"
        )
    return earlier["sections"]


def _measure(name: str, settings: Settings) -> Record:
    if SECTIONS[name].needs_linux and sys.platform != "linux":
        print(f"\n{name}: skipped, since it needs Linux")
        return {}
    start = time.perf_counter()
    records = list(SECTIONS[name].measure(settings))
    print(
        f"\n## {name} ({time.perf_counter() - start:.0f} s)\n\n{page.section_tables(name, records)}",
        flush=True,
    )
    return {name: records}


def _write(results: Record, folder: Path, name: str) -> None:
    results["targets"] = targets.compare(results)
    folder.mkdir(parents=True, exist_ok=True)
    # Four digits are more than any timing holds.
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    (folder / f"{name}.json").write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")
    text = page.page(results, name, save_plots(results, folder, name))
    (folder / f"{name}.md").write_text(text, encoding="utf-8")
    print(f"\nWrote {folder / name}.md")


if __name__ == "__main__":
    main()
