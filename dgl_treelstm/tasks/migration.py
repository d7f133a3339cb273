"""Bring the header of a model file from an earlier format up to date. The model's answers stay the same."""

from math import inf
from typing import Any


def migrated(header: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_format_1(header) if version == 1 else header


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    task, inputs, learned, reading = (header[name] for name in ("task", "inputs", "learned", "reading"))
    settings = header["settings"] | {"fields": [], "subwords": False, "clean": reading.get("clean", False)}
    targets: dict[str, Any] = {"classes": learned.get("classes_"), "calibration": None}
    hidden = [
        name
        for name, key in (("inner labels", "show_inner"), ("leaves' labels", "show_leaves"))
        if not inputs[key]
    ]
    # Format 1 did not record the targets' source. If it was the labels, they were hidden or asked for.
    maybe_labels = not inputs["show_inner"] or settings["inputs"] == "all"
    source = "the trees' targets"
    if task in ("classify", "regress"):
        settings |= {"readout": "root"}
        source = "roots' labels" if maybe_labels else source
        targets |= {"inner_classes": {}}
    if task == "regress":
        mean = learned["target_mean_"]
        targets |= {
            "scaling": {"knee": 0, "mean": mean, "scale": learned["target_scale_"]},
            "bounds": [-inf, inf],
        }
    if task == "relabel":
        source = "inner labels" if maybe_labels and learned["inner_only_"] else "y"
        header = header | {"inner_only": learned["inner_only_"], "column": reading.get("column")}
    if task == "embed":  # It compared all trees as characters.
        header = header | {"of_characters": True, "spellings": None, "topic_terms": 0}
    vocabulary = inputs["vocabulary"]
    return header | {
        "settings": settings,
        "source": source,
        "targets": targets,
        "networks": 1,
        "linear": None,
        "hidden": dict.fromkeys(hidden, "as in training"),
        "inputs": {
            "shown": {"leaves": inputs["show_leaves"], "inner": inputs["show_inner"]},
            "features": {"size": inputs["feature_size"], "scaling": None},
            "word_order": False,
            "subwords": False,
            "numbers": {},
            "vocabulary": {
                "words": vocabulary["words"],
                "tokens": vocabulary["labels"],
                "spellings": vocabulary["spellings"],
            },
            "embedding_size": inputs["embedding_size"],
            "max_children": inputs["max_children"],
        },
    }
