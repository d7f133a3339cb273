import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from glyph_samples import GLYPHS, PARTS, write_ids
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from dgl_treelstm import Tree, TreeClassifier, TreeEmbedder, load, parse_ids, read_trees, read_vectors
from dgl_treelstm.cli import main
from dgl_treelstm.formats.ids import read_sequences
from dgl_treelstm.tasks.embedder.structure import Emphasis, profiles
from dgl_treelstm.training import model_file
from dgl_treelstm.trees.forest import Forest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
SMALL = {"hidden_size": 16, "embedding_size": 8, "epochs": 2}
TRAIN = ["train", "embed", "IDS.TXT", "--format", "ids", "--hidden-size", "16", "--epochs", "2", "--quiet"]
TINY = [Tree([-1], ["a"]), Tree([-1, 0], ["a", "b"]), Tree([2, 2, -1], ["b", "c", "a"])]


@pytest.fixture(scope="module")
def model():
    return TreeEmbedder(hidden_size=32, epochs=250).fit(GLYPHS, parts=PARTS)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ids(tmp_path / "IDS.TXT", PARTS)
    return tmp_path


def similarity(trees):
    labels = [label for tree in trees for label in tree.labels]
    table = profiles(Forest.of(trees), np.unique(labels, return_inverse=True)[1], Emphasis(4, 1, 1, 3))
    return (table @ table.T).toarray()


def names(neighbours):
    return "".join(neighbour.name for neighbour in neighbours)


def run(capsys, *words):
    assert main(words) == 0
    return capsys.readouterr().out


def test_similarity_follows_shared_parts_and_their_order():
    sequences = "⿰言吾", "⿰言吾", "⿰日吾", "⿰吾日", "⿰日寺"
    same, relative, swapped, stranger = similarity([*(parse_ids(s, PARTS) for s in sequences), *GLYPHS])[
        0, 1:5
    ]
    assert same == pytest.approx(1) and same > relative > swapped > stranger


def test_similarity_ignores_numbering_and_takes_any_depth():
    chain = Tree(range(-1, 19_999), ["a"] * 20_000)
    table = similarity([Tree([-1, 0, 0], "abc"), TINY[2], chain, TINY[0]])
    np.testing.assert_allclose([table[0, 1], *table.diagonal()], 1, atol=1e-3)


@pytest.mark.parametrize("encoder", ["cross", "child-sum", "nary", "top-down", "bidirectional"])
def test_every_encoder_embeds_and_only_the_unordered_ones_miss_a_swap(encoder, tmp_path):
    TreeEmbedder(encoder=encoder, **SMALL).fit(GLYPHS).save(tmp_path / "model.pt")
    vectors = load(tmp_path / "model.pt").transform([parse_ids("⿱口耳"), parse_ids("⿱耳口")])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1], atol=1e-5)
    assert np.allclose(*vectors, atol=1e-6) == (encoder in ("child-sum", "top-down"))


def test_training_brings_relatives_together(model):
    untrained = TreeEmbedder(hidden_size=32, epochs=1, learning_rate=0).fit(GLYPHS)
    before, after = untrained.evaluate(GLYPHS), model.evaluate(GLYPHS)
    assert after["recall"] > max(0.8, before["recall"])
    assert after["mean_absolute_error"] < 0.05 < before["mean_absolute_error"]
    assert set(names(model.similar("語", 3))) <= set("吾浯晤唔")


def test_it_is_a_transformer_for_any_trees():
    pipeline = make_pipeline(clone(TreeEmbedder()), KNeighborsClassifier(1)).fit(TINY, ["x", "y", "z"])
    assert pipeline.predict(TINY).tolist() == ["x", "y", "z"]
    embedder = pickle.loads(pickle.dumps(pipeline[0]))
    assert embedder.encoder == "cross" and embedder.transform([]).shape == (0, 128)
    assert embedder.similar(TINY[2], 1)[0][:2] == ("3", "b c a")
    assert TreeEmbedder(**SMALL).fit_transform(iter(TINY[:1])).shape == (1, 16)
    with pytest.raises(ValueError, match="no tree is named '4'"):
        embedder.similar("4")
    with pytest.raises(NotFittedError):
        TreeEmbedder().similar("森")


def test_it_follows_scikit_learns_conventions():
    embedder = TreeEmbedder(**SMALL, batch_size=None).set_params(epochs=None, callback=lambda *_: True)
    table = embedder.set_output(transform="pandas").fit_transform(GLYPHS)
    assert list(table) == list(embedder.get_feature_names_out()) == [f"treeembedder{n}" for n in range(16)]
    np.testing.assert_array_equal(embedder.transform(GLYPHS), table)
    assert embedder.similar("⿱木林", 1)[0].name == "森"
    tags = get_tags(embedder)
    assert not (tags.target_tags.required or tags.input_tags.two_d_array)
    assert tags.transformer_tags.preserves_dtype == []


