"""The commands that only an embedding model has."""

import os
import sys
from argparse import Namespace
from typing import Any

from .. import TreeEmbedder, load
from ..formats.ids import read_sequences
from ..streams import excerpt, lines, reading
from .printing import as_field


def similar(arguments: Namespace) -> None:
    model, among = _embedder(arguments), None
    if arguments.among is not None:
        among = model.index_.names_in(_text_of(arguments.among, arguments.encoding))
    neighbours = model.similar(arguments.query, arguments.k, among, common_only=not arguments.all)
    if unknown := [name for name in dict.fromkeys(among or ()) if model.index_.row_of(name) is None]:
        print(f"Passed over {len(unknown):,} unknown, such as {excerpt(unknown[0])}", file=sys.stderr)
    for name, sequence, distance in neighbours:
        print(as_field(name), as_field(sequence), f"{distance:.4f}", sep="\t")


def export(arguments: Namespace) -> None:
    _embedder(arguments).export(arguments.out)


def fit_options(arguments: Namespace) -> dict[str, Any]:
    """What `fit` takes beside the trees: for characters, their unexpanded sequences."""
    # A pipe cannot be read a second time.
    rereadable = os.path.isfile(arguments.path) or os.path.isdir(arguments.path)
    if arguments.task != TreeEmbedder.verb or arguments.format != "ids" or not rereadable:
        return {}
    return {"parts": read_sequences(arguments.path, encoding=arguments.encoding, region=arguments.region)}


def _embedder(arguments: Namespace) -> TreeEmbedder:
    model = load(arguments.model, arguments.device)
    if not isinstance(model, TreeEmbedder):
        raise ValueError(
            f"{arguments.model} was trained to {model.verb}, and {arguments.command} needs vectors: "
            "make a model with `dgl-treelstm train embed`"
        )
    return model


def _text_of(source: str, encoding: str) -> str:
    """A file's text, or else the argument itself."""
    if not os.path.exists(source):
        return source
    with reading(source) as stream:
        return "\n".join(line for _, line in lines(stream, encoding))
