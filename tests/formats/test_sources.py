import gzip
import io
import subprocess
import sys

import pytest
from format_samples import SAMPLES, make_files, read

from dgl_treelstm import Tree, read_trees, write_trees
from dgl_treelstm.formats import FORMATS


def test_every_format_has_a_sample():
    assert set(SAMPLES) == set(FORMATS)


def test_the_table_loads_no_parser():
    heavy = "{'numpy', 'scipy', 'torch', 'numba', 'selectolax', 'pyexpat'}"
    code = f"import sys, dgl_treelstm.formats; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("format", SAMPLES)
def test_open_files_and_standard_input(format, monkeypatch):
    text, trees = SAMPLES[format]
    for file in (io.StringIO(text), io.BytesIO(text.encode())):
        assert read_trees(file, format) == trees
        assert not file.closed
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()), "ascii"))
    assert read_trees("-", format) == trees


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("xml", '<?xml version="1.0" encoding="latin-1"?><a>é</a>'),
        ("html", "<meta charset=latin1><p>é"),
        ("python", "# coding: latin-1\n'é'"),
    ],
)
def test_text_that_is_decoded_already_is_not_decoded_again(format, text):
    assert Tree.parse(text, format).fields["name" if format == "python" else "text"][-1] == "é"


def test_an_open_files_name_tells_its_format(tmp_path):
    write_trees([Tree([-1], "a")], path := tmp_path / "a.jsonl.gz")
    for mode in ("rb", "rt"):
        with gzip.open(path, mode) as file:
            assert read_trees(file) == [Tree([-1], "a")]
    with pytest.raises(ValueError, match=r"<stream>: .*--format"):
        read_trees(io.StringIO("(a b)"))


@pytest.mark.parametrize(
    ("format", "lines"),
    [("brackets", [1, 3]), ("inex", [1, 2]), ("conllu", [1, 5]), ("jsonl", [1, 2]), ("xml", [None])],
)
def test_trees_know_where_they_came_from(format, lines):
    sources = [tree.source for tree in read(SAMPLES[format][0], format)]
    assert [(source.format, source.file[-6:], source.line) for source in sources] == [
        (format, "sample", line) for line in lines
    ]


def test_a_misnamed_target_is_noted():
    text = '{"tree": "(a b)", "label": 1}\n{"tree": "(a b)", "id": 1}\n{"tree": "(a b)", "target": 1, "x": 2}'
    misnamed, *others = (tree.source.missing_target for tree in read(text, "jsonl"))
    assert '"label"' in misnamed
    assert others == [None, None]


def test_misnamed_node_targets_are_noted():
    text = '{"tree": "(a b)", "tags": [1, 2]}\n{"tree": "(a b)", "words": ["b"]}'
    misnamed, other = (tree.source.missing_node_targets for tree in read(text, "jsonl"))
    assert ('"tags"' in misnamed, other) == (True, None)


def test_a_stray_file_beside_class_folders_is_named(tmp_path):
    make_files(tmp_path, {"pos/1.mrg": "(a b)", "neg/1.mrg": "(a b)", "notes.txt": ""})
    assert ["notes.txt" in tree.source.missing_target for tree in read_trees(tmp_path)] == [True, True]
    make_files(tmp_path, {"notes.txt": "to do"})
    with pytest.raises(ValueError, match=r"notes\.txt: .*beside the class folders"):
        read_trees(tmp_path)


def test_faulty_files_are_skipped_whole_and_listed(tmp_path):
    make_files(tmp_path, {"a.jsonl": '{"tree": "(a)"}', "b.jsonl": '{"tree": "(b)"}\n?', "c.jsonl": "?"})
    with pytest.raises(ValueError, match=r"b\.jsonl: line 2: .*--skip-faulty"):
        read_trees(tmp_path)
    with pytest.warns(UserWarning, match=r"skipped .*[bc]\.jsonl") as warned:
        assert read_trees(tmp_path, skip_faulty=True) == [Tree([-1], "a")]
    faults = []
    read_trees(tmp_path, skip_faulty=faults.append)
    assert len(faults) == len(warned) == 2
    with pytest.raises(ValueError, match="no file is left"):
        read_trees(tmp_path / "c.jsonl", skip_faulty=True)


def test_settings_and_pictures_beside_data_are_no_data(tmp_path):
    make_files(tmp_path, {"a.xml": "<a/>", "b.xml": "<b/>", "figure.svg": "<svg/>", "meta.json": "{}"})
    assert [tree.name for tree in read_trees(tmp_path)] == ["a.xml", "b.xml"]
    make_files(tmp_path, {"1.html": "<p>"})
    with pytest.raises(ValueError, match="holds html and json and xml"):
        read_trees(tmp_path)
