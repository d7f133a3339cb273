"""Small tasks with known answers."""

import random

from dgl_treelstm import NodeLabeler, NodeRegressor, Tree, TreeClassifier, TreePruner, TreeRegressor

ENCODERS = ["child-sum", "nary", "top-down", "cross", "bidirectional"]
TAGS = {"the": "DT", "a": "DT", "cat": "NN", "dog": "NN", "big": "JJ", "red": "JJ"}
ESTIMATORS = {
    "classify": TreeClassifier,
    "regress": TreeRegressor,
    "relabel": NodeLabeler,
    "prune": TreePruner,
}


def phrases(count, seed=0):
    """Trees such as (NP (DT the) (JJ big) (NN cat))."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        adjectives = rng.choices(["big", "red"], k=rng.randrange(4))
        parents, labels = [-1], ["NP"]
        for word in rng.choice(["the", "a"]), *adjectives, rng.choice(["cat", "dog"]):
            parents += [0, len(parents)]
            labels += [TAGS[word], word]
        trees.append(Tree(parents, labels))
    return trees


def targets(task, trees):
    leaves = [tree.leaves() for tree in trees]
    return {
        "classify": [words[-1] for words in leaves],
        "regress": [100 + 10 * (words[-1] == "cat") for words in leaves],
        "relabel": None,
        "prune": [[word for word in words if TAGS[word] != "JJ"] for words in leaves],
    }[task]


def small(task, **settings):
    return (ESTIMATORS | {"regress-nodes": NodeRegressor})[task](
        **{"hidden_size": 12, "embedding_size": 8, "epochs": 2, "batch_size": 8} | settings
    )


def fitted(task, count=60, **settings):
    trees = phrases(count)
    return small(task, **settings).fit(trees, targets(task, trees))


def outputs(model, trees):
    """The model's raw answers, as plain lists."""
    found = model.predict_proba(trees) if hasattr(model, "predict_proba") else model.predict(trees)
    return [part.tolist() for part in found]
