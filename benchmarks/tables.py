"""Each section's records as the rows of its table."""

from . import cells
from .cells import Row
from .measuring import Record
from .names import FUSED, LSTM, PEERS, PLAIN
from .ratios import floor, lead, over_floor


def layer_row(record: Record) -> Row:
    return {
        "Layer": record["layer"],
        "Trees": describe_batch(record),
        "Nodes": f"{record['nodes']:,}",
        "Mode": record["mode"],
        **{name: cells.milliseconds(record["seconds"].get(name)) for name in (FUSED, *PEERS, PLAIN, LSTM)},
        "floor": cells.number(1000 * floor(record)),
        "vs peer": cells.speed_up(lead(record)),
        "vs plain": cells.speed_up(lead(record, [PLAIN])),
        "vs LSTM": cells.speed_up(lead(record, [LSTM])),
        "÷ floor": cells.times(over_floor(record)),
    }


def describe_batch(record: Record) -> str:
    hidden = f", H={record['hidden']}" if record["hidden"] != 150 else ""
    return f"{record['batch']} {record['shape']}{hidden}{', one thread' if record['one_thread'] else ''}"
