"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
from pathlib import Path
from typing import Any

import dgl_treelstm
from dgl_treelstm.tasks.catalog import tasks
from dgl_treelstm.tasks.estimator import TreeEstimator

SECTIONS = {
    "trees": "Trees",
    "formats": "Files",
    "nn": "Layers",
    "tasks": "Estimators",
    "training": "Training",
}
ESTIMATORS = {task.class_name: task for task in tasks().values()}


def page() -> str:
    parts = [
        "# API reference",
        "Every name imports from `dgl_treelstm`. `make_api.py` writes this page from the docstrings.",
    ]
    members = {name: getattr(dgl_treelstm, name) for name in dgl_treelstm.__all__}
    # Base classes come first, and so do the methods that they share.
    members = dict(sorted(members.items(), key=lambda item: len(getattr(item[1], "__mro__", [0] * 99))))
    shown: set[Any] = set()
    for folder, title in SECTIONS.items():
        parts.append(f"## {title}")
        for name, member in members.items():
            if member.__module__.split(".")[1] == folder:
                parts += [f"### {name}", f"```text\n{describe(name, member, shown)}\n```"]
        if folder == "tasks":
            parts += ["### Keywords", keyword_table()]
    return "\n\n".join(parts) + "\n"


def describe(name: str, member: Any, shown: set[Any]) -> str:
    """Its signature and docstring, then those of its methods that no earlier entry has shown."""
    if name in ESTIMATORS:
        parts = [f"{name}(**keywords)\n" + indented(inspect.getdoc(member).partition("\n\nArgs:")[0])]
    else:
        parts = [f"{name}{signature(member)}\n{indented(inspect.getdoc(member))}"]
    ours = [base for base in getattr(member, "__mro__", ()) if base.__module__.startswith("dgl_treelstm")]
    for attribute in dict.fromkeys(
        attribute for base in ours for attribute in vars(base) if attribute[0] != "_"
    ):
        method = inspect.unwrap(getattr(member, attribute))
        method = getattr(method, "__func__", method)
        is_ours = inspect.isfunction(method) and method.__module__.startswith("dgl_treelstm")
        if is_ours and method.__doc__ and method not in shown:
            shown.add(method)
            owner = "(any estimator)" if getattr(TreeEstimator, attribute, None) is method else name
            parts.append(f"{owner}.{attribute}{signature(method)}\n{indented(inspect.getdoc(method))}")
    return "\n\n".join(parts)


def signature(member: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def indented(text: Any) -> str:
    return "\n".join(line and f"    {line}" for line in text.splitlines())


def keyword_table() -> str:
    """A row for each keyword, with the default of each estimator that takes it."""
    defaults: dict[tuple[str, str], dict[str, list[str]]] = {}
    for task in ESTIMATORS.values():
        for keyword in task.keywords.values():
            choices = f" One of {', '.join(keyword.choices)}." if len(keyword.choices) > 1 else ""
            row = defaults.setdefault((keyword.name, " ".join(keyword.help.split()) + choices), {})
            row.setdefault(repr(keyword.default), []).append(task.class_name)
    lines = ["| Keyword | Default | Meaning |", "| --- | --- | --- |"]
    for (name, meaning), owners in defaults.items():
        cells = (
            f"`{value}`" + (f" ({', '.join(names)})" if len(names) < len(ESTIMATORS) else "")
            for value, names in owners.items()
        )
        lines.append(f"| `{name}` | {'; '.join(cells)} | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
