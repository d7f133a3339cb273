"""The nodes in nested dicts and lists."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..streams import excerpt

_LISTS = (list, tuple)
_CONTAINERS = (Mapping, *_LISTS)
_PLAN_LABEL, _PLAN_CHILDREN = "Node Type", "Plans"
_USUAL_LABELS = ("label", "type", "name", "tag")

_Item = tuple[Any, str | None, int]  # a value, the key that it lies under, and its depth


class Nested:
    """How to read one object. The arguments are those of `from_nested`."""

    def __init__(
        self, obj: Any, children: str | Iterable[str] | None, label: str | None, target: str | None
    ) -> None:
        root, wrapper = _unwrapped(obj, label or _PLAN_LABEL)
        keys = root if isinstance(root, Mapping) else {}
        if label is None and _PLAN_LABEL in keys:
            label = _PLAN_LABEL
        if children is None and label == _PLAN_LABEL:
            children = _PLAN_CHILDREN
        if children is None and isinstance(keys.get("children"), _LISTS):
            children = "children"
        if label is None and children is not None:
            label = next((key for key in _USUAL_LABELS if key in keys and key != target), None)
        if label is not None and keys and label not in keys:
            raise ValueError(
                f"the root has no key {label!r} to give its label. Name one of {excerpt(list(keys))}"
            )
        self.root: _Item = (root, None, 0)
        self.target = None if target is None else wrapper.get(target, keys.get(target))
        self._children = [children] if isinstance(children, str) else children and list(children)
        if self._children and not keys.keys() & set(self._children):
            for key, value in keys.items():
                if _nests(value) and isinstance(value[0], Mapping) and label in value[0]:
                    raise ValueError(
                        f"the root has no key {children!r} for its children. They seem to be under {key!r}"
                    )
        self._label = label
        self._no_fields = {label, target}
        self._seen: set[int] = set()

    def describe(self, item: _Item) -> tuple[Any, dict[str, Any], list[_Item]]:
        """A node's label, fields and children."""
        value, under, depth = item
        if not isinstance(value, _CONTAINERS):
            return value, {}, []
        self._seen.add(id(value))
        if depth >= len(self._seen):
            raise ValueError("a dict or a list contains itself, so it is no tree. Remove the link back up")
        if not isinstance(value, Mapping):
            return under or "array", {}, [(child, None, depth + 1) for child in value if child is not None]
        fields: dict[str, Any] = {}
        children: list[_Item] = []
        for key in self._children or value:
            if self._holds_children(key, below := value.get(key)):
                items = below if isinstance(below, _LISTS) else [below]
                children += [(child, str(key), depth + 1) for child in items if child is not None]
        for key, inner in value.items():
            if key in self._no_fields or self._holds_children(key, inner):
                continue
            if isinstance(inner, Mapping):
                fields.update({f"{key}.{part}": _field(cell) for part, cell in inner.items()})
            else:
                fields[str(key)] = _field(inner)
        label = None if self._label is None else value.get(self._label)
        return (under or "object") if label is None else label, fields, children

    def _holds_children(self, key: Any, value: Any) -> bool:
        if self._children:
            return key in self._children
        return key not in self._no_fields and (isinstance(value, Mapping) or _nests(value))


def _nests(value: Any) -> bool:
    return isinstance(value, _LISTS) and any(isinstance(item, _CONTAINERS) for item in value)


def _field(value: Any) -> Any:
    """A plain value as it is, and a list of them as one text."""
    if isinstance(value, Mapping) or _nests(value):
        return None
    return (" ".join(map(str, value)) or None) if isinstance(value, _LISTS) else value


def _unwrapped(obj: Any, label: str) -> tuple[Any, Mapping[str, Any]]:
    """The dict that has the label, and the dict around it."""
    inner = obj[0] if isinstance(obj, _LISTS) and len(obj) == 1 else obj
    if not isinstance(inner, Mapping):
        return obj, {}
    if label in inner:
        return inner, {}
    labelled = [value for value in inner.values() if isinstance(value, Mapping) and label in value]
    return (labelled[0], inner) if len(labelled) == 1 else (obj, {})
