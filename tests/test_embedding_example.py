import gzip
import sys
from importlib import import_module
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
import yaml
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from glyph_samples import write_ids
from matplotlib.image import imread

from dgl_treelstm import Tree, parse_ids

# Made-up sequences, under the first codes of the basic block.
SEQUENCES = map("".join, product("⿰⿱", "木口日言氵", "耳月土寸十田"))
PARTS = {chr(0x4E00 + number): sequence for number, sequence in enumerate(SEQUENCES)}


@pytest.fixture(autouse=True)
def examples_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")


def write_font(path):
    """Every character is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    pen.lineTo((500, 800))
    pen.lineTo((900, 0))
    pen.closePath()
    builder, glyphs = FontBuilder(1000), [".notdef", "triangle"]
    builder.setupGlyphOrder(glyphs)
    builder.setupCharacterMap(dict.fromkeys(map(ord, [*PARTS, *"lp"]), "triangle"))
    builder.setupGlyf(dict.fromkeys(glyphs, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 100)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    builder.setupPost()
    builder.save(path)


def test_the_example_compares_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_ids(tmp_path / "IDS.TXT", PARTS)
    write_font("font.ttf")
    answers = [
        {"kanjiA": a, "kanjiB": b, "value": len(set(PARTS[a]) & set(PARTS[b]))}
        for number, (a, b) in enumerate(combinations(list(PARTS)[::5], 2))
        for _ in range(10 if number % 3 else 1)
    ]
    Path("kanjiexp_judgements.yaml.gz").write_bytes(gzip.compress(yaml.safe_dump_all(answers).encode()))
    monkeypatch.setattr(sys, "argv", ["glyphs.py", "--data", ".", "--quick", "--font", "font.ttf"])
    import_module("glyphs").main()
    rated, swapped, retrieved = capsys.readouterr().out.strip().split("\n\n")[:3]
    assert [len(table.splitlines()) for table in (rated, swapped, retrieved)] == [8, 8, 8]
    assert "| Cross | 100.00 |" in swapped and "| Child-Sum | 0.00 |" in swapped
    assert float(rated.split("| Tree edit distance |")[1].split("|")[0]) == pytest.approx(1)
    for picture in "glyph-neighbours.png", "glyph-map.png":
        assert imread(picture)[..., :3].min() < 0.5
    with pytest.raises(ValueError, match="not a font"):
        import_module("glyphs_pictures").find_font("IDS.TXT")


def test_tree_edit_distance():
    measure = import_module("glyphs_baselines").EditDistance()
    # f(d(a c(b)) e) and f(c(d(a b)) e): c is deleted, and inserted higher up.
    first = [Tree([-1, 0, 1, 1, 3, 0], "fdacbe"), parse_ids("⿱口耳")]
    second = [Tree([-1, 0, 1, 2, 2, 0], "fcdabe"), parse_ids("⿱耳口"), parse_ids("耳"), parse_ids("⿱口耳")]
    sizes = np.add.outer([6, 3], [6, 3, 1, 3])
    np.testing.assert_allclose(measure(first, second) * sizes, [[2, 6, 6, 6], [6, 2, 2, 0]])
