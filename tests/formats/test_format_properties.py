import json
from unittest.mock import patch

import pytest
from format_samples import SAMPLES, read, written
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_treelstm import Tree, streams

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

SYNTAX = [*"()$:_#\\ \t\n\r\xa0\ufeff\0{}[]<>&;^\"',01a木⿰⿲", "-LRB-", "-LRB", "\\u{", "\\u{110000}", "-1"]
awkward_text = st.lists(st.sampled_from(SYNTAX), max_size=4).map("".join) | st.text(max_size=3)
plain_text = st.text("ab$é木", min_size=1, max_size=3)
block_sizes = st.sampled_from([2, 11, streams.BLOCK])


@st.composite
def trees(draw, text):
    parents, ancestors = [-1], [0]
    for climb in draw(st.lists(st.integers(0, 3), max_size=9)):
        del ancestors[max(1, len(ancestors) - climb) :]
        parents.append(ancestors[-1])
        ancestors.append(len(parents) - 1)
    return Tree(parents, [draw(text) for _ in parents], draw(st.none() | text), draw(st.none() | text))


def read_in_blocks(content, format, block):
    with patch.object(streams, "BLOCK", block):
        return read(content, format)


@pytest.mark.parametrize(
    ("format", "text"),
    [("brackets", awkward_text), ("jsonl", awkward_text), ("inex", plain_text), ("conllu", plain_text)],
)
@seeded
@given(st.data(), block_sizes)
def test_what_is_written_reads_back_equal(format, text, data, block):
    forest = data.draw(st.lists(trees(text), max_size=3))
    assert read_in_blocks(written(forest, format), format, block) == forest


@pytest.mark.parametrize(("format", "annotation"), [("inex", "target"), ("conllu", "name")])
@seeded
@given(label=awkward_text, value=awkward_text)
def test_awkward_text_is_kept_or_refused(format, annotation, label, value):
    for tree in (Tree([-1], [label]), Tree([-1], "a", **{annotation: value})):
        try:
            text = written([tree], format)
        except ValueError as error:
            assert str(error).startswith("tree 1: ")
        else:
            (again,) = read(text, format)
            assert (again, getattr(again, annotation)) == (tree, getattr(tree, annotation))


def assert_trees_or_our_error(content, format, block=streams.BLOCK):
    try:
        forest = read_in_blocks(content, format, block)
    except ValueError as error:
        assert type(error) is ValueError
        assert "sample: " in str(error)
    else:
        assert [Tree(tree.parents, tree.labels) for tree in forest] == forest


insertions = st.sampled_from(SYNTAX).map(str.encode) | st.binary(max_size=2)
edits = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 4), insertions), min_size=1, max_size=4)


@pytest.mark.parametrize("format", SAMPLES)
@seeded
@given(edits, block_sizes)
def test_a_damaged_file_gives_trees_or_our_error(format, edits, block):
    content = bytearray(SAMPLES[format][0].encode())
    for at, removed, added in edits:
        at %= len(content) + 1
        content[at : at + removed] = added
    assert_trees_or_our_error(content, format, block)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | awkward_text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(plain_text, inner, max_size=1),
    max_leaves=4,
)


@seeded
@given(
    st.sampled_from(
        ["parents", "labels", "name", "target", "node_targets", "features", "fields", "dependency"]
    ),
    json_values,
)
def test_any_json_value_gives_a_tree_or_our_error(key, value):
    assert_trees_or_our_error(json.dumps({"parents": [-1], "labels": ["a"], key: value}), "jsonl")
