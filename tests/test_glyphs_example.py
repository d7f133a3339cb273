import gzip
import sys
from importlib import import_module
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
import yaml
from glyph_samples import random_strokes, write_font, write_ids
from matplotlib.image import imread

from dgl_treelstm import Tree, parse_ids

# Made-up sequences, under the first codes of the basic block.
SEQUENCES = map("".join, product("⿰⿱", "木口日言氵", "耳月土寸十田"))
PARTS = {chr(0x4E00 + number): sequence for number, sequence in enumerate(SEQUENCES)}


@pytest.fixture(autouse=True)
def examples_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")


def test_the_example_compares_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_ids(tmp_path / "IDS.TXT", PARTS)
    write_font("font.ttf", {name: random_strokes(name) for name in [*PARTS, *"lp"]})
    answers = [
        {"kanjiA": a, "kanjiB": b, "value": len(set(PARTS[a]) & set(PARTS[b]))}
        for number, (a, b) in enumerate(combinations(list(PARTS)[::5], 2))
        for _ in range(10 if number % 3 else 1)
    ]
    Path("kanjiexp_judgements.yaml.gz").write_bytes(gzip.compress(yaml.safe_dump_all(answers).encode()))
    monkeypatch.setattr(sys, "argv", ["glyphs.py", "--data", ".", "--quick", "--font", "font.ttf"])
    import_module("glyphs").main()
    rated, _, swapped, retrieved = capsys.readouterr().out.strip().split("\n\n")[:4]
    assert [len(table.splitlines()) for table in (rated, swapped, retrieved)] == [11, 10, 10]
    assert "| Cross | 100.00 |" in swapped and "| Child-Sum | 0.00 |" in swapped
    assert float(rated.split("| Tree edit distance |")[1].split("|")[0]) == pytest.approx(1)
    for picture in "glyph-neighbours.png", "glyph-map.png":
        assert imread(picture)[..., :3].min() < 0.5
    with pytest.raises(ValueError, match="not a font"):
        import_module("glyphs_pictures").find_font("IDS.TXT")


def test_ranks_of_look_alikes():
    places = {"己": 0, "已": 1, "巳": 3, "人": 3.5, "土": 1}
    trees = [parse_ids(name) for name in places]

    def measure(first, second):
        return abs(np.subtract.outer(*([places[tree.name] for tree in side] for side in (first, second))))

    ranks = import_module("glyphs_scores").look_alike_ranks(measure, trees)
    assert ranks == {"in the top ten": "4 of 4", "己已": "2, 2", "己巳": "3, 4"}


def test_the_search_for_code_beats_tf_idf(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["code_search.py", "--quick"])
    import_module("code_search").main()
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[-3:]]
    tf_idf, embedder, grouped = (float(row[-1]) for row in rows)
    assert tf_idf < embedder < grouped


def test_tree_edit_distance():
    measure = import_module("glyphs_baselines").EditDistance()
    # f(d(a c(b)) e) and f(c(d(a b)) e): c is deleted, and inserted higher up.
    first = [Tree([-1, 0, 1, 1, 3, 0], "fdacbe"), parse_ids("⿱口耳")]
    second = [Tree([-1, 0, 1, 2, 2, 0], "fcdabe"), parse_ids("⿱耳口"), parse_ids("耳"), parse_ids("⿱口耳")]
    sizes = np.add.outer([6, 3], [6, 3, 1, 3])
    np.testing.assert_allclose(measure(first, second) * sizes, [[2, 6, 6, 6], [6, 2, 2, 0]])