@pytest.mark.parametrize("trees", [GLYPHS, TINY])
def test_later_settings_do_not_reach_the_fitted_model(trees, tmp_path):
    embedder = TreeEmbedder(**SMALL).fit(trees)
    vectors, figures = embedder.transform(trees), embedder.evaluate(trees)
    embedder.set_params(hidden_size=4, encoder="nary", font="none.ttf", by_target=True).save(tmp_path / "m")
    for fitted in embedder, load(tmp_path / "m"):
        np.testing.assert_array_equal(fitted.transform(trees), vectors)
        assert fitted.evaluate(trees) == figures and fitted.transform([]).shape == (0, 16)


def test_features_count_towards_similarity():
    rng = np.random.default_rng(0)
    trees = [Tree([-1, 0], "ab", features=rng.normal(side, 0.1, (2, 3))) for side in [-1, 1] * 10]
    vectors = TreeEmbedder(**SMALL | {"epochs": 30}).fit_transform(trees)
    assert (vectors[::2] @ vectors[::2].T).min() > (vectors[::2] @ vectors[1::2].T).max() + 0.3


def test_the_cap_on_nodes_counts_companions():
    examples = TreeEmbedder(**SMALL).prepare(GLYPHS).for_epoch(np.random.default_rng(0))
    runs = list(examples.split(np.arange(len(GLYPHS)), 50))
    assert sum(map(len, runs)) == len(GLYPHS)
    assert max(len(examples.batch(trees).rows) for trees in runs) <= 50


def test_neighbours_are_the_nearest_by_euclidean_distance(model):
    distances = np.linalg.norm(model.transform(GLYPHS) - model.transform([parse_ids("森", PARTS)]), axis=1)
    found = model.similar("森", 1000)
    assert names(found) == "".join(GLYPHS[row].name for row in distances.argsort()[1:])
    np.testing.assert_allclose([neighbour.distance for neighbour in found], np.sort(distances)[1:], atol=1e-5)
    assert model.similar(" 森\n", 3) == found[:3] and found[0].sequence == PARTS[found[0].name]
    assert model.similar("\uf9f4") == model.similar("林")


@pytest.mark.parametrize("parts", [PARTS, None])
def test_a_sequence_is_expanded_as_in_training(parts):
    embedder = TreeEmbedder(**SMALL).fit(GLYPHS, parts=parts)
    for sequence, character in ("⿱木林", "森"), ("⿰言⿱五口", "語"), ("⿰日⿱土寸", "時"):
        nearest = embedder.similar(sequence, 1)[0]
        assert nearest.name == character and nearest.distance < 1e-5
    assert embedder.similar("⿰木⿱口耳") == embedder.similar("⿰木咠")


