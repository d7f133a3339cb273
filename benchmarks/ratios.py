"""The comparisons that the tables, the targets and the plots draw from a record."""

from collections.abc import Iterable

from .measuring import Record
from .names import FUSED, INFERENCE, PEERS, TRAINING, TUTORIAL


def lead(record: Record, rivals: Iterable[str] = PEERS) -> float | None:
    """How many times as fast as the fastest of these rivals we are, if any of them ran."""
    seconds = record["seconds"]
    theirs = [seconds[name]["median"] for name in rivals if name in seconds]
    return min(theirs) / seconds[FUSED]["median"] if theirs else None


def floor(record: Record) -> float:
    return record["flops"] / record["flops_per_second"]


def over_floor(record: Record) -> float:
    return record["seconds"][FUSED]["median"] / floor(record)


def matching(records: Iterable[Record], **wanted: object) -> list[Record]:
    return [record for record in records if all(record[key] == value for key, value in wanted.items())]


def medians_ratio(record: Record, slower: str, faster: str) -> float:
    return record["seconds"][slower]["median"] / record["seconds"][faster]["median"]


def million_nodes_per_second(record: Record) -> float:
    return record["nodes"] / record["seconds"]["median"] / 1e6


def memory_share(record: Record) -> float | None:
    """Our peak in a training step, over the tutorial-style cell's."""
    found = record["bytes"][TRAINING]
    return found[FUSED]["peak"] / found[TUTORIAL]["peak"] if TUTORIAL in found else None


def kept_over_output(record: Record) -> float:
    return record["bytes"][INFERENCE][FUSED]["kept"] / record["output_bytes"]


def time_growth(record: Record) -> float:
    small, large = record["seconds"]
    return large["median"] / small["median"]


def memory_growth(record: Record) -> float | None:
    small, large = record["peaks"]
    return large / small if small > 0 else None


def over_torch_floor(record: Record) -> float:
    return over_floor(record | {"flops_per_second": record["torch_flops_per_second"]})
