"""No input gives the targets away, no honest one is hidden in silence, and targets are never guessed."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from samples import outputs, phrases, small

from dgl_treelstm import Tree, from_nested, load, read_trees


def scored_trees(count, names="01234"):
    """Like SST, but the words say nothing: only a leak can predict the scores."""
    scores = random.Random(count).choices(names, k=count)
    return [Tree([-1, 0, 1, 0, 3], [score, score, "so", score, "what"]) for score in scores]


def with_noise(values, share):
    rng = random.Random(0)
    return [rng.choice(values) if rng.random() < share else value for value in values]


def prepared(task, trees, y=None, **settings):
    model = small(task, **settings)
    model.prepare(trees, y)
    return model


def assert_blind(model, trees):
    first, *others = outputs(model, trees)
    np.testing.assert_allclose(others, [first] * len(others), atol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.01, 0.6])
@pytest.mark.parametrize(
    ("task", "target"),
    [
        ("classify", lambda tree: int(tree.labels[0])),
        ("classify", lambda tree: "abcde"[int(tree.labels[0])]),
        ("classify", lambda tree: tree.labels[0] > "2"),
        ("regress", lambda tree: int(tree.labels[0]) / 4),
        ("relabel", lambda tree: [label > "2" if label.isdigit() else None for label in tree.labels]),
        ("relabel", lambda tree: tree.labels),
        (
            "regress-nodes",
            lambda tree: [int(label) / 4 if label.isdigit() else None for label in tree.labels],
        ),
    ],
)
def test_scores_over_words_are_hidden_however_noisy_the_targets(task, target, noise):
    trees = scored_trees(200)
    model = prepared(task, trees, with_noise(list(map(target, trees)), noise))
    assert_blind(model, trees[:20])
    assert "Hidden: " in model.summary() and "inner labels" in model.hidden_inputs_


@pytest.mark.parametrize("noise", [0, 0.6])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_noisy_copy_of_named_classes_is_hidden_even_under_a_wrapper(noise, wrapped):
    trees = scored_trees(300, ["NEG", "NEUTRAL", "POS"])
    y = with_noise([tree.labels[0].lower() for tree in trees], noise)
    if wrapped:
        trees = [
            Tree([-1, *(parent + 1 for parent in tree.parents)], ["ROOT", *tree.labels]) for tree in trees
        ]
    assert_blind(prepared("classify", trees, y), trees[:20])


@pytest.mark.parametrize("task", ["classify", "regress", "relabel", "regress-nodes"])
def test_labels_that_are_the_targets_are_hidden_unless_asked_for(task):
    trees = scored_trees(40)
    assert_blind(small(task).fit(trees), trees)
    assert small(task, inputs="all", epochs=25, learning_rate=0.02).fit(trees).score(trees) > 0.9


def test_a_lone_root_that_is_its_own_class_is_hidden():
    trees = [Tree([-1], [name]) for name in "ab" * 10]
    assert_blind(small("classify").fit(trees), trees)


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize(("task", "answers"), [("classify", ["read", "write"]), ("regress", [0.5, 7.0])])
def test_a_root_that_decides_the_target_is_refused_with_both_repairs(task, answers, noise):
    trees = [Tree([-1, 0], [root, "table"]) for root in ["Select", "Insert"] * 100]
    y = with_noise(answers * 100, noise)
    with pytest.raises(ValueError, match=r'inputs="all".*inputs="leaves"'):
        small(task).fit(trees, y)
    assert (
        small(task, inputs="all", epochs=4, learning_rate=0.02).fit(trees, y).score(trees, answers * 100)
        > 0.9
    )
    assert_blind(prepared(task, trees, y, inputs="leaves"), trees[:9])


def test_a_root_that_only_hints_at_the_class_is_read():
    trees = [Tree([-1, 0], [root, "table"]) for root in ["Select", "Insert"] * 100]
    assert prepared("classify", trees, with_noise(["read", "write"] * 100, 0.6)).hidden_inputs_ == {}


def test_coarser_node_targets_are_hidden_renamed_ones_refused_and_words_read():
    trees = phrases(60)
    tagged = [
        replace(tree, labels=[f"{label}-X" if label.isupper() else label for label in tree.labels])
        for tree in trees
    ]
    assert "cut short" in prepared("relabel", tagged, trees).hidden_inputs_["inner labels"]
    renamed = [
        [f"kind {label[::-1]}" if label.isupper() else None for label in tree.labels] for tree in trees
    ]
    with pytest.raises(ValueError, match='inputs="leaves"'):
        small("relabel").fit(trees, renamed)
    every_node = [[f"tag of {label}" for label in tree.labels] for tree in trees]
    assert prepared("relabel", trees, every_node).hidden_inputs_ == {}
    parents = [
        [
            None if label.isupper() else tree.labels[parent]
            for label, parent in zip(tree.labels, tree.parents, strict=True)
        ]
        for tree in trees
    ]
    assert "inner labels" in prepared("relabel", trees, parents).hidden_inputs_


def with_field(name, values):
    return [
        Tree([-1, 0], "ab", fields={name: [value, None], "size": [at % 7, 1]})
        for at, value in enumerate(values)
    ]


TIMES = np.random.default_rng(0).lognormal(0, 2, 200).tolist()
CLASSES = random.Random(0).choices(["red", "green", "blue"], k=200)


@pytest.mark.parametrize(("task", "y"), [("classify", CLASSES), ("regress", TIMES)])
def test_a_field_that_copies_the_target_is_hidden_and_one_that_decides_it_is_refused(task, y):
    model = prepared(task, with_field("answer", y), with_noise(y, 0.1))
    assert list(model.hidden_inputs_) == ["field 'answer'"] and "field 'size'" in model.summary()
    disguised = with_field("answer", [value * 3 for value in y])
    with pytest.raises(ValueError, match=r"fields=\['answer', 'size'\].*fields=\['size'\]"):
        small(task).fit(disguised, with_noise(y, 0.1))
    assert prepared(task, disguised, y, fields=["answer"]).vectorizer_.shown.fields == ["answer"]


def test_a_copy_of_the_class_is_found_below_the_root_too():
    trees = [
        Tree([-1, 0, 0], ["doc", "body", "topic"], fields={"text": [None, "some words", name]})
        for name in CLASSES
    ]
    assert list(prepared("classify", trees, with_noise(CLASSES, 0.1)).hidden_inputs_) == ["field 'text'"]


def test_a_field_that_now_and_then_spells_the_class_is_read():
    names = [name if at % 8 == 0 else f"function{at}" for at, name in enumerate(CLASSES)]
    assert prepared("classify", with_field("name", names), CLASSES).hidden_inputs_ == {}


def test_a_number_that_only_correlates_with_the_target_is_read():
    estimates = np.array(TIMES) * np.random.default_rng(1).lognormal(0, 0.7, 200)
    assert prepared("regress", with_field("estimate", estimates.tolist()), TIMES).hidden_inputs_ == {}


def test_what_explain_analyze_measured_is_hidden():
    measured = {
        "Actual Total Time": 1.5,
        "Actual Rows": 3,
        "Rows Removed by Filter": 9,
        "Shared Hit Blocks": 2,
    }
    plans = [
        from_nested({"Node Type": "Seq Scan", "Total Cost": time, **measured}, "Plans", "Node Type")
        for time in TIMES
    ]
    assert prepared("regress", plans, np.array(TIMES) * 3).vectorizer_.shown.fields == ["Total Cost"]


SENTENCE = "1\tdogs\tdog\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n2\t{0}\t{0}\tVERB\tVBP\t_\t0\troot\t_\t_\n\n"


def test_a_tagger_reads_other_columns_only_when_asked(tmp_path):
    (tmp_path / "x.conllu").write_text(SENTENCE.format("bark") + SENTENCE.format("run"))
    trees = read_trees(tmp_path / "x.conllu")
    assert prepared("relabel", trees).vectorizer_.shown.fields == []
    assert prepared("relabel", trees, fields=["xpos"]).vectorizer_.shown.fields == ["xpos"]
    assert "deprel" in prepared("classify", trees, [0, 1]).vectorizer_.shown.fields
    for fields, message in (
        (["upos"], "column to learn"),
        (["pos"], "no training tree has"),
        ("xpos", "a list"),
    ):
        with pytest.raises(ValueError, match=message):
            prepared("relabel", trees, fields=fields)


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        (
            "classify",
            {"x.jsonl": "".join(json.dumps({"tree": f"({a} b)", "label": a}) + "\n" for a in "xy")},
            '"label"',
        ),
        ("relabel", {"x.jsonl": '{"tree": "(a b)", "tags": ["x", "y"]}'}, '"tags"'),
        ("classify", {"x.conllu": SENTENCE.format("bark") + SENTENCE.format("run")}, "is a word"),
        ("classify", {"a.xml": "<a><b/></a>", "b.xml": "<b><b/></b>"}, "node type"),
        (
            "classify",
            {"pos/1.mrg": "(S a)", "neg/1.mrg": "(NP a)", "notes.txt": "(see above)"},
            r"notes\.txt",
        ),
        ("classify", {"x.mrg": "".join(f"(word{at} a)\n" for at in range(50))}, "mostly unique"),
    ],
)
def test_labels_are_targets_only_where_that_can_be_meant(task, files, message, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        small(task).fit(read_trees(tmp_path))


def test_a_model_that_learned_y_is_never_scored_against_labels(tmp_path):
    trees, y = phrases(20), ["a", "b"] * 10
    small("classify").fit(trees, y).save(tmp_path / "model")
    for call in (
        load(tmp_path / "model").score,
        lambda trees: small("classify").fit(trees, y, validation=trees),
    ):
        with pytest.raises(ValueError, match="have no targets"):
            call(trees)
    with pytest.raises(ValueError, match="none of these targets"):
        load(tmp_path / "model").evaluate(trees, ["c"] * 20)
    with pytest.raises(ValueError, match="none of these targets"):
        small("classify").fit(trees, y, validation=(trees, ["c"] * 20))


def test_a_warm_start_is_guarded_too():
    y = ["pos", "neg"] * 20
    model = small("classify", warm_start=True).fit(phrases(40), y)
    with pytest.raises(ValueError, match="reads the inner labels"):
        model.fit([Tree([-1, 0], [name, "film"]) for name in y], y)


def test_spellings_of_one_class_are_merged_or_refused():
    trees = phrases(6)
    model = small("classify").fit(trees, [1, "1", 1.0, "2", 2, "2.0"])
    assert model.classes_.tolist() == [1, 2]
    assert model.score(trees, list("111222")) == model.evaluate(trees, [1, 1, 1, 2, 2, 2])["accuracy"]
    model = small("classify").fit(trees, ["pos", "neg"] * 3)
    assert model.evaluate(trees, ["Pos ", "neg"] * 3) == model.evaluate(trees, ["pos", "neg"] * 3)
    with pytest.raises(ValueError, match="'Pos' and 'pos ' differ only"):
        small("classify").fit(trees, ["Pos", "pos ", "neg"] * 2)
