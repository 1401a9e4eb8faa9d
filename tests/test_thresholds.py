"""Thresholds and a user's own metric, from the rule itself to stored runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bakeoff
from bakeoff.metrics.metric import get_metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.metrics.thresholds import ThresholdRule
from bakeoff.runs.remarks import remarks
from helpers import churn_table, compare
from in_process import invoke


def rare(rows=1_500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    is_bad = 1.5 * x[:, 0] - 3 + rng.logistic(size=rows) > 0
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.where(is_bad, "bad", "good")})


def random_predictions(seed):
    rng = np.random.default_rng(seed)
    chances = rng.beta(1, 4, 80).round(2).clip(0.01)
    return Predictions(
        "binary",
        (rng.random(80) < chances) * 1,
        np.column_stack([1 - chances, chances]),
        rng.uniform(0.5, 2, 80),
    )


@pytest.mark.parametrize(
    "name", ["f1", "f2", "f1_macro", "f1_weighted", "jaccard", "balanced_accuracy", "mcc", "cost"]
)
def test_no_threshold_beats_the_tuned_one(name):
    metric = replace(get_metric(name), rule=ThresholdRule(costs=(1, 7) if name == "cost" else None))
    for known in map(random_predictions, range(2)):
        cuts = np.unique(known.outputs[:, 1]) - 1e-3
        best = max(metric.sign * metric.score(replace(known, threshold=cut)) for cut in cuts)
        assert metric.sign * metric.score(metric.with_best_threshold(known)) >= best - 1e-12


def test_bounds_are_met_and_f2_is_scikit_learns():
    known = random_predictions(0)
    score = {name: get_metric(name).score for name in ("precision", "recall")}
    for bounded, free in (("precision", "recall"), ("recall", "precision")):
        assert get_metric(free).with_best_threshold(known).threshold == 0.5
        tuned = replace(
            get_metric(free), rule=ThresholdRule(**{f"min_{bounded}": 0.4})
        ).with_best_threshold(known)
        options = [replace(known, threshold=cut) for cut in np.unique(known.outputs[:, 1]) - 1e-3]
        assert score[bounded](tuned) >= 0.4
        assert score[free](tuned) == pytest.approx(
            max(score[free](cut) for cut in options if score[bounded](cut) >= 0.4)
        )
    expected = metrics.fbeta_score(known.truth, known.predicted, beta=2, sample_weight=known.weight)
    assert get_metric("f2").score(known) == pytest.approx(expected)


def test_costs_move_the_threshold_and_leave_the_probabilities():
    plain, costly, fixed = (
        compare(rare(), target="y", trials=1, **rule)
        for rule in ({"metric": "recall"}, {"false_negative_cost": 10}, {"threshold": 0.2})
    )
    assert "--min-precision" in plain.facts["notes"][-1]
    thresholds = [run.summary["threshold"][0] for run in (plain, costly, fixed)]
    assert thresholds == [0.5, pytest.approx(1 / 11, abs=0.07), 0.2]
    rows = costly.predictions
    np.testing.assert_allclose(rows["proba_bad"], plain.predictions["proba_bad"])
    cost = np.where(rows["truth"] == "bad", 10, 1) * (rows["truth"] != rows["prediction"])
    assert costly.summary["score"][0] == pytest.approx(cost.mean())
    assert costly.score(rare().iloc[rows["row"]])["score"][0] == pytest.approx(cost.mean())
    assert any("its precision is" in remark for remark in remarks(costly))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"target": "plan", "threshold": 0.3}, "two classes"),
        ({"threshold": 0.3, "min_recall": 0.5}, "not both"),
        ({"metric": "cost"}, "false_positive_cost"),
        ({"metric": lambda y_true, y_pred: 1.0}, "1 for right predictions and 1 for wrong"),
        ({"metric": lambda y_true, y_pred: 1 / 0}, "ZeroDivisionError"),
        ({"metric": lambda y_true, y_pred: 0.0, "weight": "age"}, "sample_weight"),
    ],
)
def test_a_wrong_objective_is_refused_before_training(settings, words):
    with pytest.raises(bakeoff.BadInput, match=words):
        compare(churn_table(), **{"target": "churn"} | settings)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("own", "stock"),
    [
        (metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="bad"), "f2"),
        (metrics.get_scorer("neg_brier_score"), "brier_score"),
        (metrics.roc_auc_score, "roc_auc"),
    ],
)
def test_scorers_and_functions_mean_what_their_names_would(own, stock):
    run = compare(rare(400), target="y", metric=own, trials=1)
    named = get_metric(stock)
    assert run.summary["higher_is_better"][0] == named.higher_is_better
    assert run.summary["score"][0] == pytest.approx(named.score(run.scored_predictions("linear")))
    assert (run.summary["threshold"][0] != 0.5) == (stock == "f2")


def test_a_metric_in_a_module_drives_the_run_the_gate_and_score():
    rare(400).to_csv("rows.csv", index=False)
    code = (
        "def loss(y_true, y_pred):\n    return ((y_true < y_pred) * 5 + (y_pred == 'bad')).mean()\n"
    )
    Path("mine.py").write_text(code)
    runs = [
        compare("rows.csv", target="y", metric="mine:loss", seed=seed, out=f"run{seed}")
        for seed in (0, 1)
    ]
    first = runs[0]
    assert first.summary.loc[0, ["metric", "higher_is_better"]].tolist() == ["loss", False]
    assert first.summary["best_trial_score"][0] == first.trials["value"].min()
    assert not compare("rows.csv", target="y", metric="mine:loss", out="run0").was_rerun
    bakeoff.baseline(runs, "baseline.csv")
    bakeoff.assert_no_regression(first, "baseline.csv")

    Path("mine.py").write_text(code.replace("* 5", "* 2"))
    with pytest.raises(bakeoff.BadInput, match="code of the metric"):
        compare("rows.csv", target="y", metric="mine:loss", out="run0")
    assert not bakeoff.check(compare("rows.csv", target="y", metric="mine:loss"), "baseline.csv")[
        "passed"
    ].any()

    Path("mine.py").unlink()
    assert invoke("predict", "run0", "rows.csv") == ""
    assert "--trust" in invoke("score", "run0", "rows.csv")
    again = bakeoff.load("run0", trust=True).score(rare(400).iloc[first.predictions["row"]])
    assert again["score"][0] == pytest.approx(first.summary["score"][0])


def test_a_trial_that_misses_the_bound_loses_to_one_that_meets_it():
    grid = {"search": "grid", "params": {"min_child_weight": [1e6, 1]}, "ensemble": False}
    run = compare(rare(), target="y", min_precision=0.5, folds=1, models={"xgboost": grid})
    values = run.trials.set_index("min_child_weight")["value"]
    assert values[1e6] == 0 < values[1] == run.summary["validation_score"][0]
