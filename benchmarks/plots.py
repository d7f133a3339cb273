"""The report's plots."""

from pathlib import Path

import numpy as np
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from . import cells, ratios
from .contest import INPUT_SIZE, Case
from .measuring import Record
from .names import FUSED, LEVEL_LOOP, MODES, PLAIN, PYTORCH_TREE_LSTM, TRAINING, TUTORIAL
from .page import hardware
from .tables import describe_batch

_BARS = {
    FUSED: ("dgl-treelstm", "#1668b8"),
    PYTORCH_TREE_LSTM: ("pytorch-tree-lstm", "#d99a45"),
    TUTORIAL: ("DGL, tutorial style", "#a3a9b0"),
    LEVEL_LOOP: ("torch level loop", "#7fa87f"),
}


def save_plots(results: Record, folder: Path, name: str) -> dict[str, str]:
    """Draw what the results allow, and return each file's name by its section."""
    source = hardware(results["machine"]) + ", quick mode on generated trees" * results["quick"]
    files = {}
    for section, draw, file in ("targets", _headline, f"{name}.png"), ("grid", _grid, f"{name}-grid.png"):
        if section in results["sections"]:
            figure = draw(results["sections"][section])
            figure.supxlabel(source, fontsize=8, color="dimgray")
            figure.savefig(folder / file, dpi=130)
            files[section] = file
    return files


def _headline(records: list[Record]) -> Figure:
    records = ratios.matching(records, layer="Child-Sum", mode=TRAINING)
    figure = Figure((2.2 * len(records) + 1.2, 2.5), layout="constrained")
    figure.suptitle(
        f"Child-Sum Tree-LSTM, forward and backward, X={INPUT_SIZE}, H={Case.hidden}: shorter is faster"
    )
    for axes, record in zip(figure.subplots(1, len(records), sharey=True), records, strict=True):
        names = [name for name in _BARS if name in record["seconds"]]
        times = [1000 * record["seconds"][name]["median"] for name in names]
        labels, colours = zip(*(_BARS[name] for name in names), strict=True)
        axes.bar_label(
            axes.barh(labels, times, 0.7, color=colours),
            [f"{cells.number(time)} ms" for time in times],
            padding=3,
            fontsize=9,
        )
        trees = f"{record['batch']:,} SST tree{'s' * (record['batch'] > 1)}"
        trees = trees if record["shape"] == "SST" else f"A chain of {record['nodes']:,}"
        axes.set_title(f"{trees}\n{ratios.lead(record):.1f}x the faster peer", loc="left", fontsize=10)
        axes.set(xlim=(0, 1.55 * max(times)), ylim=(len(names) - 0.5, -0.5), xticks=[])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def _grid(records: list[Record]) -> Figure:
    batches = list(dict.fromkeys(map(describe_batch, records)))
    layers = list(dict.fromkeys(record["layer"] for record in records))
    with_peer = {record["layer"] for record in records if ratios.lead(record)}
    figure = Figure((10, 4.8), layout="constrained")
    figure.suptitle(
        "Speed-up of the fused engine over the faster peer, or over the plain engine (*). Red loses."
    )
    for axes, mode in zip(figure.subplots(1, len(MODES), sharey=True), MODES, strict=True):
        leads = np.full((len(batches), len(layers)), np.nan)
        for record in ratios.matching(records, mode=mode):
            if lead := ratios.lead(record) or ratios.lead(record, [PLAIN]):
                row, column = batches.index(describe_batch(record)), layers.index(record["layer"])
                leads[row, column] = lead
                axes.text(column, row, cells.times(lead), ha="center", va="center", fontsize=9)
        # The ends lie far out, so that the text stays legible on every colour.
        axes.imshow(np.log2(leads), cmap="RdBu", norm=TwoSlopeNorm(0, -1, 7), aspect="auto")
        axes.set_title(mode)
        axes.set_xticks(
            range(len(layers)), [layer + "*" * (layer not in with_peer) for layer in layers], fontsize=9
        )
        axes.set_yticks(range(len(batches)), batches)
        axes.tick_params(length=0)
    return figure
