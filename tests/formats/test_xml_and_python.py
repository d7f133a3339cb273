import ast

import pytest
from format_samples import read

from dgl_treelstm import Tree
from dgl_treelstm.formats.python import from_ast


def test_xml_gives_elements_only():
    text = """<?xml version="1.0"?><?style x?><!-- <no/> -->
        <a xmlns="urn:a" xmlns:p="urn:p" k="v">text &amp; <p:b><![CDATA[<no/>]]><?pi?></p:b><c/></a>"""
    assert read(text, "xml") == [Tree([-1, 0, 0], "abc")]


@pytest.mark.parametrize(("encoding", "tag"), [("ISO-8859-1", "é"), ("Shift_JIS", "木"), ("UTF-16", "木")])
def test_xml_declares_its_encoding(encoding, tag):
    text = f'<?xml version="1.0" encoding="{encoding}"?><{tag}/>'
    assert read(text.encode(encoding), "xml") == [Tree([-1], [tag])]


def test_an_entity_bomb_is_refused():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    with pytest.raises(ValueError, match="line 1: declares an entity"):
        read(f'<!DOCTYPE a [<!ENTITY e0 "<b/>">{entities}]><a>&e12;</a>', "xml")


def test_nothing_external_is_read(tmp_path):
    outside = tmp_path / "outside.dtd"
    outside.write_text('<!ENTITY e "<leaked/>">')
    assert read(f'<!DOCTYPE a SYSTEM "{outside.as_uri()}"><a>&e;</a>', "xml") == [Tree([-1], "a")]
    with pytest.raises(ValueError, match="declares an entity"):
        read(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{outside.as_uri()}">]><a>&e;</a>', "xml")


def test_malformed_xml_names_the_line():
    with pytest.raises(ValueError, match="mismatched tag: line 2"):
        read("<a>\n<b></a>", "xml")


def test_deep_xml():
    assert read("<a>" * 20_000 + "</a>" * 20_000, "xml")[0].parents == list(range(-1, 19_999))


def test_a_reused_operator_is_a_node_at_each_use():
    assert from_ast(ast.parse("a + b + c", mode="eval").body) == Tree(
        [-1, 0, 1, 2, 1, 1, 5, 0, 0, 8],
        ["BinOp", "BinOp", "Name", "Load", "Add", "Name", "Load", "Add", "Name", "Load"],
    )


def test_python_is_decoded_as_python_does_and_without_warnings():
    (tree,) = read("# coding: latin-1\n'é\\d'\n".encode("latin-1"), "python")
    assert (tree.labels, tree.name) == (["Module", "Expr", "Constant"], "sample")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"a = 1\ndef (", "line 2: "),
        (b"a\0", "null bytes"),
        (b"'\xe9'", "utf-8"),
        (b"-" * 20_000 + b"1", "deeply"),
    ],
    ids=["syntax", "null", "encoding", "deep"],
)
def test_python_faults(source, message):
    with pytest.raises(ValueError, match=f"sample: .*{message}"):
        read(source, "python")


def test_xml_text_and_attributes_are_fields():
    (tree,) = read('<a xmlns:p="urn:p" p:k="1">one <b k="2" text="t">two</b>\n three</a>', "xml")
    assert tree.fields == {"text": ["one three", "two"], "k": ["1", "2"], "@text": [None, "t"]}


def test_harmless_entities_are_expanded():
    declared = '<!DOCTYPE a [<!ENTITY n "urn:x"><!ENTITY both "<b>&n;</b>&amp;">]>'
    (tree,) = read(declared + '<a k="&n;">&both;</a>', "xml")
    assert tree.fields == {"text": ["&", "urn:x"], "k": ["urn:x", None]}


def test_a_bomb_declared_backwards_or_spread_out_is_refused():
    backwards = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(12))
    for entities, body in ((backwards, "&e0;"), (f'<!ENTITY e "{"x" * 50_000}">', "&e;" * 50_000)):
        with pytest.raises(ValueError, match="expand"):
            read(f"<!DOCTYPE a [{entities}]><a>{body}</a>", "xml")
