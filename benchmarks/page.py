"""The results as one Markdown page."""

from collections.abc import Iterator, Mapping

from . import cells
from .contest import INPUT_SIZE, MAX_POSITIONS, TOLERANCE, Case
from .measuring import LONG_CALL_SECONDS, Record
from .sections import SECTIONS
from .workloads import SHAPES

_VERDICTS = {True: "met", False: "**missed**", None: "not judged"}
_QUICK = "**Quick mode: small generated trees stand in for the corpora, and each time is one call.**"
_TREES = "\n".join(f"  - {shape}: {what}." for shape, what in SHAPES.items())
_METHOD = f"""\
- **Contenders.** `fused` and `plain` are our engines. The peers are the package `pytorch-tree-lstm`, a cell
  in the manner of DGL's tutorial, and on a GPU a level loop in torch alone (see `benchmarks/peers.py`).
  `nn.LSTM` is a reference on chains. `tutorial` and `plain` run on a GPU only with a CUDA build of DGL.
- **Models.** Float32, with X={INPUT_SIZE} and H={Case.hidden} unless a row says otherwise. The N-ary layer
  has full forget gates and up to {MAX_POSITIONS} positions; further children share the last.
- **Agreement.** Contenders have the same weights. Before a layer is timed, their states and feature gradients
  must agree to {TOLERANCE:g} of the largest value; before an epoch, their losses on a batch.
- **Timing.** Contenders take turns in shuffled order, so each starts on caches that another has used. Every
  call gets a fresh graph, built outside the timer. The peers' evaluation orders are computed outside the
  timer, and ours inside.
- **Repeats.** Three rounds, and more while a time budget lasts. A layer that takes seconds stops early, and a
  rival's checking call counts if it took over {LONG_CALL_SECONDS:g} s. A time without a spread is one call.
  The JSON has the counts.
- **Floor.** The FLOPs of the matrix products that the equations need, with no `W_f` at leaves, at the
  best measured rate of a large product, in torch or in our own kernel. Training counts three times the
  forward pass.
- **Memory.** Resident memory in a forked process on one thread, with malloc's mmap threshold fixed, so that
  freed blocks leave at once. On a GPU, the count of torch's allocator.
- **Trees.** A batch is a seeded sample, and a single tree has the median size.
{_TREES}"""


def page(results: Record, name: str, plots: Mapping[str, str]) -> str:
    """`name` is the stem of the report's files, and `plots` has the file that illustrates a section."""
    return "\n\n".join(_blocks(results, name, plots)) + "\n"


def target_table(compared: list[Record]) -> str:
    return cells.table(
        {
            "Measure": row["measure"],
            "Target": row["target"],
            "Measured": row["measured"],
            "Result": _VERDICTS[row["met"]],
        }
        for row in compared
    )


def section_tables(name: str, records: list[Record]) -> str:
    section = SECTIONS[name]
    rows = list(map(section.row, records))
    if section.table_for_each is None:
        return cells.table(rows)
    groups: dict[str, list[cells.Row]] = {}
    for row in rows:
        groups.setdefault(row.pop(section.table_for_each), []).append(row)
    return "\n\n".join(f"### {title}\n\n{cells.table(group)}" for title, group in groups.items())


def hardware(machine: Record) -> str:
    processor = f"{machine['processor']}, {machine['threads']} of {machine['cores']} cores"
    return f"{machine['gpu']} with {processor}" if machine["gpu"] else processor


def _blocks(results: Record, name: str, plots: Mapping[str, str]) -> Iterator[str]:
    machine = results["machine"]
    options = " --quick" * results["quick"] + " --device cuda" * bool(machine["gpu"])
    yield "# Speed"
    if results["quick"]:
        yield _QUICK
    yield (
        f"Measured on {hardware(machine)} by `python benchmarks/report.py{options}`, which also wrote "
        f"[{name}.json]({name}.json). Times are medians in milliseconds, ± half the interquartile range."
    )
    if results["targets"]:
        yield "## Targets"
        yield "A pair is training / inference, and both must pass. Brackets name the worst of several cases."
        yield target_table(results["targets"])
    for key, section in SECTIONS.items():
        if key in results["sections"]:
            yield from (f"## {section.title}", section.note)
            if key in plots:
                yield f"![{section.title}]({plots[key]})"
            yield section_tables(key, results["sections"][key])
    yield from ("## Method", _METHOD, "## Machine")
    yield cells.table({"Item": item, "Value": value} for item, value in _machine_facts(results).items())


def _machine_facts(results: Record) -> dict[str, str]:
    machine = results["machine"]
    facts = {"Hardware": hardware(machine), "System": machine["system"], "Date": results["date"]}
    for record in (*results["sections"].get("targets", ()), *results["sections"].get("grid", ())):
        threads = "one thread" if record["one_thread"] else "all threads"
        best, in_torch = (cells.number(record[f"{kind}flops_per_second"] / 1e9) for kind in ("", "torch_"))
        facts[f"Matrix products, {threads}"] = f"{best} GFLOP/s at best, {in_torch} in torch"
    return facts | {
        "Versions": ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    }
