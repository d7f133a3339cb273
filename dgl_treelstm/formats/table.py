"""The formats, for the readers and the command line alike. A new one is a module and a row here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypedDict

from ..trees.tree import Tree


@dataclass(frozen=True)
class Option:
    """A keyword of `read_trees` that one format takes."""

    name: str
    help: str
    default: str | None = None
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Format:
    """How to recognise, read and write one kind of file."""

    suffixes: tuple[str, ...]
    reader: Callable[..., Iterator[Any]]  # (binary stream, encoding, **options)
    writer: Callable[..., str] | None = None  # (tree, the one written before it, **options)
    options: tuple[Option, ...] = ()
    annotated: bool = False  # Labels are annotations that may be meant as classes, not words or node types.
    pairs: bool = False  # It holds pairs of trees too.
    one_per_file: bool = False  # The tree is named after its file.
    lenient: bool = False  # Any text reads as a tree, so only its suffix tells a file's kind.
    combiner: Callable[[Iterator[Tree]], Iterator[Tree]] | None = None  # Completes the trees of all files.


def _lazy(name: str) -> Callable[..., Any]:
    """A function of a format's module, imported at its first call so that `--help` loads no parser."""
    module, function = name.split(".")
    return lambda *args, **options: getattr(import_module(f".{module}", __package__), function)(
        *args, **options
    )


class ReadOptions(TypedDict, total=False):
    """The options below, for type checkers."""

    column: str | None
    region: str | None
    children: str | None
    label: str | None
    target: str | None


_COLUMN = Option("column", "conllu: the column that gives node targets", "upos", ("upos", "xpos", "deprel"))
_REGION = Option("region", "ids: whose form of a character to take, a source letter such as G, T or J")
_KEYS = (
    Option("children", "json: the key that holds a node's children"),
    Option("label", "json: the key that holds a node's label"),
)
_TARGET = Option(
    "target", "json: the key that holds a tree's target; xml and html: the attribute that holds nodes'"
)
_BRACKET_SUFFIXES = (".mrg", ".ptb", ".tree", ".trees", ".txt", ".psd", ".fid")

FORMATS = {
    "brackets": Format(
        _BRACKET_SUFFIXES, _lazy("brackets.read"), _lazy("brackets.serialize"), annotated=True
    ),
    "unlabelled": Format((), _lazy("brackets.read_unlabelled")),
    "inex": Format((), _lazy("inex.read"), _lazy("inex.serialize"), annotated=True),
    "conllu": Format(
        (".conllu", ".conllup", ".conllx", ".conll"),
        _lazy("conllu.read"),
        _lazy("conllu_writer.serialize"),
        (_COLUMN,),
    ),
    "jsonl": Format((".jsonl",), _lazy("jsonl.read"), _lazy("jsonl.serialize"), annotated=True, pairs=True),
    "json": Format((".json",), _lazy("json.read"), options=(*_KEYS, _TARGET)),
    "xml": Format((".xml", ".svg"), _lazy("xml.read"), options=(_TARGET,), one_per_file=True),
    "html": Format(
        (".html", ".htm"),
        _lazy("html.read"),
        _lazy("html.serialize"),
        (_TARGET,),
        one_per_file=True,
        lenient=True,
    ),
    "python": Format((".py",), _lazy("python.read"), one_per_file=True),
    "ids": Format((), _lazy("ids.read"), options=(_REGION,), combiner=_lazy("ids.combine")),
}
OPTIONS = {option.name: option for format in FORMATS.values() for option in format.options}


def options_for(format: str, given: Any) -> dict[str, Any]:
    """Those of the given options that this format takes. All are checked, and None is left out."""
    for name, value in given.items():
        if name not in OPTIONS:
            raise ValueError(f"unknown option {name!r}: use one of {', '.join(OPTIONS)}")
        if value is not None and (choices := OPTIONS[name].choices) and value not in choices:
            raise ValueError(f"unknown {name} {value!r}: use one of {', '.join(choices)}")
    names = (option.name for option in FORMATS[format].options)
    return {name: given[name] for name in names if given.get(name) is not None}
