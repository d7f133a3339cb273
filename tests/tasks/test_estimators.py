import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import ENCODERS, ESTIMATORS, fitted, outputs, phrases, small, targets
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dgl_treelstm import NodeLabeler, Tree, TreeClassifier, TreePruner, TreeRegressor, load

each_task = pytest.mark.parametrize("task", ESTIMATORS)
FAST = {"epochs": 12, "learning_rate": 0.02, "dropout": 0.0}


@each_task
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_task_learns_with_every_encoder(task, encoder):
    test = phrases(30, seed=1)
    score = fitted(task, 80, encoder=encoder, **FAST).score(test, targets(task, test))
    if (task, encoder) == ("relabel", "top-down"):
        assert 0.4 < score < 0.7  # It sees only depth. More would be a leak.
    else:
        assert score > 0.85


@each_task
def test_scikit_learn_tools(task):
    trees = phrases(24)
    y = targets(task, trees)
    model = small(task, epochs=1)
    assert clone(model).get_params() == model.get_params()
    assert np.isfinite(cross_val_score(model, trees, y, cv=2, error_score="raise")).all()
    pipeline = make_pipeline(FunctionTransformer(list), model)
    name = f"{pipeline.steps[1][0]}__hidden_size"
    search = GridSearchCV(pipeline, {name: [4, 8]}, cv=2, error_score="raise").fit(trees, y)
    assert len(search.predict(trees)) == 24 and search.best_params_[name] in (4, 8)
    assert (is_classifier(model), is_regressor(model)) == (task == "classify", task == "regress")
    with pytest.raises(NotFittedError):
        model.predict(trees)


