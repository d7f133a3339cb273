"""The comparisons that the tables, the targets and the plots draw from a record."""

from collections.abc import Iterable

from .measuring import Record
from .names import FUSED, PEERS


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
