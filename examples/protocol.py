"""What the benchmark scripts share: their options, the runs over sizes and seeds, and the table."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from dgl_treelstm import Tree, read_vectors

# A run takes a hidden size and a seed, and returns figures. That under "validation" chooses the size.
Run = Callable[[int, int], dict[str, float]]


def options_parser(summary: str | None, models: Sequence[str], words: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=summary)
    parser.add_argument("--data", metavar="DIR", help="where the data is; by default it is downloaded once")
    parser.add_argument("--quick", action="store_true", help="one small, short run of each model")
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument(
        "--hidden-sizes",
        nargs="+",
        type=int,
        default=[100],
        metavar="N",
        help="to choose among on validation data",
    )
    parser.add_argument("--seeds", type=int, help="three by default")
    parser.add_argument("--epochs", type=int, help="the most epochs, in place of the default")
    parser.add_argument("--device", default="cpu")
    if words:
        parser.add_argument(
            "--vectors", metavar="FILE", help="word vectors; by default the file in DIR/vectors"
        )
    return parser


def settings(options: argparse.Namespace, hidden_size: int, seed: int) -> dict[str, Any]:
    """The estimator's keywords for one run. All the others keep their defaults."""
    epochs = options.epochs or (2 if options.quick else None)
    chosen = {"hidden_size": hidden_size, "random_state": seed, "device": options.device}
    return chosen | ({"epochs": epochs} if epochs else {})


def percent(model: Any, metrics: dict[str, float]) -> dict[str, float]:
    """The test metrics and the best validation score, in percent."""
    best = max(record.get("validation", 0) for record in model.history_)
    return {name: 100 * value for name, value in (metrics | {"validation": best}).items()}


def repeat(run: Run, options: argparse.Namespace) -> dict[str, str]:
    """Choose the hidden size on validation data with one seed, then give mean ± deviation over seeds."""

    def timed(hidden_size: int, seed: int) -> dict[str, float]:
        start = time.process_time()
        figures = run(hidden_size, seed) | {"CPU seconds": time.process_time() - start}
        shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
        print(f"  hidden size {hidden_size}, seed {seed}: {shown}", file=sys.stderr, flush=True)
        return figures

    trials = {size: timed(size, 0) for size in ([32] if options.quick else options.hidden_sizes)}
    size = max(trials, key=lambda size: trials[size].get("validation", 0))
    runs = [trials[size]]
    seeds = options.seeds or (1 if options.quick else 3)
    runs += [timed(size, seed) for seed in range(1, seeds)]
    row = {name: _spread([figures[name] for figures in runs]) for name in runs[0] if name != "validation"}
    seconds = statistics.mean(figures["CPU seconds"] for figures in runs)
    return row | {"hidden size": str(size), "seeds": str(seeds), "CPU seconds": f"{seconds:.0f}"}


def _spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.2f}" + (f" ± {statistics.stdev(values):.2f}" if values[1:] else "")


def print_table(title: str, rows: dict[str, dict[str, Any]]) -> None:
    """A Markdown table. Numbers get two decimals."""
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    print(f"\n| {title} | " + " | ".join(columns) + " |\n|" + " --- |" * (1 + len(columns)))
    for name, row in rows.items():
        cells = (row.get(column, "") for column in columns)
        print(f"| {name} | " + " | ".join(f"{c:.2f}" if isinstance(c, float) else c for c in cells) + " |")


def word_vectors(options: argparse.Namespace, trees: Iterable[Tree]) -> Any:
    """The pretrained vectors of these trees' words, read once for all runs."""
    beside_data = sorted(Path(options.data, "vectors").glob("*")) if options.data else []
    path = options.vectors or next(iter(beside_data), None)
    if path is None:
        print("No --vectors: words start from noise, so expect lower figures.", file=sys.stderr)
        return None
    words = {label for tree in trees for label in tree.labels}
    return read_vectors(path, words | {word.lower() for word in words})


def run_main(main: Callable[[], None]) -> None:
    """Run a script, and report a fault in its input in one line."""
    try:
        main()
    except ValueError as error:
        sys.exit(f"error: {error}")