def test_search_among_a_list_or_in_a_new_index(model):
    assert names(model.similar("語", among="木、晤 語")) == "晤木"
    assert names(model.similar("語", 1, among={"木", "晤"})) == "晤"
    other = pickle.loads(pickle.dumps(model)).index([replace(GLYPHS[0], name=name) for name in "cab"])
    assert names(other.similar(GLYPHS[1], 2)) == "ca"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["龘"], "does not know the character '龘'"),
        (["⿰木龘"], "does not know the character '龘'"),
        (["⿰木"], "lacks 1 of its components"),
        (["木木"], "parts left over"),
        ([""], "lacks 1"),
        ([5], "a query must be"),
        (["森", 0], "k must be"),
        (["森", 1, "abc"], "knows nothing in the list"),
        (["森", 1, 5], "among must be"),
    ],
)
def test_a_bad_query_is_explained(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.similar(*arguments)


def test_bad_training_input_is_explained(model):
    with pytest.raises(ValueError, match="epochs must be"):
        TreeEmbedder(epochs=0).fit(TINY)
    with pytest.raises(ValueError, match="parts must map"):
        TreeEmbedder().fit(TINY, parts="IDS.TXT")
    with pytest.raises(ValueError, match="at least two"):
        model.evaluate(GLYPHS[:1])


def test_a_resumed_run_gives_the_same_model(tmp_path):
    settings, seen = SMALL | {"epochs": 3, "validation_fraction": 0.2}, []

    def interrupt_once(model, figures):
        seen.append(figures["epoch"])
        if seen == [1, 2]:
            raise KeyboardInterrupt

    embedder = TreeEmbedder(**settings, checkpoint=tmp_path / "run", callback=interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        embedder.fit(GLYPHS)
    np.testing.assert_array_equal(
        embedder.fit_transform(GLYPHS), TreeEmbedder(**settings).fit_transform(GLYPHS)
    )
    assert seen == [1, 2, 2, 3] and "validation" in embedder.history_[0]


def test_an_embedder_saved_in_format_1_still_opens():
    saved, recorded = load(FIXTURES / "embed.pt"), json.loads((FIXTURES / "embed.json").read_bytes())
    vectors = saved.transform(parse_ids(name, PARTS) for name in recorded["vectors"])
    np.testing.assert_allclose(vectors, list(recorded["vectors"].values()), atol=1e-4)
    for query, expected in recorded["neighbours"].items():
        assert [list(found[:2]) for found in saved.similar(query, 2)] == expected


@pytest.mark.parametrize("name", ["embed-font", "embed-topics"])
def test_an_embedder_saved_in_format_2_still_opens(name):
    folder = FIXTURES.with_name("format-2")
    saved = load(folder / f"{name}.safetensors")
    np.testing.assert_allclose(
        saved.transform(read_trees(folder / f"{name}.jsonl")), saved.index_.vectors, atol=1e-4
    )


def test_an_index_that_does_not_fit_is_refused(tmp_path):
    load(FIXTURES / "embed.pt").save(tmp_path / "model.pt")
    _, header, tensors = model_file.read_file(tmp_path / "model.pt", "model")
    header["index"]["names"].pop()
    model_file.write_file(tmp_path / "model.pt", "model", header, tensors)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.pt")


def test_the_commands_work_from_one_file(folder, capsys):
    run(capsys, *TRAIN, "--out", "g.pt")
    inputs = "g.pt", "IDS.TXT", "--format", "ids"
    assert json.loads(run(capsys, "evaluate", *inputs, "--json")) == load("g.pt").evaluate(GLYPHS)
    predicted = list(map(json.loads, run(capsys, "predict", *inputs).splitlines()))
    Path("IDS.TXT").unlink()
    assert len(run(capsys, "similar", "g.pt", "森").splitlines()) == 10
    assert run(capsys, "similar", "g.pt", "⿱木林", "-k", "1") == "森\t⿱木林\t0.0000\n"
    Path("mine.txt").write_text("\ufeff時\r\n", encoding="utf-8")
    for among in "mine.txt", "時":
        assert run(capsys, "similar", "g.pt", "森", "--among", among).startswith("時\t⿰日寺\t")
    Path("gbk.txt").write_text("時", encoding="gbk")
    for encoding in "utf-8", "no-such-encoding":
        assert main(["similar", "g.pt", "森", "--among", "gbk.txt", "--encoding", encoding]) == 1
        assert "--encoding" in capsys.readouterr().err
    assert main(["similar", "g.pt", "森", "--among", "時x"]) == 0
    assert "Passed over 1 unknown, such as 'x'" in capsys.readouterr().err
    run(capsys, "export", "g.pt", "--out", "g.vec")
    exported = read_vectors("g.vec")
    assert list(exported) == list(PARTS)
    np.testing.assert_allclose(list(exported.values()), predicted, atol=1e-6)


def test_a_name_cannot_break_the_listing(folder, capsys):
    TreeEmbedder(**SMALL).fit([TINY[0], replace(TINY[1], name="x\ty\n\x1b[2J")]).save("g.pt")
    assert run(capsys, "similar", "g.pt", "1").split("\t")[:2] == [r"x\ty\n\x1b[2J", "a b"]


def test_a_mistaken_command_gives_one_line(model, folder, capsys):
    model.save("g.pt")
    TreeClassifier(**SMALL).fit(TINY, [0, 1, 0]).save("other.pt")
    for words, message in (
        (["similar", "other.pt", "森"], "train embed"),
        (["similar", "g.pt", "龘"], "does not know"),
        (["export", "g.pt", "--out", "g.pt"], "g.pt"),
        (["export", "g.pt", "--out", "IDS.TXT"], "IDS.TXT"),
        ([*TRAIN, "--out", "new.pt", "--font", "IDS.TXT"], "not a font"),
    ):
        assert main(words) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert read_sequences("IDS.TXT") == PARTS and load("g.pt").similar("森") == model.similar("森")


def test_two_processes_train_one_embedder(folder, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    # The last batch has one tree, so one process gets none.
    train = [*TRAIN, "--epochs", "10", "--batch-size", str(len(GLYPHS) - 1), "--out", "g.pt"]
    subprocess.run(
        [*torchrun, "--nproc-per-node", "2", "-m", "dgl_treelstm", *train], check=True, timeout=300
    )
    history = load("g.pt").history_
    assert len(history) == 10 and history[-1]["loss"] < 0.9 * history[0]["loss"]
