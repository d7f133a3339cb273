import gzip
import subprocess
import sys

import pytest
from format_samples import SAMPLES, make_files, read

from dgl_treelstm import Tree, read_trees, streams, write_trees
from dgl_treelstm.formats import format_of, iter_trees

each_format = pytest.mark.parametrize("format", SAMPLES)

VARIATIONS = {
    "plain": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text + "\n\n",
    "no final newline": str.rstrip,
}


@each_format
@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("block", [1, 7, streams.BLOCK])
def test_ordinary_variations_give_the_same_trees(format, variation, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    text, trees = SAMPLES[format]
    assert read(VARIATIONS[variation](text), format) == trees


@each_format
def test_a_gzipped_file_in_a_folder_with_spaces_and_other_scripts(format, tmp_path):
    text, trees = SAMPLES[format]
    path = tmp_path / "мои деревья" / "樹 1.GZ"
    path.parent.mkdir()
    path.write_bytes(gzip.compress(text.encode()))
    assert read_trees(path, format) == read_trees(str(path.parent), format) == trees


@pytest.mark.parametrize("content", [b"(a b)", gzip.compress(b"(a b)" * 99, mtime=0)[:-9]])
def test_a_broken_gzip_file(content, tmp_path):
    (tmp_path / "a.mrg.gz").write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.mrg\.gz: not a whole gzip file"):
        read_trees(tmp_path / "a.mrg.gz")


@pytest.mark.parametrize("format", sorted(set(SAMPLES) - {"python"}))
def test_another_encoding_needs_the_option(format):
    text, trees = SAMPLES[format]
    assert read(text.encode("gb18030"), format, encoding="gb18030") == trees
    with pytest.raises(ValueError, match=r"sample: .*--encoding"):
        read(text.encode("gb18030"), format)


def test_an_undecodable_byte_is_placed():
    with pytest.raises(ValueError, match="line 20001: the text is not utf-8"):
        read(b"(a b)\n" * 20_000 + b"(a \xff)\n", "brackets")


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "hex"}, {"column": "lemma"}, {"format": "csv"}]
)
def test_unknown_options(options):
    with pytest.raises(ValueError, match=f"unknown {next(iter(options))}"):
        read("(a b)", **{"format": "brackets", **options})


def test_suffixes_name_formats():
    assert {format_of(name) for name in ("a.MRG", "a.ptb", "a.tree", "a.trees", "a.txt.gz")} == {"brackets"}
    assert [format_of(f"a.{end}") for end in ("conllu", "jsonl", "Xml", "py")] == [
        "conllu",
        "jsonl",
        "xml",
        "python",
    ]
    with pytest.raises(ValueError, match=r"a\.dat: .*--format"):
        format_of("a.dat")


@each_format
@pytest.mark.parametrize("expected", ["brackets", "inex", "conllu", "jsonl", "xml", "ids"])
def test_a_file_in_another_format_is_refused(format, expected):
    text, trees = SAMPLES[format]
    if format == expected:
        assert read(text, expected) == trees
    else:
        with pytest.raises(ValueError, match=r"sample: .*--format"):
            read(text, expected)


def test_a_missing_path_is_both_kinds_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere") as caught:
        iter_trees(tmp_path / "nowhere")
    assert isinstance(caught.value, ValueError)


def test_a_folder_is_read_in_order_without_other_files(tmp_path):
    ignored = dict.fromkeys(["README.txt", "LICENSE", "a.pdf", ".a.mrg", ".git/a.mrg"], "not a tree")
    make_files(tmp_path, {"c.mrg": "(x 3)", "b/deep/a.txt": "(x 2)", "a.mrg": "(x 1)", **ignored})
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert [(tree.leaves(), tree.target) for tree in read_trees(tmp_path)] == [([n], None) for n in "123"]


def test_subfolders_are_classes(tmp_path):
    make_files(tmp_path, {"spam/old/1.xml": "<a/>", "ham/2.xml": "<b/>", "README.md": "Mail"})
    named = [(tree.name, tree.target) for tree in read_trees(tmp_path)]
    assert named == [("ham/2.xml", "ham"), ("spam/old/1.xml", "spam")]


def test_a_trees_own_target_beats_its_folder(tmp_path):
    make_files(tmp_path, {"a/1.jsonl": '{"tree": "(x y)", "target": 0}', "b/1.jsonl": '{"tree": "(x y)"}'})
    assert [tree.target for tree in read_trees(tmp_path)] == [0, "b"]


def test_a_folder_of_several_formats_or_none_needs_the_option(tmp_path):
    with pytest.raises(ValueError, match="holds no xml files"):
        read_trees(tmp_path, "xml")
    make_files(tmp_path, {"a.xml": "<a/>", "b.mrg": "(b c)"})
    with pytest.raises(ValueError, match=r"brackets and xml.*--format"):
        read_trees(tmp_path)
    assert read_trees(tmp_path, "xml") == [Tree([-1], "a")]


@pytest.mark.parametrize("name", ["a.mrg", "a.jsonl.gz", "a.conllu"])
def test_a_failed_write_leaves_the_old_file_whole(name, tmp_path):
    def failing():
        yield Tree([-1], ["new"])
        raise KeyboardInterrupt

    write_trees(iter([Tree([-1], ["old"])]), tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        write_trees(failing(), tmp_path / name)
    assert read_trees(tmp_path / name) == [Tree([-1], ["old"])]
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_writing_through_a_link_keeps_the_link_and_the_mode(tmp_path):
    (tmp_path / "real.mrg").touch(0o600)
    (tmp_path / "link.mrg").symlink_to("real.mrg")
    write_trees([Tree([-1], "a")], tmp_path / "link.mrg")
    assert (tmp_path / "real.mrg").read_text() == "(a)\n"
    assert (tmp_path / "real.mrg").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "format"), [("absent/a.mrg", None), ("", "jsonl"), ("a.xml", None)])
def test_bad_output_paths(name, format, tmp_path):
    with pytest.raises(ValueError, match="cannot write"):
        write_trees([], tmp_path / name, format)


def test_reading_and_drawing_do_not_import_the_heavy_libraries():
    code = (
        "import sys; from dgl_treelstm import read_trees, read_vectors, draw, clean_treebank;"
        "print(sorted({'torch', 'dgl', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
