"""What a tree holds for each node: labels, fields and features, checked and in one form."""

import math
import sys
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

FieldValue = str | int | float | bool | None
Fields = dict[str, list[Any]]

MAX_FIELD_VALUES = 100_000_000

_PLAIN = {str, int, bool, type(None)}


def as_labels(labels: Iterable[Any]) -> list[str]:
    if not isinstance(labels, Iterable):
        raise ValueError(f"labels must be a list with one label for each node, not {type(labels).__name__}")
    listed = list(labels)
    if (kinds := set(map(type, listed))) == {str}:
        return listed
    for kind in kinds:
        if issubclass(kind, Iterable) and not issubclass(kind, str | bytes):
            raise ValueError(
                f"a label is one text or number, not a {kind.__name__}: "
                'keep one part as the label, and give the others as fields={"name": [...]}'
            )
    return list(map(str, listed))


def as_fields(fields: Mapping[str, Iterable[Any]]) -> Fields:
    if not hasattr(fields, "items"):  # A DataFrame is no Mapping.
        raise ValueError(
            f"fields must map each name to a value for each node, not be a {type(fields).__name__}"
        )
    columns = {}
    for name, values in fields.items():
        if not isinstance(name, str):
            raise ValueError(f"a field's name must be text, not {name!r}")
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise ValueError(f"the field {name!r} must be a list with a value for each node")
        column = list(values.tolist() if hasattr(values, "tolist") else values)
        columns[name] = (
            column if set(map(type, column)) <= _PLAIN else [_plain(name, cell) for cell in column]
        )
    return columns


def _plain(name: str, value: Any) -> FieldValue:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        if math.isinf(value):
            raise ValueError(f"the field {name!r} holds infinity: replace it with a number, or None")
        return None if math.isnan(value) else float(value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    raise ValueError(f"the field {name!r} holds a {type(value).__name__}: give text, a number or None")


def filled_in(values: Mapping[str, Mapping[int, Any]], size: int) -> Fields:
    """Whole columns, from the values that each field has on some nodes."""
    if len(values) * size > MAX_FIELD_VALUES:
        raise ValueError(
            f"{len(values):,} fields on {size:,} nodes pass the limit of {MAX_FIELD_VALUES:,} values. "
            "Split the tree, or leave out keys and attributes"
        )
    return {name: list(map(by_node.get, range(size))) for name, by_node in values.items()}


def as_features(features: Any) -> Any:
    """A float32 array, or a float32 `csr_array` if they are sparse."""
    import numpy as np  # Here, so that `--help` does not wait for it.

    sparse = sys.modules.get("scipy.sparse")  # Whoever has a sparse matrix has imported this.
    try:
        with np.errstate(over="ignore"):
            if sparse and sparse.issparse(features):
                array = sparse.csr_array(features, dtype=np.float32)
                array.check_format()
                numbers = array.data
            else:
                array = numbers = np.asarray(features).astype(np.float32, copy=False)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"features must be an array of numbers: {error}") from None
    if array.ndim != 2:
        raise ValueError(f"features must have shape (nodes, size), not {array.shape}")
    if not np.isfinite(numbers).all():
        raise ValueError("features hold NaN or infinity: replace them with numbers")
    return array
