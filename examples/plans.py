"""Predict a query's run time from its PostgreSQL plan, as EXPLAIN ANALYZE wrote it."""

import csv
import json
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from corpora import corpus
from protocol import options_parser, print_table, repeat, run_main, settings
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from dgl_treelstm import Tree, TreeRegressor, from_nested

FOLDS = KFold(3, shuffle=True, random_state=0)
ESTIMATES = "Startup Cost", "Total Cost", "Plan Rows", "Plan Width"


def read_plans(folder: Path) -> tuple[list[Tree], np.ndarray]:
    """The plans with all their keys, and their times. The model leaves out what was measured by itself."""
    with (folder / "synthetic_plan.csv").open(encoding="utf-8") as file:
        records = [json.loads(row["json"]) for row in csv.DictReader(file)]
    trees = [from_nested(record["Plan"], children="Plans", label="Node Type") for record in records]
    return trees, np.array([record["Execution Time"] for record in records])


def q_errors(predicted: np.ndarray, times: np.ndarray) -> dict[str, float]:
    """The q-error is the factor by which a prediction is off, either way."""
    factors = np.maximum(predicted / times, times / predicted)
    return {"median q-error": np.median(factors), "90th percentile": np.quantile(factors, 0.9)}


def run(options: Namespace, trees: list[Tree], times: np.ndarray, size: int, seed: int) -> dict:
    model = TreeRegressor(**settings(options, size, seed))
    return q_errors(cross_val_predict(model, trees, times, cv=FOLDS), times)


def plan_features(tree: Tree) -> dict[str, float]:
    """For the baselines: counts of operators and tables, and the logarithms of the planner's estimates."""
    features: Any = Counter(tree.labels + list(filter(None, tree.fields.get("Relation Name", ()))))
    for name in ESTIMATES:
        values = tree.fields[name]
        features[f"root {name}"], features[f"total {name}"] = np.log1p([values[tree.root], sum(values)])
    return features


def main() -> None:
    options = options_parser(__doc__, ["default"], words=False).parse_args()
    trees, times = read_plans(corpus("plans", options.data))
    rows: dict[str, dict[str, Any]] = {"default": repeat(partial(run, options, trees, times), options)}
    for name, model in (
        ("ridge regression", RidgeCV()),
        ("gradient boosting", GradientBoostingRegressor(random_state=0)),
    ):
        baseline = make_pipeline(DictVectorizer(sparse=False), model)
        logarithms = cross_val_predict(baseline, list(map(plan_features, trees)), np.log(times), cv=FOLDS)
        rows[f"baseline: {name}"] = q_errors(np.exp(logarithms), times)
    print_table("Query plans", rows)


if __name__ == "__main__":
    run_main(main)
