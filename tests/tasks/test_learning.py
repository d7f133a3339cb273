"""How a model learns: weights, metrics, warm starts, callbacks and encoders of the user's own."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from dgl.nn import SAGEConv
from samples import ESTIMATORS, fitted, outputs, phrases, small, targets
from sklearn import metrics
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

from dgl_treelstm import ChildSumTreeLSTM, Tree, TreeCell, TreeClassifier, load

LEARNS = {"epochs": 12, "learning_rate": 0.02}
TREES = phrases(60)
ANIMALS = targets("classify", TREES)


def test_inner_labels_of_the_targets_kind_are_learned_too():
    # "good" and "bad" only ever occur together, so the roots' labels say nothing about them.
    trees = [
        Tree.parse(f"({root} (1 good) (0 bad) ({root} {word}))") for root, word in ((0, "no"), (1, "yes"))
    ] * 30
    for y in None, ["low", "high"] * 30:
        model = small("classify", linear=False, **LEARNS).fit(trees, y)
        assert "further targets" in model.summary()
        assert (
            model.predict([Tree.parse("(? bad)"), Tree.parse("(? good)")]).tolist() == (y or ["0", "1"])[:2]
        )


@pytest.mark.parametrize("weights", [{"class_weight": {"rare": 20}}, {"class_weight": "balanced"}, {}])
def test_weights_tip_a_doubtful_tree_to_the_rare_class(weights, tmp_path):
    trees = [Tree([-1, 0], ["S", word]) for word in ["doubtful"] * 60 + ["plain"] * 140]
    y = ["rare"] * 15 + ["common"] * 185
    assert small("classify", **LEARNS).fit(trees, y).predict(trees[:1]) == "common"
    model = small("classify", **LEARNS | weights)
    model.fit(trees, y, sample_weight=None if weights else [20] * 15 + [1] * 185).save(tmp_path / "model")
    assert load(tmp_path / "model").predict([trees[0], trees[-1]]).tolist() == ["rare", "common"]
    assert load(tmp_path / "model").class_weight == model.class_weight


@pytest.mark.parametrize("task", ESTIMATORS)
def test_trees_of_weight_zero_change_nothing(task):
    y = targets(task, TREES)
    weighted = small(task).fit(TREES, y, [1] * 40 + [0] * 20)
    np.testing.assert_allclose(
        outputs(weighted, TREES[:1]), outputs(small(task).fit(TREES[:40], y and y[:40]), TREES[:1]), atol=1e-4
    )


def test_the_figures_are_those_of_scikit_learn():
    rng, weights = np.random.default_rng(0), np.arange(60) % 3 + 0.5
    classifier, y = fitted("classify"), rng.choice(["cat", "dog", "elk"], 60)
    found, predicted = classifier.evaluate(TREES, y, weights, per_class=True), classifier.predict(TREES)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted, sample_weight=weights))
    assert found["macro_f1"] == pytest.approx(
        metrics.f1_score(y, predicted, average="macro", sample_weight=weights)
    )
    np.testing.assert_allclose(
        found["confusion"], metrics.confusion_matrix(y, predicted, sample_weight=weights)
    )
    recalls = metrics.recall_score(y, predicted, average=None, sample_weight=weights)
    assert [row["recall"] for row in found["classes"].values()] == pytest.approx(recalls)
    regressor, y = fitted("regress"), rng.normal(105, 5, 60)
    expected = metrics.r2_score(y, regressor.predict(TREES), sample_weight=weights)
    assert regressor.score(TREES, y, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("task", "metric", "sign"), [("classify", "macro_f1", 1), ("regress", "mean_absolute_error", -1)]
)
def test_the_chosen_metric_picks_the_epoch(task, metric, sign):
    held = phrases(30, seed=1), targets(task, phrases(30, seed=1))
    model = small(task, metric=metric, linear=False, epochs=3).fit(
        TREES, targets(task, TREES), validation=held
    )
    assert max(record["validation"] for record in model.history_) == pytest.approx(
        sign * model.evaluate(*held)[metric]
    )


def test_a_callback_sees_each_epoch_and_can_stop_the_run():
    scores = []

    def callback(model, figures):
        scores.append(model.score(TREES, ANIMALS))
        return figures["epoch"] == 3

    assert len(fitted("classify", epochs=9, callback=callback).history_) == len(scores) == 3


def test_a_warm_start_goes_on_from_the_fitted_or_saved_network(tmp_path):
    cold = fitted("classify", warm_start=True, **LEARNS)
    cold.save(tmp_path / "model")
    for model in load(tmp_path / "model"), pickle.loads(pickle.dumps(cold)):
        model.set_params(warm_start=True, epochs=1).fit(TREES, ANIMALS)
        assert model.history_[0]["loss"] < 0.2 * cold.history_[0]["loss"]
    with pytest.raises(ValueError, match="cannot add the class 'elk'"):
        model.fit(TREES[:2], ["cat", "elk"])
    with pytest.raises(ValueError, match="hidden_size cannot change"):
        model.set_params(hidden_size=5).fit(TREES, ANIMALS)
    assert model.score(TREES, ANIMALS) == 1


@pytest.mark.parametrize("task", ESTIMATORS)
def test_what_was_learned_is_frozen_at_fit(task, tmp_path):
    model = fitted(task)
    before = outputs(model, TREES)
    model.set_params(encoder="child-sum", hidden_size=5, inputs="leaves", clean=True).save(tmp_path / "model")
    assert outputs(model, TREES) == outputs(load(tmp_path / "model"), TREES) == before
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e38).fit(TREES, targets(task, TREES))
    assert outputs(model, TREES) == before


class MeanCell(TreeCell):
    def __init__(self, input_size, hidden_size):
        super().__init__(input_size, hidden_size)
        self.linear = torch.nn.Linear(input_size, hidden_size)

    def initial_state(self, feat):
        return {"h": self.linear(feat).tanh()}

    def reduce_func(self, nodes):
        return {"h": nodes.data["h"] + nodes.mailbox["h"].mean(1)}


@pytest.mark.parametrize("task", ["classify", "prune"])
@pytest.mark.parametrize(
    "encoder",
    [MeanCell, ChildSumTreeLSTM, MeanCell(11, 5), lambda inputs, hidden: SAGEConv(inputs, hidden, "mean")],
    ids=["cell class", "layer class", "cell", "any module"],
)
def test_an_encoder_of_the_users_own(task, encoder, tmp_path):
    model = fitted(task, encoder=encoder, **LEARNS | ({"linear": False} if task == "classify" else {}))
    assert model.score(TREES, targets(task, TREES)) > 0.9
    model.save(tmp_path / "model")
    assert outputs(load(tmp_path / "model", encoder=encoder), TREES) == outputs(model, TREES)
    with pytest.raises(ValueError, match=r"load\(path, encoder="):
        load(tmp_path / "model")


def test_targets_may_be_a_data_frame_or_a_column():
    expected = outputs(small("classify").fit(TREES, ANIMALS), TREES)
    for y in (
        pd.DataFrame({"animal": ANIMALS}),
        pd.Series(ANIMALS, range(60, 0, -1)),
        np.array(ANIMALS)[:, None],
    ):
        assert outputs(small("classify").fit(pd.Series(TREES), y), TREES) == expected
    frame = pd.DataFrame({"size": list(map(len, TREES)), "one": 1.0})
    assert small("regress").fit(TREES, frame).predict(TREES).shape == (60, 2)


def test_tags_and_checkpoints_suit_scikit_learn(tmp_path):
    tags = get_tags(small("regress"))
    assert tags.target_tags.required and tags.target_tags.multi_output and not tags.input_tags.two_d_array
    model = small("classify", checkpoint=tmp_path / "run", **LEARNS)
    assert cross_val_score(model, TREES, ANIMALS, cv=2, error_score="raise").tolist() == [1, 1]
    assert list(tmp_path.iterdir()) == []


def test_memory_does_not_grow_with_trees_times_classes():
    trees = [Tree([-1, 0], ["S", str(at)]) for at in range(4000)]
    model = TreeClassifier(hidden_size=4, epochs=1, batch_size=500, linear=False).fit(trees, range(4000))
    tracemalloc.start()
    assert len(model.predict(trees * 5)) == 20_000 and "accuracy" in model.evaluate(
        trees * 5, list(range(4000)) * 5
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 4000 * 4 / 10
