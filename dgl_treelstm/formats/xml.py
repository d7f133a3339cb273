"""XML: a document's elements, labelled with their local names."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from sys import intern

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from ..streams import BLOCK, blocks, codec_name
from ..trees.tree import MAX_NODES, Tree

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*\sencoding\s*=\s*[\"']([\w.-]+)")


class _Elements:
    """Takes the parser's events, and keeps the shape alone."""

    def __init__(self) -> None:
        self.parents: list[int] = []
        self.labels: list[str] = []
        self.current = -1

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self.labels) == MAX_NODES:
            raise ValueError(f"over the limit of {MAX_NODES:,} elements. Split the document")
        self.parents.append(self.current)
        self.current = len(self.labels)
        self.labels.append(intern(tag.rpartition("}")[2]))

    def end(self, tag: str) -> None:
        self.current = self.parents[self.current]


def read(stream: io.BufferedReader, encoding: str) -> Iterator[Tree]:
    """The document's tree. An `encoding` other than UTF-8 overrules the declared one."""
    elements = _Elements()
    parser = DefusedXMLParser(target=elements)
    parser.entity = defaultdict(str)  # Entities from an external DTD, which is never fetched, stand for text.
    try:
        for block in _input(stream, encoding):
            parser.feed(block)
        parser.close()
    except DefusedXmlException:
        raise ValueError(
            f"line {parser.parser.CurrentLineNumber}: declares an entity, which could expand without bound "
            "or read other files. Expand the entities first, for example with xmllint --noent --dropdtd"
        ) from None
    except (ParseError, LookupError) as error:
        raise ValueError(
            f"not well-formed XML ({error}). Fix it there, or name its encoding with --encoding"
        ) from None
    yield Tree(elements.parents, elements.labels)


def _input(stream: io.BufferedReader, encoding: str) -> Iterable[str | bytes]:
    # Expat cannot decode multi-byte encodings such as Shift JIS itself.
    if codec_name(encoding) != "utf-8":
        return blocks(stream, encoding)
    if declared := _DECLARED_ENCODING.match(stream.peek(200)):
        return blocks(stream, declared[1].decode())
    return iter(lambda: stream.read(BLOCK), b"")
