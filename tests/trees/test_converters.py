import ast

import networkx as nx
import nltk
import pytest
import tree_sitter
import tree_sitter_python
from spacy.tokens import Doc
from spacy.vocab import Vocab

from dgl_treelstm import Tree
from dgl_treelstm.trees.converters import from_ast, from_nested, from_nltk, from_spacy, from_tree_sitter
from dgl_treelstm.trees.forest import as_trees

DEEP = 5_000


def parsed_doc():
    return Doc(
        Vocab(),
        words=["Old", "dogs", "bite", "Run"],
        heads=[1, 2, 2, 3],
        deps=["amod", "nsubj", "ROOT", "ROOT"],
        pos=["ADJ", "NOUN", "VERB", "VERB"],
        morphs=["", "Number=Plur", "", ""],
    )


def sitter_tree(source):
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_python.language())).parse(source)


def test_nltk_trees_equal_those_read_from_the_same_text():
    text = "( (S (NP (-LRB- -LRB-) cats) (VP sleep)))"
    assert from_nltk(nltk.Tree.fromstring(text)) == Tree.parse(text)
    assert from_nltk(nltk.ParentedTree.fromstring(text)) == Tree.parse(text)


def test_nltk_chunks():
    tree = from_nltk(nltk.Tree("S", [nltk.Tree("NP", [("cats", "NNS")]), ("sleep", "VBP")]))
    assert (tree.words(), tree.fields) == (["cats", "sleep"], {"tag": [None, None, "NNS", "VBP"]})


def test_spacy_documents_and_spans():
    doc = parsed_doc()
    whole = from_spacy(doc)
    assert (whole, whole.dependency) == (Tree([1, 2, -1, 2], ["Old", "dogs", "bite", "Run"]), True)
    assert [column[1] for column in whole.fields.values()] == [None, "NOUN", None, "Number=Plur", "nsubj"]
    assert [from_spacy(sentence).parents for sentence in doc.sents] == [[1, 2, -1], [-1]]
    assert from_spacy(doc[:2]).parents == [1, -1]
    with pytest.raises(ValueError, match="not parsed"):
        from_spacy(Doc(Vocab(), words=["a", "b"]))


def test_tree_sitter():
    parsed = sitter_tree("é + 1".encode())
    tree = from_tree_sitter(parsed)
    assert tree == from_tree_sitter(parsed.root_node)
    assert (tree.leaves(), tree.fields["text"][-3:]) == (["identifier", "+", "integer"], ["é", None, "1"])
    assert from_tree_sitter(parsed, named_only=True).leaves() == ["identifier", "integer"]


def test_python_names_and_literals():
    tree = from_ast(ast.parse("import os as o\ndef f(x):\n global g\n return x.y(k='s', n=None) + 0x10"))
    assert list(filter(None, tree.fields["name"])) == ["os o", *"fxgyxksn", "None", "16"]


def test_nested_objects_without_keys():
    tree = from_nested({"id": 1, "user": {"name": "a"}, "items": [{"n": 2}, [3, None]], "tags": ["x", "y"]})
    assert tree == Tree([-1, 0, 0, 0, 3], ["object", "user", "items", "items", "3"])
    assert {name: column[0] for name, column in tree.fields.items() if column[0]} == {"id": 1, "tags": "x y"}
    assert from_nested({"name": "a", "children": [{"name": "b"}]}) == Tree([-1, 0], "ab")


def test_nested_children_under_several_keys():
    obj = {"right": {"op": "b"}, "op": "-", "left": {"op": "a", "at": {"line": 3}}}
    tree = from_nested(obj, ["left", "right"], "op")
    assert (tree, tree.fields) == (Tree([-1, 0, 0], "-ab"), {"at.line": [None, 3, None]})


def test_nested_faults():
    shared = {"op": "x"}
    assert len(from_nested({"op": "+", "args": [shared, shared]}, "args", "op")) == 3
    shared["args"] = [shared]
    with pytest.raises(ValueError, match="contains itself"):
        from_nested(shared, "args", "op")
    with pytest.raises(ValueError, match=r"no key 'Op'.*'op'"):
        from_nested({"op": "x"}, "args", "Op")
    with pytest.raises(ValueError, match="seem to be under 'args'"):
        from_nested({"op": "-", "args": [{"op": "x"}]}, "arg", "op")


def test_no_converter_recurses():
    in_nltk, in_ast, nested = nltk.Tree("a", []), ast.Pass(), {}
    for _ in range(DEEP):
        in_nltk, in_ast, nested = nltk.Tree("a", [in_nltk]), ast.Expr(in_ast), {"a": nested}
    assert len(from_nltk(in_nltk)) == len(from_ast(in_ast)) == len(from_nested(nested)) == DEEP + 1
    assert from_tree_sitter(sitter_tree(b"-" * DEEP + b"1")).labels.count("unary_operator") == DEEP


@pytest.mark.parametrize(
    ("make", "converter"),
    [
        (lambda: nltk.Tree.fromstring("(S a)"), "from_nltk"),
        (parsed_doc, "from_spacy"),
        (lambda: parsed_doc()[:2], "from_spacy"),
        (lambda: ast.parse("a"), "from_ast"),
        (lambda: sitter_tree(b"a").root_node, "from_tree_sitter"),
        (lambda: {"a": 1}, "from_nested"),
        (lambda: "(S a)", "Tree.parse"),
        (lambda: nx.path_graph(2), "from_networkx"),
    ],
)
def test_other_libraries_trees_are_met_with_their_converter(make, converter):
    for given in (make(), [make()]):
        with pytest.raises(ValueError, match=converter):
            as_trees(given)
