"""The tasks and their keywords, read from this folder's source.

Importing an estimator loads torch and scikit-learn, which takes seconds. Reading its source instead keeps
`--help` instant, and finds the docstrings under the keywords, which Python discards.
"""

import ast
from functools import cache
from importlib import import_module
from inspect import cleandoc
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple


class Keyword(NamedTuple):
    name: str
    types: frozenset[str]  # the names in its annotation, such as "int" and "None"
    choices: tuple[str, ...]  # the strings in its annotation
    default: Any
    help: str


class Task(NamedTuple):
    module: str
    class_name: str
    summary: str
    keywords: dict[str, Keyword]

    def estimator(self) -> Any:
        return getattr(import_module(f".{self.module}", __package__), self.class_name)


@cache
def tasks() -> dict[str, Task]:
    """Every class that sets a `verb`, under that verb."""
    folder = Path(__file__).parent
    classes: dict[str, tuple[str, ast.ClassDef]] = {}
    aliases: dict[str, ast.expr] = {}
    for file in sorted([*folder.glob("*.py"), *folder.glob("*/estimator.py")]):
        module = ast.parse(file.read_bytes())
        name = ".".join(file.relative_to(folder).with_suffix("").parts)
        classes |= {node.name: (name, node) for node in module.body if isinstance(node, ast.ClassDef)}
        aliases |= _assignments(module)

    def keywords_of(node: ast.ClassDef) -> dict[str, Keyword]:
        keywords: dict[str, Keyword] = {}
        for base in map(ast.unparse, reversed(node.bases)):
            keywords |= keywords_of(classes[base][1]) if base in classes else {}
        for line, below in pairwise([*node.body, ast.Pass()]):
            match line:
                case ast.AnnAssign(target=ast.Name(name), value=ast.Constant(default)):
                    types, choices = _annotated(line.annotation, aliases)
                    if "ClassVar" not in types:
                        help = _docstring(below) or keywords[name].help
                        keywords[name] = Keyword(name, types, choices, default, help)
        return keywords

    return {
        ast.literal_eval(verb): Task(
            name, node.name, _docstring(node.body[0]).split("\n")[0], keywords_of(node)
        )
        for name, node in classes.values()
        if (verb := _assignments(node).get("verb"))
    }


def _assignments(scope: ast.Module | ast.ClassDef) -> dict[str, ast.expr]:
    return {ast.unparse(line.targets[0]): line.value for line in scope.body if isinstance(line, ast.Assign)}


def _annotated(annotation: ast.expr, aliases: dict[str, ast.expr]) -> tuple[frozenset[str], tuple[str, ...]]:
    """The type names and the literal strings in an annotation, or in the alias that it names."""
    nodes = list(ast.walk(aliases.get(ast.unparse(annotation), annotation)))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    names = [node.id for node in nodes if isinstance(node, ast.Name)] + ["None"] * (None in constants)
    return frozenset(names), tuple(value for value in constants if isinstance(value, str))


def _docstring(line: ast.stmt) -> str:
    match line:
        case ast.Expr(ast.Constant(str(text))):
            return cleandoc(text)
    return ""
