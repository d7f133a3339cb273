"""HTML: the elements that a browser would build, in document order, labelled with their tags."""

import io
import re
from collections.abc import Iterator

import webencodings
from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..streams import BLOCK, codec_name, undecodable, whole_text
from ..trees.source import Source
from ..trees.tree import Tree
from .markup import Elements

MAX_PAGE = 100_000_000
MAX_DEPTH = 200_000
TARGET_ATTRIBUTE = "data-node-target"

_DECLARED_ENCODING = re.compile(rb"(?is)<!--.*?(?:-->|\Z)|<meta\s[^<>]*?charset\s*=\s*[\"']?\s*([\w.:-]+)")
_CODE = ("script", "style")
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*)")
_NEEDS_NO_END = re.compile(
    "area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr|p|li|dd|dt|t[dhr]|option|r[pt]"
    "|path|circle|ellipse|rect|line|polyline|polygon|stop|use",
    re.IGNORECASE,
)
_DOCTYPE = re.compile(r"<!doctype[^>]*>", re.IGNORECASE)


def read(stream: io.BufferedReader, encoding: str, target: str = TARGET_ATTRIBUTE) -> Iterator[Tree]:
    """The page's tree. An `encoding` other than UTF-8 overrules the declared one."""
    text = _decoded(stream, encoding)
    _check_depth(text)
    document = LexborHTMLParser(text)
    elements = Elements()
    for node in _walk(document):
        if node is None:
            elements.end()
        elif node.is_element_node:
            elements.start(node.tag or "", ((name, value or "") for name, value in node.attributes.items()))
        elif node.is_text_node and node.parent and node.parent.tag not in _CODE:
            elements.text(node.text_content or "")
    tree = elements.tree(target.lower())
    tree.source = Source("html", original=(text, target.lower()))
    yield tree


def serialize(tree: Tree, previous: Tree | None) -> str:
    """The page that the tree was read from, less what was pruned, with each node's target as an attribute."""
    if previous is not None:
        raise ValueError("an html file holds one page. Write each page to a file of its own, or write jsonl")
    if not tree.source or tree.source.format != "html":
        raise ValueError("only a tree that was read from html can be written as html. Write jsonl instead")
    text, attribute = tree.source.original
    document = LexborHTMLParser(text)
    elements = [node for node in _walk(document) if node is not None and node.is_element_node]
    nodes = tree.source.nodes or range(len(elements))
    targets = None if tree.node_targets == tree.source.nodes else tree.node_targets
    if len(nodes) != len(tree):
        raise ValueError("its shape is no longer its page's. Write jsonl instead")
    for node, label, target in zip(nodes, tree.labels, targets or [None] * len(tree), strict=True):
        element = elements[node]
        if label not in (element.tag, str(target)):  # A relabelled tree has its predictions as labels too.
            raise ValueError("html cannot hold new labels. Give them as node_targets, or write jsonl")
        if target is not None:
            element.attrs[attribute] = str(target)
        elif targets and attribute in element.attrs:
            del element.attrs[attribute]
    for node in sorted(set(range(len(elements))).difference(nodes), reverse=True):
        elements[node].decompose()
    _declare_utf_8(document)
    # The doctype's identifiers decide how a browser parses and lays out the page.
    doctype = _DOCTYPE.search(text)
    return _DOCTYPE.sub(lambda own: (doctype or own)[0], document.html or "", count=1)


def _decoded(stream: io.BufferedReader, encoding: str) -> str:
    if codec_name(encoding) != "utf-8":
        return whole_text(stream, encoding, MAX_PAGE)
    if len(page := stream.read(MAX_PAGE + 1)) > MAX_PAGE:
        raise ValueError(f"over the limit of {MAX_PAGE:,} bytes. Split the page")
    # The web's names differ from Python's: there, iso-8859-1 means windows-1252.
    labels = (match[1].decode() for match in _DECLARED_ENCODING.finditer(page, 0, BLOCK) if match[1])
    declared = next(filter(None, map(webencodings.lookup, labels)), webencodings.UTF8)
    try:
        if declared.name.startswith("utf-"):
            return webencodings.decode(page, webencodings.UTF8, "strict")[0]
        return webencodings.decode(page, declared)[0]
    except UnicodeError:
        raise ValueError(undecodable(encoding)) from None


def _walk(document: LexborHTMLParser) -> Iterator[LexborNode | None]:
    """The nodes in document order, with None where an element ends."""
    waiting = [document.root]
    while waiting:
        yield (node := waiting.pop())
        if node is not None and node.is_element_node:
            waiting += [None, *reversed(list(node.iter(include_text=True)))]


def _check_depth(page: str) -> None:
    """The standard's parser takes time quadratic in the depth, and cannot be stopped, so count first."""
    if page.count("<") <= MAX_DEPTH:
        return
    depth = 0
    for tag in _TAG.finditer(page):
        if not _NEEDS_NO_END.fullmatch(tag[2]):
            depth = max(depth - 1, 0) if tag[1] else depth + 1
        if depth > MAX_DEPTH:
            raise ValueError(f"over the limit of {MAX_DEPTH:,} open elements. Close them, or split the page")


def _declare_utf_8(document: LexborHTMLParser) -> None:
    for meta in document.css("meta"):
        if (meta.attrs.get("charset") or "utf-8").lower() != "utf-8":
            meta.attrs["charset"] = "utf-8"
        elif (meta.attrs.get("http-equiv") or "").lower() == "content-type":
            content = meta.attrs.get("content") or ""
            meta.attrs["content"] = re.sub(
                r"(?i)(charset\s*=\s*[\"']?)(?!utf-8)[\w.:-]+", r"\1utf-8", content
            )
