"""The speed and memory targets, and how a run compares with them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Literal, NamedTuple

from . import cells, ratios
from .input_sections import HELP, PREDICTIONS
from .measuring import Record
from .names import FUSED, LEVEL_LOOP, PLAIN, PYTORCH_TREE_LSTM, TRAINING
from .tables import describe_batch

# Resident memory moves by whole pages, and a call leaves a few small objects behind.
KEPT_ALLOWANCE = 1.25


class Target(NamedTuple):
    """A bound on `value` for the section's records that match `where`. The worst of them decides."""

    measure: str
    section: str
    where: Mapping[str, object]
    value: Callable[[Record], float | None]
    relation: Literal["≥", "≤"]
    bound: float
    unit: str = "x"
    name: Callable[[Record], str] | None = None  # says which record is the worst


def _median(record: Record) -> float:
    return record["seconds"]["median"]


def _our_median(record: Record) -> float:
    return record["seconds"][FUSED]["median"]


def _cell_name(record: Record) -> str:
    return ", ".join(filter(None, (record["layer"], describe_batch(record), record.get("mode"))))


def _growth_name(record: Record) -> str:
    return f"{record['subject']}, {record['shape']}"


def _child_sum(batch: int, **where: object) -> dict[str, object]:
    return {"layer": "Child-Sum", "shape": "SST", "batch": batch} | where


_ANY_CELL = Target(
    "Any cell of the grid against the faster peer", "grid", {}, ratios.lead, "≥", 1, name=_cell_name
)


def _cpu_targets() -> Iterator[Target]:
    lead, over_plain, chain = ratios.lead, partial(ratios.lead, rivals=[PLAIN]), {"shape": "long chain"}
    for batch, bound in (1, 4), (25, 4), (256, 2):
        yield Target(
            f"Child-Sum against the faster peer, {batch} SST", "targets", _child_sum(batch), lead, "≥", bound
        )
    yield Target("Child-Sum over the floor, 256 SST", "targets", _child_sum(256), ratios.over_floor, "≤", 1.3)
    yield Target(
        "The same, at the rate of `torch.mm`", "targets", _child_sum(256), ratios.over_torch_floor, "≤", 1.3
    )
    yield Target("Child-Sum against the faster peer, long chain", "targets", chain, lead, "≥", 15)
    for layer in "N-ary", "top-down", "Cross":
        yield Target(f"Fused against plain, {layer}, 25 SST", "targets", {"layer": layer}, over_plain, "≥", 4)
    training = {"mode": TRAINING}
    yield Target("Minimum in training: Child-Sum, 25 SST", "targets", _child_sum(25) | training, lead, "≥", 3)
    yield Target("Minimum in training: Child-Sum, long chain", "targets", chain | training, lead, "≥", 15)
    yield Target(
        "Minimum in training: other layers against plain",
        "targets",
        training,
        over_plain,
        "≥",
        2.5,
        name=_cell_name,
    )
    yield _ANY_CELL
    for shape, bound in ("INEX", 10), ("SST", 4), ("CRAFT", 4):
        yield Target(
            f"An epoch against the tutorial-style loop, {shape}", "epochs", {"shape": shape}, lead, "≥", bound
        )
    two_over_one = partial(ratios.medians_ratio, slower="one", faster="two")
    yield Target("Two processes against one, CRAFT", "processes", {}, two_over_one, "≥", 1.6)
    for measure, value, bound in (
        ("Peak memory in training, over the tutorial-style cell's", ratios.memory_share, 0.5),
        ("What inference keeps, over its output", ratios.kept_over_output, KEPT_ALLOWANCE),
    ):
        yield Target(measure, "memory", {}, value, "≤", bound, name=_cell_name)
    for section, what in ("scaling", "nodes"), ("limits", "corpus"):
        for cost, value in ("time", ratios.time_growth), ("memory", ratios.memory_growth):
            yield Target(f"Ten times the {what}: {cost}", section, {}, value, "≤", 13, name=_growth_name)
    brackets, rate = {"format": "brackets"}, ratios.million_nodes_per_second
    yield Target(
        "Reading brackets", "reading", brackets, rate, "≥", 1, " million nodes/s", itemgetter("shape")
    )
    yield Target(f"`{HELP}`", "startup", {"command": HELP}, _median, "≤", 0.3, " s")
    for command in PREDICTIONS:
        yield Target(f"A first `{command}`", "startup", {"command": command}, _median, "≤", 1, " s")


def _gpu_targets() -> Iterator[Target]:
    lead = partial(ratios.lead, rivals=[PYTORCH_TREE_LSTM, LEVEL_LOOP])
    for batch, bound in (25, 5), (256, 10), (4096, 5):
        measure = f"Child-Sum training against the faster peer in torch alone, {batch:,} SST"
        yield Target(measure, "targets", _child_sum(batch, mode=TRAINING), lead, "≥", bound)
    yield _ANY_CELL
    yield Target(
        "An epoch of SST in batches of 256", "epochs", {"batch_size": 256}, _our_median, "≤", 0.3, " s"
    )


def compare(results: Record) -> list[Record]:
    """Each target that the run measured. Quick mode has no verdicts."""
    compared = []
    for target in _gpu_targets() if results["machine"]["gpu"] else _cpu_targets():
        records = ratios.matching(results["sections"].get(target.section, ()), **target.where)
        found = [(value, record) for record in records if (value := target.value(record)) is not None]
        if not found:
            continue
        sign = 1 if target.relation == "≥" else -1
        worst, record = min(found, key=lambda pair: sign * pair[0])
        shown = [worst] if target.name else [value for value, _ in found]
        measured = " / ".join(cells.number(value) + target.unit for value in shown)
        compared.append(
            {
                "measure": target.measure,
                "target": f"{target.relation} {target.bound:g}{target.unit}",
                "measured": f"{measured} ({target.name(record)})" if target.name else measured,
                "worst": worst,
                "met": None if results["quick"] else sign * worst >= sign * target.bound,
            }
        )
    return compared
