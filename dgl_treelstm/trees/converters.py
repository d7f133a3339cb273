"""Trees from other libraries' objects. None of those libraries is imported, and nothing recurses."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from sys import intern
from typing import Any

from .cleaning import unescaped_word
from .columns import filled_in
from .nested import Nested
from .tree import MAX_NODES, Tree

Description = tuple[Any, Mapping[str, Any], Sequence[Any]]  # a node's label, fields and children

_CONVERTERS = {
    "nltk": "from_nltk(tree)",
    "spacy": "from_spacy(doc)",
    "tree_sitter": "from_tree_sitter(node)",
    "ast": "from_ast(node)",
    "networkx": "from_networkx(graph)",
}
_SPACY_FIELDS = {"lemma": "lemma_", "upos": "pos_", "xpos": "tag_", "feats": "morph", "deprel": "dep_"}


def converter_for(value: object) -> str | None:
    """The call that makes a `Tree` of such a value, if there is one."""
    for kind in type(value).__mro__:
        if converter := _CONVERTERS.get(kind.__module__.partition(".")[0].lstrip("_")):
            return converter
    if isinstance(value, Mapping):
        return "from_nested(obj)"
    return "Tree.parse(text), or read_trees(path) for a file" if isinstance(value, str) else None


def unfold(root: Any, describe: Callable[[Any], Description]) -> Tree:
    """The tree that `describe` spells out from `root` down, numbered in reading order."""
    parents: list[int] = []
    labels: list[Any] = []
    fields: dict[str, dict[int, Any]] = defaultdict(dict)
    waiting = [(root, -1)]
    while waiting:
        item, parent = waiting.pop()
        label, values, children = describe(item)
        if (node := len(labels)) + len(waiting) + len(children) >= MAX_NODES:
            raise ValueError(f"the tree passes the limit of {MAX_NODES:,} nodes. Split it")
        parents.append(parent)
        labels.append(label)
        for name, value in values.items():
            if value is not None:
                fields[name][node] = value
        waiting += [(child, node) for child in reversed(children)]
    return Tree(parents, labels, fields=filled_in(fields, len(labels)))


def from_ast(node: ast.AST) -> Tree:
    """A Python syntax tree, labelled with the names of the `ast` classes.

    The field `name` holds identifiers, attribute names and literals, as text. An object that `ast`
    reuses becomes a node at each use.

    >>> from_ast(ast.parse("cat.age + 1", mode="eval").body).fields
    {'name': [None, 'age', 'cat', None, None, None, '1']}
    """
    _require(isinstance(node, ast.AST), node, "from_ast takes a node, as from ast.parse(source)")
    tree = unfold(node, _describe_ast)
    tree.fields.setdefault("name", [None] * len(tree))
    return tree


def _describe_ast(node: ast.AST) -> Description:
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        return type(node).__name__, {"name": _literal(node.value)}, ()
    names, children = [], []
    for key, value in ast.iter_fields(node):
        for item in value if isinstance(value, list) else (value,):
            if isinstance(item, ast.AST):
                children.append(item)
            elif isinstance(item, str) and key != "type_comment":
                names.append(item)
    return type(node).__name__, {"name": " ".join(names)} if names else {}, children


def _literal(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 2000:
        return hex(value)  # Python may refuse to write it in decimal.
    return value if isinstance(value, str) else repr(value)


def from_nltk(tree: Any) -> Tree:
    """An `nltk.Tree`, as the format `brackets` would read it.

    So an unlabelled wrapper is dropped, and the word `-LRB-` becomes `(`. A chunker's leaf `(word, tag)`
    becomes the word, with the field `tag`.
    """
    _require(_is_nltk_tree(tree), tree, "from_nltk takes an nltk.Tree")
    if tree.label() == "" and len(tree) == 1 and _is_nltk_tree(tree[0]):
        tree = tree[0]
    return unfold(tree, _describe_nltk)


def _is_nltk_tree(value: Any) -> bool:
    return isinstance(value, list) and hasattr(value, "label")


def _describe_nltk(node: Any) -> Description:
    if _is_nltk_tree(node):
        return str(node.label()), {}, list(node)
    word, tag = node if isinstance(node, tuple) and len(node) == 2 else (node, None)
    return unescaped_word(word) if isinstance(word, str) else word, {"tag": tag}, ()


def from_spacy(doc: Any) -> Tree:
    """The dependency tree of a parsed spaCy `Doc` or `Span`, with the fields that conllu gives.

    Several sentences make one tree, as several roots do in `Tree.from_heads`. For a tree each, convert
    the spans of `doc.sents`.
    """
    _require(hasattr(doc, "doc") and isinstance(doc, Iterable), doc, "from_spacy takes a Doc or a Span")
    tokens = list(doc)
    if len(tokens) > 1 and not any(token.has_head() for token in tokens):
        raise ValueError("the text is not parsed: run it through a spaCy pipeline that has a parser")
    number = {token.i: word for word, token in enumerate(tokens, 1)}
    heads = [0 if token.head.i == token.i else number.get(token.head.i, 0) for token in tokens]
    fields = {
        name: [intern(str(getattr(token, attribute))) or None for token in tokens]
        for name, attribute in _SPACY_FIELDS.items()
    }
    return Tree.from_heads(heads, [token.text for token in tokens], fields)


def from_tree_sitter(node: Any, *, named_only: bool = False) -> Tree:
    """A tree-sitter `Tree` or `Node`, labelled with the nodes' types.

    The field `text` holds the source of named leaves, such as identifiers and literals. With
    `named_only`, keywords, operators and punctuation are left out.
    """
    node = getattr(node, "root_node", node)
    _require(hasattr(node, "named_children"), node, "from_tree_sitter takes a tree-sitter Tree or Node")

    def describe(node: Any) -> Description:
        text = node.text if node.is_named and not node.named_child_count else None
        fields = {"text": text.decode(errors="replace")} if text else {}
        return intern(node.type), fields, node.named_children if named_only else node.children

    return unfold(node, describe)


def from_nested(
    obj: Any, children: str | Iterable[str] | None = None, label: str | None = None, target: str | None = None
) -> Tree:
    """The tree in nested dicts and lists, such as JSON. A dict's other plain values become its fields.

    Without `children` and `label`, PostgreSQL's plans and dicts with a key `children` are read by
    their usual keys. In anything else every dict is a node, labelled with the key that it lies under.

    Args:
        obj: the root, which may be wrapped as in EXPLAIN's `[{"Plan": ...}]`.
        children: the key, or keys, under which a node has a child or a list of them.
        label: the key that holds a node's label.
        target: the key, in the root or its wrapper, that holds the tree's target. It is no field.

    >>> from_nested({"op": "+", "args": [{"op": "x", "unit": "m"}, 2]}, "args", "op").labels
    ['+', 'x', '2']
    """
    _require(isinstance(obj, Mapping | list | tuple), obj, "from_nested takes a dict or a list")
    nested = Nested(obj, children, label, target)
    tree = unfold(nested.root, nested.describe)
    tree.target = nested.target
    return tree


def _require(holds: bool, value: object, rule: str) -> None:
    if not holds:
        advice = f": use {converter}" if (converter := converter_for(value)) else ""
        raise ValueError(f"{rule}, not a {type(value).__name__}{advice}")
