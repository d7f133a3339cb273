"""Time the library beside its peers."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import dgl_treelstm  # noqa: F401  # isort: skip
import torch

from benchmarks import cells, layer_sections, tables
from benchmarks.settings import Settings
from benchmarks.workloads import Workloads

SECTIONS = {"targets": layer_sections.targets, "grid": layer_sections.grid}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=SECTIONS)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(Workloads(args.data, args.quick, Path(scratch)), torch.device(args.device))
        for name in args.only or SECTIONS:
            start = time.perf_counter()
            print(cells.table(map(tables.layer_row, SECTIONS[name](settings))))
            print(f"{name}: {time.perf_counter() - start:.0f} s on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
