import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_treelstm import read_vectors
from dgl_treelstm.formats.vectors import write_vectors

ROWS = [("the", [0.5, -1, 2]), ("café", [1, 2, 3]), ("the", [9, 9, 9]), ("\xa0", [4, 5, 6]), ("7", [0, 0, 1])]
TABLE = dict(reversed(ROWS))
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in ROWS)
RECORDS = [word.encode() + b" " + np.array(vector, "<f4").tobytes() for word, vector in ROWS]
FILES = {
    "glove.txt": GLOVE.encode(),
    "glove.txt.gz": gzip.compress(GLOVE.encode()),
    "tabs.txt": GLOVE.replace(" ", "\t").rstrip().encode(),
    "word2vec.txt": ("5 3\n" + GLOVE).encode(),
    "windows.txt": ("\ufeff5 3\n\n" + GLOVE).replace("\n", " \r\n").encode(),
    "word2vec.bin": b"5 3\n" + b"\n".join(RECORDS) + b"\n",
    "packed.gz": gzip.compress(b"5 3\n" + b"".join(RECORDS)),
}


def table(path, content, *words, **options):
    path.write_bytes(content)
    vectors = read_vectors(path, *words, **options)
    assert all(vector.dtype == np.float32 for vector in vectors.values())
    return {word: vector.tolist() for word, vector in vectors.items()}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_table(name, tmp_path):
    assert table(tmp_path / name, FILES[name]) == TABLE
    assert table(tmp_path / name, FILES[name], iter(["café", "absent"])) == {"café": [1, 2, 3]}


def test_a_token_with_spaces(tmp_path):
    content = b". . . 1 2\n. 3 4\n"
    assert table(tmp_path / "v", content) == {". . .": [1, 2], ".": [3, 4]}
    assert table(tmp_path / "v", content, ["."]) == {".": [3, 4]}
    assert table(tmp_path / "v", content, [". . ."]) == {". . .": [1, 2]}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding(encoding, tmp_path):
    content = ("5 3\n" + GLOVE).encode(encoding)
    assert table(tmp_path / "v", content, encoding=encoding) == TABLE
    with pytest.raises(ValueError, match="--encoding"):
        table(tmp_path / "v", content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"just words\n", "line 1: vectors of 0"),
        (b"a 1 2\nb 1\n", "line 2: 1 numbers, where 2"),
        (b"a 1 2\nb 0.1 0.2 0.3\n", "line 2: 3 numbers, where 2"),
        (b"a 1 2\nb 1 x\n", "line 2: does not end in 2 numbers"),
        (b"a 1 2\nb 1 1e99\n", "line 2: 'b' has NaN or infinity"),
        (b"3 2\na 1 2\n", "promises 3 vectors, but the file has 1"),
        (FILES["word2vec.bin"][:-5], "promises 5 vectors, but the file has 4"),
        (b"1 99999999999\na \0\0", "not 1 to 100,000"),
    ],
)
def test_faults(content, message, tmp_path):
    with pytest.raises(ValueError, match=f"vectors.txt: .*{message}"):
        table(tmp_path / "vectors.txt", content)


def test_memory_follows_the_words_kept(tmp_path):
    (tmp_path / "v").write_text("".join(f"w{n}{' 0.25' * 200}\n" for n in range(10_000)))
    tracemalloc.start()
    vectors = read_vectors(tmp_path / "v", ["w9999"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(vectors) == ["w9999"]
    assert peak < 1_000_000


def test_written_vectors_read_back_exactly(tmp_path):
    names, array = ["森", "my file.py", "12"], np.random.default_rng(0).normal(size=(3, 900)).astype("f")
    write_vectors(tmp_path / "v", names, array)
    content = (tmp_path / "v").read_bytes()
    assert content.startswith(b"3 900\n")
    assert table(tmp_path / "v", content) == dict(zip(names, array.tolist(), strict=True))


@pytest.mark.parametrize("names", [[""], ["a\nb"], ["a  b"], ["a 0.5"], ["a", "b"]])
def test_names_that_cannot_be_written(names, tmp_path):
    with pytest.raises(ValueError, match="name"):
        write_vectors(tmp_path / "v", names, [[1.0]])
    assert not list(tmp_path.iterdir())


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 80), st.integers(0, 9), st.binary(max_size=5))
def test_a_damaged_file_gives_a_table_or_our_error(tmp_path_factory, name, at, removed, added):
    path = tmp_path_factory.getbasetemp() / name
    try:
        vectors = table(path, FILES[name][:at] + added + FILES[name][at + removed :])
    except ValueError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(set(map(len, vectors.values()))) <= 1
