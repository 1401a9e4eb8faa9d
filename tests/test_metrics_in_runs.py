"""Whole runs under metrics that need care: absent classes, extreme units, and limited domains."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bakeoff
from bakeoff.metrics.metric import get_metric
from helpers import compare

LINEAR_AND_FLAT = {"linear": {}, "flat": {"kind": "linear", "params": {"C": 1e-3}}}


def skewed_prices(rows=200):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": b, "price": np.exp(1 + 1.5 * a + noise / 4)})


@pytest.mark.parametrize(
    ("metric", "counts"),
    [
        ("root_mean_squared_log_error", False),
        ("mean_squared_log_error", True),
        ("mean_poisson_deviance", True),
        ("mean_gamma_deviance", False),
    ],
)
def test_predictions_stay_in_the_metrics_domain(metric, counts):
    frame = skewed_prices()
    frame["price"] = frame["price"].round() if counts else frame["price"]
    train, test = frame[:150], frame[150:].copy()
    # Smaller than any training target, which must not move the floor.
    test.loc[150, "price"] = 1e-9
    run = compare(train, test=test, target="price", metric=metric, trials=1, folds=2)
    assert set(run.trials["state"]) == {"complete"}
    rows = run.predictions
    expected = getattr(metrics, metric)(rows["truth"], rows["prediction"])
    assert run.summary["score"][0] == pytest.approx(expected)
    floor = train["price"].mean() / 100 if "poisson" in metric else train["price"].min() / 2
    far = bakeoff.load(run.path).predict(pd.DataFrame({"a": [-50.0], "b": [0.0]}))
    assert rows["prediction"].min() >= far["prediction"][0] == pytest.approx(floor)


def test_a_floor_is_learned_for_each_target_and_only_where_the_metric_needs_one():
    floor = get_metric("mean_squared_log_error").domain.floor
    assert floor(np.array([[0.0, 8.0], [3.0, 6.0]])).tolist() == [0, 3]
    run = compare(skewed_prices(), target="price", trials=1)
    assert run.predictions["prediction"].min() < 0


@pytest.mark.parametrize("in_test", [False, True])
@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("mean_absolute_percentage_error", 0),
        ("mean_absolute_percentage_error", 1e-20),
        ("root_mean_squared_log_error", -0.5),
        ("mean_squared_log_error", -3),
        ("mean_poisson_deviance", -1),
        ("mean_gamma_deviance", 0),
    ],
)
def test_one_target_outside_the_domain_is_refused_before_training(metric, value, in_test, tmp_path):
    train, test = skewed_prices(6_000), skewed_prices(50)
    (test if in_test else train).iloc[-1, -1] = value
    with pytest.raises(bakeoff.BadInput, match=f"'price' has 1 row .* {value:g};"):
        compare(train, test=test, target="price", metric=metric)
    assert not list(tmp_path.iterdir())


def with_rare_class():
    """Only one training row has the class 1, so the test and validation rows lack it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    y = np.array([0, 2, 3])[np.digitize(X[:, 0] + rng.normal(size=150), [-0.5, 0.5])]
    y[0] = 1
    return (X[:100], y[:100]), (X[100:], y[100:])


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("top_k_accuracy", metrics.top_k_accuracy_score),
        ("brier_score", metrics.brier_score_loss),
        ("d2_log_loss_score", metrics.d2_log_loss_score),
    ],
)
def test_a_run_whose_scored_rows_lack_a_class_is_scored_over_all_classes(metric, function):
    train, test = with_rare_class()
    run = compare(*train, test=test, metric=metric, trials=1)
    probabilities = run.predictions.filter(like="proba_")
    row = run.summary.iloc[0]
    assert row["score"] == pytest.approx(function(test[1], probabilities, labels=range(4)))
    assert row["ci_low"] < row["score"] < row["ci_high"]
    assert 0.5 < row["roc_auc"] < 1


def test_a_metric_that_an_absent_class_leaves_undefined_is_refused():
    train, test = with_rare_class()
    with pytest.raises(bakeoff.BadInput, match="test rows, which lack a class"):
        compare(*train, test=test, metric="roc_auc_ovr")
    test[1][0] = 4
    test[1][1] = 1
    with pytest.raises(bakeoff.BadInput, match="validation rows, which lack a class"):
        compare(*train, test=test, metric="roc_auc_ovr")


def test_the_verdict_does_not_depend_on_the_targets_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300) / 4
    gaps = []
    for unit in (1e-15, 1e15):
        train, test = (X[:200], unit * y[:200]), (X[200:], unit * y[200:])
        run = compare(*train, test=test, models=LINEAR_AND_FLAT, trials=1)
        assert run.verdict.startswith("linear wins")
        gaps.append(run.comparisons.loc[0, ["gap", "ci_low", "ci_high"]].to_numpy(float) / unit)
    assert gaps[0] == pytest.approx(gaps[1], rel=1e-4)


def test_two_repeats_ask_for_more_and_keep_the_interval_in_range():
    rng = np.random.default_rng(0)
    run = compare(rng.normal(size=(60, 2)), np.arange(60) % 2, metric="auc", repeats=2, trials=1)
    assert 0 <= run.summary["ci_low"][0] < run.summary["ci_high"][0] <= 1
    assert "More repeats are needed" in run.verdict
