"""Learning from a font, and the search among common characters."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from glyph_samples import PARTS, random_strokes, write_font, write_ids

from dgl_treelstm import Tree, TreeEmbedder, load, parse_ids
from dgl_treelstm.cli import main
from dgl_treelstm.formats.ids import expand_all
from dgl_treelstm.tasks.embedder.characters import common_characters
from dgl_treelstm.tasks.embedder.shapes import Font, shapes

SMALL = {"hidden_size": 16, "embedding_size": 8, "epochs": 1}
# Pairs that look alike in the font and share nothing in their sequences.
LOOK_ALIKES = "己已", "人時", "口海"
TABLE = PARTS | {atom: atom for atom in "己已人"} | dict.fromkeys("未末𣎴", "⿻一木")
TREES = list(expand_all(TABLE))
LACKING = "晤𠱾𣎴"
STROKES = {name: random_strokes(name) for name in TABLE if name not in LACKING}
STROKES |= {second: [*STROKES[first], (450, 450, 60, 60)] for first, second in LOOK_ALIKES}


@pytest.fixture
def font(tmp_path):
    return write_font(tmp_path / "bars.ttf", STROKES)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Saved and loaded, with its font gone."""
    folder = tmp_path_factory.mktemp("font")
    font = write_font(folder / "bars.ttf", STROKES)
    TreeEmbedder(font=font, hidden_size=48, epochs=120).fit(TREES).save(folder / "model")
    font.unlink()
    return load(folder / "model")


def test_look_alikes_find_each_other(model):
    for first, second in LOOK_ALIKES:
        assert (model.similar(first, 1)[0].name, model.similar(second, 1)[0].name) == (second, first)


def test_characters_with_one_sequence_differ(model):
    vectors = model.transform(parse_ids(name, TABLE) for name in "未末𣎴")
    assert np.linalg.norm(vectors - np.roll(vectors, 1, 0), axis=1).min() > 0.01
    assert np.linalg.norm(vectors[0] - vectors[1]) > 0.3


def test_a_loaded_model_needs_no_font(model):
    np.testing.assert_allclose(model.transform(TREES), model.index_.vectors, atol=1e-6)
    assert model.similar("⿱木林", 1)[0][::2] == ("森", pytest.approx(0, abs=1e-3))
    assert "吾" in TABLE[model.similar("⿰木吾", 1)[0].name]
    assert model.score(TREES) > 0.4 and not any(tree.fields for tree in TREES)


def test_a_name_counts_only_with_its_own_sequence(model):
    misnamed = replace(parse_ids("語", TABLE), name="己")
    np.testing.assert_allclose(*model.transform([misnamed, parse_ids("語", TABLE)]), atol=1e-6)


def test_a_character_that_the_font_lacks_goes_by_its_parts(model):
    assert "吾" in TABLE[model.similar("晤", 1)[0].name] and "寺" in TABLE[model.similar("𠱾", 1)[0].name]


def test_a_box_or_a_blank_is_no_shape(tmp_path):
    font = Font(write_font(tmp_path / "font.ttf", STROKES | {"晤": []}))
    table = shapes(font, ["己", "語", "晤", "𠱾", "&CDP-8BF1;", None], np.ones(6, bool))
    np.testing.assert_allclose(np.linalg.norm(table, axis=1), [1, 1, 0, 0, 0, 0], atol=1e-6)


def test_training_starts_from_the_shapes(font):
    atoms = [parse_ids(name) for name in STROKES]
    untrained = TreeEmbedder(font=font, epochs=1, learning_rate=0).fit(atoms)
    assert all(second in [n.name for n in untrained.similar(first, 5)] for first, second in LOOK_ALIKES)


def test_an_unfit_font_is_explained(font, tmp_path):
    (tmp_path / "cut.ttf").write_bytes(font.read_bytes()[:200])
    (tmp_path / "empty.ttf").touch()
    for path, message in (
        (tmp_path / "absent.ttf", "no font file"),
        (tmp_path, "no font file"),
        (tmp_path / "cut.ttf", "not a font"),
        (tmp_path / "empty.ttf", "not a font"),
        (write_font(tmp_path / "latin.ttf", {"a": random_strokes(0)}), "has no ideographs"),
        (5, "must be a path"),
    ):
        with pytest.raises(ValueError, match=message):
            TreeEmbedder(font=path).fit(TREES)
    with pytest.raises(ValueError, match="font is for Chinese characters"):
        TreeEmbedder(font=font).fit([Tree.parse("(S (NP cats) (VP sleep))")])


def test_a_warm_start_goes_on_with_what_was_learned(font):
    embedder = TreeEmbedder(font=font, **SMALL, warm_start=True)
    vectors = embedder.fit_transform(TREES, validation=TREES[:5])
    np.testing.assert_allclose(embedder.set_params(learning_rate=0).fit_transform(TREES), vectors, atol=1e-5)
    with pytest.raises(ValueError, match="font cannot change"):
        embedder.set_params(font=None).fit(TREES)


def test_the_command_takes_a_font(font, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_ids(tmp_path / "IDS.TXT", TABLE)
    options = ["--format", "ids", "--font", font.name, "--epochs", "1", "--out", "model"]
    assert main(["train", "embed", "IDS.TXT", *options]) == 0
    assert main(["similar", "model", "未", "--among", "末"]) == 0
    assert float(capsys.readouterr().out.removeprefix("末\t⿻一木\t")) > 0


def test_the_common_set_has_chinas_japans_and_taiwans_characters():
    assert set("语働說曰") <= common_characters() and common_characters().isdisjoint("丂𠱾a")


def test_only_a_general_table_is_searched_for_common_characters(tmp_path, capsys):
    rare, common = [chr(0x20000 + number) for number in range(10_000)], sorted(common_characters())[:6_000]
    sequences = [parse_ids("".join(parts)) for parts in product("⿰⿱", "木口日", "耳月土")]
    trees = [replace(sequences[number % 18], name=name) for number, name in enumerate(rare + common)]
    embedder = TreeEmbedder(**SMALL).fit(sequences).index(trees)
    assert {found.name for found in embedder.similar(rare[0])} <= set(common)
    assert embedder.similar(rare[0], 1, common_only=False)[0].name in rare
    assert embedder.similar(common[0], among=rare[5])[0].name == rare[5]
    embedder.save(path := str(tmp_path / "model"))
    for options, count in ([], 6_000), (["--all"], 15_999):
        assert main(["similar", path, rare[0], "-k", "20000", *options]) == 0
        assert len(capsys.readouterr().out.splitlines()) == count
    assert len(embedder.index(trees[9_900:]).similar(rare[-1], 20_000)) == 6_099
