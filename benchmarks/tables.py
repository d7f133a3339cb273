"""Each section's records as the rows of its table."""

from . import cells, ratios
from .cells import Row
from .contest import Case
from .measuring import Record
from .names import FUSED, INFERENCE, LSTM, PEERS, PLAIN, TRAINING, TUTORIAL


def layer_row(record: Record) -> Row:
    return {
        "Layer": record["layer"],
        "Trees": describe_batch(record),
        "Nodes": f"{record['nodes']:,}",
        "Mode": record["mode"],
        **{name: cells.milliseconds(record["seconds"].get(name)) for name in (FUSED, *PEERS, PLAIN, LSTM)},
        "floor": cells.number(1000 * ratios.floor(record)),
        "vs peer": cells.speed_up(ratios.lead(record)),
        "vs plain": cells.speed_up(ratios.lead(record, [PLAIN])),
        "vs LSTM": cells.speed_up(ratios.lead(record, [LSTM])),
        "÷ floor": cells.times(ratios.over_floor(record)),
    }


def memory_row(record: Record) -> Row:
    training, inference = record["bytes"][TRAINING], record["bytes"][INFERENCE][FUSED]
    return {
        "Layer": record["layer"],
        "Trees": describe_batch(record),
        **{name: cells.megabytes(training[name]["peak"]) for name in (FUSED, *PEERS) if name in training},
        "÷ tutorial": cells.times(ratios.memory_share(record)),
        "Inference peak": cells.megabytes(inference["peak"]),
        "Inference keeps": cells.megabytes(inference["kept"]),
        "Output": cells.megabytes(record["output_bytes"]),
    }


def growth_row(record: Record) -> Row:
    return {
        "What": record["subject"],
        "Trees": record["shape"],
        "Nodes": " → ".join(f"{nodes:,}" for nodes in record["nodes"]),
        "Time, ms": " → ".join(map(cells.milliseconds, record["seconds"])),
        "Time grows": cells.times(ratios.time_growth(record)),
        "Peak, MB": " → ".join(map(cells.megabytes, record["peaks"])),
        "Peak grows": cells.times(ratios.memory_growth(record)),
    }


def epoch_row(record: Record) -> Row:
    return _model_columns(record) | {
        "estimator": cells.milliseconds(record["seconds"][FUSED]),
        TUTORIAL: cells.milliseconds(record["seconds"].get(TUTORIAL)),
        "Speed-up": cells.speed_up(ratios.lead(record)),
    }


def task_row(record: Record) -> Row:
    titles = {"epoch": "Epoch", "all": "Predict all", "one": "Predict one"}
    return _model_columns(record) | {
        title: cells.milliseconds(record["seconds"][name]) for name, title in titles.items()
    }


def processes_row(record: Record) -> Row:
    return _model_columns(record) | {
        "One process": cells.milliseconds(record["seconds"]["one"]),
        "Two processes": cells.milliseconds(record["seconds"]["two"]),
        "Speed-up": cells.speed_up(ratios.medians_ratio(record, "one", "two")),
    }


def reading_row(record: Record) -> Row:
    return {
        "Trees": record["shape"],
        "Format": record["format"],
        "Nodes": f"{record['nodes']:,}",
        "Time": cells.milliseconds(record["seconds"]),
        "Million nodes/s": cells.number(ratios.million_nodes_per_second(record)),
    }


def graph_row(record: Record) -> Row:
    return {
        "Trees": f"{record['batch']} SST",
        **{name: cells.milliseconds(timing) for name, timing in record["seconds"].items()},
        "Speed-up": cells.speed_up(ratios.medians_ratio(record, "dgl.batch", "to_graph")),
    }


def startup_row(record: Record) -> Row:
    return {"Command": f"`{record['command']}`", "Time": cells.milliseconds(record["seconds"])}


def describe_batch(record: Record) -> str:
    hidden = f", H={record['hidden']}" if record["hidden"] != Case.hidden else ""
    return f"{record['batch']} {record['shape']}{hidden}{', one thread' if record['one_thread'] else ''}"


def _model_columns(record: Record) -> Row:
    return {
        "Model": "`{estimator}`, {encoder}, X={embedding_size}, H={hidden_size}".format(**record),
        "Batch": str(record["batch_size"] or "default"),
        "Trees": "{trees:,} of {out_of:,} {shape}".format(**record),
        "Nodes": f"{record['nodes']:,}",
    }
