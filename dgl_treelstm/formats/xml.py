"""XML: a document's elements, labelled with their local names."""

import io
import re
from collections.abc import Iterable, Iterator
from xml.parsers import expat

from ..streams import BLOCK, blocks, codec_name
from ..trees.tree import Tree
from .markup import Elements

MAX_ENTITY = 100_000

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*\sencoding\s*=\s*[\"']([\w.-]+)")
_REFERENCE = re.compile(r"&([^\s&;#]+);")
_PREDEFINED = ("amp", "lt", "gt", "quot", "apos")
_EXPAND_THEM = "If you trust the file, expand its entities first, for example with xmllint --noent --dropdtd"


class _Entities:
    """Lets through the entities that expand to a short text, and refuses the others as they are declared."""

    def __init__(self) -> None:
        self._sizes = dict.fromkeys(_PREDEFINED, 1)
        self._awaited: set[str] = set()

    def declare(self, name: str, is_parameter: bool, value: str | None, *source: str | None) -> None:
        if is_parameter or value is None:
            return  # Neither is ever read.
        inner = _REFERENCE.findall(value)
        size = len(value) + sum(self._sizes.get(reference, 0) for reference in inner)
        self._awaited.update(reference for reference in inner if reference not in self._sizes)
        # An entity that was used before it is declared was counted as empty, so it must be nearly so.
        if size > MAX_ENTITY or (name in self._awaited and (inner or size > 100)):
            raise ValueError(
                f"declares an entity, {name[:40]}, that could expand without bound. {_EXPAND_THEM}"
            )
        self._sizes.setdefault(name, size)

    def refuse_external(self, *source: str | None) -> int:
        raise ValueError(f"declares an entity that would read another file. {_EXPAND_THEM}")


def read(stream: io.BufferedReader, encoding: str, target: str | None = None) -> Iterator[Tree]:
    """The document's tree. An `encoding` other than UTF-8 overrules the declared one."""
    elements, entities = Elements(), _Entities()
    parser = expat.ParserCreate(namespace_separator="}")
    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, attributes: elements.start(
        _local(tag),
        ((_local(name), attributes[name]) for name in sorted(attributes, key=lambda name: "}" in name)),
    )
    parser.EndElementHandler = lambda tag: elements.end()
    parser.CharacterDataHandler = elements.text
    parser.EntityDeclHandler = entities.declare
    parser.ExternalEntityRefHandler = entities.refuse_external
    try:
        for block in _input(stream, encoding):
            try:
                parser.Parse(block)
            except ValueError as error:
                raise ValueError(f"line {parser.CurrentLineNumber}: {error}") from None
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError) as error:
        if "amplification" in str(error):
            raise ValueError(f"its entities expand too far ({error}). {_EXPAND_THEM}") from None
        raise ValueError(
            f"not well-formed XML ({error}). Fix it there, name its encoding with --encoding, "
            "or read a web page with --format html"
        ) from None
    yield elements.tree(target)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _input(stream: io.BufferedReader, encoding: str) -> Iterable[str | bytes]:
    # Expat cannot decode multi-byte encodings such as Shift JIS itself.
    if codec_name(encoding) != "utf-8":
        return blocks(stream, encoding)
    if declared := _DECLARED_ENCODING.match(stream.peek(200)):
        return blocks(stream, declared[1].decode())
    return iter(lambda: stream.read(BLOCK), b"")