@each_task
def test_the_seed_decides_the_model_and_global_chance_is_left_alone(task):
    before, test = torch.get_rng_state(), phrases(5)
    first, again, other = (outputs(fitted(task, random_state=seed), test) for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


@each_task
@pytest.mark.parametrize("encoder", ["nary", "bidirectional"])
def test_saving_and_pickling_keep_the_predictions(task, encoder, tmp_path):
    model, test = fitted(task, encoder=encoder), phrases(5)
    model.save(tmp_path / "model.pt")
    for copy in load(tmp_path / "model.pt"), pickle.loads(pickle.dumps(model)):
        assert type(copy) is type(model) and copy.get_params() == model.get_params()
        assert outputs(copy, test) == outputs(model, test)
        assert len(copy.predict([])) == 0


@each_task
def test_the_node_cap_changes_neither_training_nor_metrics(task):
    test = phrases(21, seed=1)
    whole, capped = (fitted(task, dropout=0.0, max_nodes=cap) for cap in (10_000, 15))
    assert capped.evaluate(test, targets(task, test)) == pytest.approx(
        whole.evaluate(test, targets(task, test)), abs=1e-4
    )
    torch.testing.assert_close(capped.network_.state_dict(), whole.network_.state_dict(), atol=1e-4, rtol=0)


def test_early_stopping_restores_the_best_epoch():
    trees, held = phrases(400), phrases(20, seed=1)
    opposite = ["cat" if word == "dog" else "dog" for word in targets("classify", held)]
    model = small("classify", epochs=50, patience=4, linear=False, learning_rate=1e-3)
    model.fit(trees, targets("classify", trees), validation=(held, opposite))
    scores = [record["validation"] for record in model.history_]
    assert len(scores) < 50 and scores[-1] < max(scores) == model.score(held, opposite)


@pytest.mark.parametrize(
    "classes", [["x", "y", "z"], [3, 70, -1], [True, False, True], ["x", 5, "x"], [1.0, 2.0, 2.0]]
)
def test_three_trees_train_with_default_settings_and_keep_their_class_names(classes, tmp_path):
    trees = [Tree([-1, 0], ["root", word]) for word in "abc"]
    TreeClassifier().fit(trees, classes).save(tmp_path / "model.pt")
    predicted = load(tmp_path / "model.pt").predict(trees).tolist()
    assert predicted == classes and list(map(type, predicted)) == list(map(type, classes))


def test_a_class_with_one_example_stays_in_training():
    trees = [*phrases(80), Tree([-1, 0], ["NP", "odd"])]
    model = small("classify", **FAST).fit(trees, [*targets("classify", trees[:-1]), "odd"])
    assert model.classes_.tolist() == ["cat", "dog", "odd"] and "odd" in model.vectorizer_.vocabulary.tokens


def test_unseen_labels_use_a_trained_entry_and_every_child_of_a_wider_tree_counts():
    model = fitted("classify", encoder="nary", epochs=10)
    assert model.network_.encoder.embedding.learned[1].abs().sum() > 0
    wide = [Tree([-1] + [0] * 12, ["NP", *["new"] * 11, last]) for last in ("cat", "dog", "x", "y")]
    cat, dog, x, y = outputs(model, wide)
    assert cat != dog and x == pytest.approx(y)


@pytest.mark.parametrize("tune", [False, True])
def test_a_new_word_is_predicted_through_its_vector_without_the_file(tune, tmp_path):
    file = tmp_path / "vectors.txt"
    file.write_text("cat 3 0\ndog 0 3\nthe 0 0\nkitten 2.9 0.1\npuppy 0.1 2.9\n")
    model = fitted("classify", vectors=file, tune_vectors=tune, **FAST)
    assert ("cat" in model.vectorizer_.vocabulary.tokens) == tune
    model.save(tmp_path / "model.pt")
    file.unlink()
    test = [Tree([-1, 0, 1, 0, 3], ["NP", "DT", "the", "NN", word]) for word in ("Kitten", "puppy")]
    assert load(tmp_path / "model.pt").predict(test).tolist() == ["cat", "dog"]


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("inputs", ["auto", "features"])
def test_per_node_features(encoder, inputs):
    rng = np.random.default_rng(0)
    trees = [Tree([-1, 0, 0], "xxx", features=rng.normal(size=(3, 2))) for _ in range(120)]
    y = [[None, *(tree.features[1:, 0] > 0)] for tree in trees]
    model = small("relabel", encoder=encoder, inputs=inputs, **FAST).fit(trees[:100], y[:100])
    assert model.score(trees[100:], y[100:]) > 0.85
    with pytest.raises(ValueError, match="tree 1 has 0 features"):
        model.predict([Tree([-1], "x")])


def test_relabelling_keeps_the_shape_the_numbering_and_the_words():
    model = fitted("relabel", 80, **FAST)
    blank = Tree([2, 4, 4, 1, -1], ["the", "?", "?", "cat", "?"])
    reordered = replace(blank, labels=["cat", "?", "?", "the", "?"])
    (found,) = model.predict([reordered])
    assert found == Tree(blank.parents, ["cat", "DT", "NN", "the", "NP"])
    assert found.node_targets == [None, "DT", "NN", None, "NP"]


def test_relabelling_metrics():
    model = fitted("relabel", 80, **FAST)
    short, long = Tree([-1, 0, 1, 0, 3], ["NP", "DT", "a", "UNSEEN", "cat"]), phrases(1, seed=5)[0]
    inner = len(long) // 2 + 1
    assert model.evaluate([short, long]) == pytest.approx(
        {
            "accuracy": (2 / 3 + 1) / 2,
            "node_accuracy": (2 + inner) / (3 + inner),
            "root_accuracy": 1,
            "pos_accuracy": inner / (inner + 1),
            "phrase_accuracy": 1,
            "macro_f1": pytest.approx(0.75, abs=0.1),
        }
    )


def test_several_regression_targets():
    trees = phrases(80)
    y = np.array([[len(tree), -1e6 * (tree.leaves()[-1] == "cat")] for tree in trees])
    model = small("regress", **FAST).fit(trees, y)
    assert model.predict(trees).shape == (80, 2) and model.score(trees, y) > 0.9


def test_the_network_trains_in_a_loop_of_the_users_own():
    trees, model = phrases(30), small("classify", encoder="child-sum", dropout=0.0)
    y = targets("classify", trees)
    batch = model.prepare(trees, y).batch(range(30))
    optimizer = torch.optim.SGD(model.network_.parameters(), lr=0.03)
    for _ in range(80):
        optimizer.zero_grad()
        model.network_.loss(model.network_(batch), batch).backward()
        optimizer.step()
    assert model.score(trees, y) == 1


TREES = phrases(3)


@pytest.mark.parametrize(
    ("model", "trees", "y", "message"),
    [
        (TreeClassifier(), [], [], "no trees"),
        (TreeClassifier(), "file.mrg", None, "list of Tree"),
        (TreeClassifier(), TREES, [1, 2], "3 trees but 2 targets"),
        (TreeClassifier(), TREES, [1, 2.5, 3], "tree 2: a class must be"),
        (TreeClassifier(), TREES, None, "nothing to learn"),
        (TreeClassifier(encoder="lstm"), TREES, [1, 2, 3], "encoder must be one of"),
        (TreeClassifier(class_weight=3), TREES, [1, 2, 3], "class_weight must be"),
        (TreeClassifier(epochs=0), TREES, [1, 2, 3], "epochs"),
        (TreeClassifier(dropout=1), TREES, [1, 2, 3], "dropout"),
        (TreeClassifier(device="abacus"), TREES, [1, 2, 3], "cannot use device"),
        (TreeClassifier(hidden_size=10**6), TREES, [1, 2, 3], "GiB of memory.*lower hidden_size"),
        (TreeClassifier(vectors={"cat": [1], "the": [1, 2]}), TREES, [1, 2, 3], "one length"),
        (TreeClassifier(vectors={"chat": [1]}), TREES, [1, 2, 3], "none of the training labels"),
        (TreeClassifier(inputs="features"), TREES, [1, 2, 3], "needs features"),
        (TreeRegressor(), TREES, [1, float("nan"), 3], "tree 2: a target must be a finite"),
        (TreeRegressor(learning_rate=1e30), TREES, [1, 2, 3], "diverged"),
        (NodeLabeler(), TREES, [[1], [2], [3]], "tree 1: .* nodes but 1 targets"),
        (NodeLabeler(), [Tree([-1], "x")], None, "no node has a target"),
        (TreePruner(), TREES, None, "tree 1 has no target"),
        (TreePruner(), TREES, [[], ["zebra"], []], "tree 2: the kept word 'zebra'"),
        (TreePruner(), TREES, ["the cat"] * 3, "must be a list"),
    ],
)
def test_mistakes_are_refused_and_leave_no_model(model, trees, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(trees, y)
    with pytest.raises(NotFittedError):
        model.predict(TREES)


@pytest.mark.parametrize("validation_fraction", [0, 0.5])
@pytest.mark.parametrize("rate", [0.4, 0.85])
def test_a_pruner_keeps_the_share_of_words_that_it_is_asked_to(rate, validation_fraction):
    pruner = fitted("prune", 400, rate=rate, validation_fraction=validation_fraction)
    trees = phrases(400, seed=1)
    assert pruner.evaluate(trees, targets("prune", trees))["compression_rate"] == pytest.approx(
        rate, abs=0.06
    )
