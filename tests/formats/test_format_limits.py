import gzip
import subprocess
import sys
import tracemalloc

import pytest
from format_samples import SAMPLES, read, written

from dgl_treelstm import Tree
from dgl_treelstm.formats import conllu, iter_trees, markup, nesting

CAPPED_READER = """
import resource, sys
from dgl_treelstm import read_trees
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
try:
    read_trees(*sys.argv[1:])
except ValueError as error:
    print(error)
"""
DOUBLING = "".join(f"{chr(0x4E01 + n)}\t⿰{chr(0x4E00 + n) * 2}\n" for n in reversed(range(60)))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    ("format", "repeated", "limit"),
    [
        ("brackets", "(", "10,000,000 nodes"),
        ("inex", "a", "1,000,000 bytes"),
        ("jsonl", "1", "250,000,000 characters"),
        ("python", "a\n", "20,000,000 bytes"),
        pytest.param("ids", DOUBLING, "10,000 nodes", id="ids"),
    ],
)
def test_limits_are_refused_under_a_memory_cap(format, repeated, limit, tmp_path):
    # Gzip members may follow each other, so this small file holds two gigabytes.
    content = (
        gzip.compress(repeated.encode() * 2**20) * 2**11
        if format != "ids"
        else gzip.compress(repeated.encode())
    )
    (tmp_path / "huge.gz").write_bytes(content)
    command = [sys.executable, "-c", CAPPED_READER, tmp_path / "huge.gz", format]
    assert f"limit of {limit}" in subprocess.check_output(command, encoding="utf-8")


@pytest.mark.parametrize(
    ("format", "module"), [("brackets", nesting), ("inex", nesting), ("conllu", conllu), ("xml", markup)]
)
def test_the_node_limit_is_exact(format, module, monkeypatch):
    text, trees = SAMPLES[format]
    monkeypatch.setattr(module, "MAX_NODES", len(trees[0]))
    assert read(text, format) == trees
    monkeypatch.setattr(module, "MAX_NODES", len(trees[0]) - 1)
    with pytest.raises(ValueError, match=f"limit of {len(trees[0]) - 1} "):
        read(text, format)


@pytest.mark.parametrize("format", ["brackets", "inex", "jsonl", "conllu"])
def test_deep_and_wide_trees(format):
    size = 3_000 if format == "conllu" else 70_000
    trees = [Tree(range(-1, size), "a" * (size + 1)), Tree([-1] + [0] * size, "a" * (size + 1))]
    assert read(written(trees, format), format) == trees


@pytest.mark.parametrize("format", ["brackets", "inex", "jsonl", "conllu"])
def test_streaming_takes_less_memory_than_the_file(format, tmp_path):
    text = written([Tree([-1], ["a" * 5_000])], format)
    (tmp_path / "long").write_text((text.rstrip() if format == "brackets" else text) * 1_000)
    tracemalloc.start()
    count = sum(1 for _ in iter_trees(tmp_path / "long", format))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1_000
    assert peak < 2_000_000
