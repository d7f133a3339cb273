"""Numbers and rows as Markdown."""

from collections.abc import Iterable

from .measuring import Timing

Row = dict[str, str]


def table(rows: Iterable[Row]) -> str:
    """A table of the columns that any row fills."""
    rows = list(rows)
    columns = [
        name
        for name in dict.fromkeys(name for row in rows for name in row)
        if any(row.get(name) for row in rows)
    ]
    lines = [columns, ["---"] * len(columns), *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def milliseconds(timing: Timing | None) -> str:
    if timing is None:
        return ""
    spread = (timing["high"] - timing["low"]) / 2 / timing["median"]
    return number(1000 * timing["median"]) + (f" ±{spread:.0%}" if timing["calls"] > 1 else "")


def megabytes(size: int) -> str:
    return number(size / 1e6)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{number(ratio)}x"


def speed_up(ratio: float | None) -> str:
    return f"**{times(ratio)}, loses**" if ratio is not None and ratio < 1 else times(ratio)
