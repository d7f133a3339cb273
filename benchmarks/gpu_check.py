"""Run the GPU tests, then a short timing report for each back end. It needs no network and no corpus."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
ROWS = r"^Child-Sum, (1|25|256|4096) SST, [ti][rn]|^(N-ary|Cross), (25|256) SST, tr|long chain, tr|500 SST"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="take the same steps on the CPU")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu", help="the reports' folder")
    args = parser.parse_args()
    if not args.rehearse and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device: install a CUDA build of torch, or add --rehearse")
    report = ["benchmarks/report.py", "--only", "layers", "epochs", "--rivals", "level loop", "nn.LSTM"]
    report += ["--rows", ROWS, *(["--quick"] if args.rehearse else ["--generated", "--device", "cuda"])]
    tests = ["-m", "pytest", "--quiet", "--tb=short", "--continue-on-collection-errors", "tests/fused"]
    steps = {"tests": ("", tests)}
    for backend in "torch", "triton":
        steps[f"{backend} timings"] = backend, [*report, "--out", str(args.out.resolve() / backend)]
    failed = []
    for name, (backend, arguments) in steps.items():  # A failure must not cost the other steps their turn.
        print(f"\n# {name}", flush=True)
        settings = {"DGL_TREELSTM_BACKEND": backend} | ({"CUDA_VISIBLE_DEVICES": ""} if args.rehearse else {})
        if subprocess.run([sys.executable, *arguments], cwd=ROOT, env=os.environ | settings).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
