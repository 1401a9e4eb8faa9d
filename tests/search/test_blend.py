"""Bags, the blend, and one time limit for the whole run."""

import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import bakeoff
from bakeoff import workflow
from bakeoff.evaluation.scores import default_model
from bakeoff.metrics.blending import blend_weights, fit_temperature
from bakeoff.metrics.predictions import Predictions
from bakeoff.runs.leaderboard import leaderboard
from bakeoff.runs.remarks import remarks
from bakeoff.study import ALL_MODELS
from faulty import Faulty
from helpers import assert_same_results, churn_table, compare

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 6))
# A line and a step: neither family can learn both well.
Y = X.sum(axis=1) + 3 * (X[:, 0] * X[:, 1] > 0) + rng.normal(size=500) / 3
PAIR = {"models": {"linear": {}, "xgboost": {"params": {"learning_rate": 0.3}}}, "folds": 3}


def test_threads_do_not_change_a_prediction():
    run = compare(X, Y, **PAIR)
    rows = run.schema.features(pd.DataFrame(X).rename(columns=str), run.schema.style)
    blend = run._model("blend", all_rows=False)
    np.testing.assert_array_equal(blend.predict(rows, in_parallel=True), blend.predict(rows))


def test_a_bag_is_the_mean_of_its_fold_models_and_nothing_is_refitted(tmp_path):
    class Counting(LinearRegression):
        def fit(self, X, y):
            (tmp_path / f"fit {len(y)} {y[:9].sum()}").touch()
            return super().fit(X, y)

    run = compare(X, Y, models={"own": Counting()})
    assert [int(file.name.split()[1]) for file in tmp_path.glob("fit *")] == [320] * 5
    members = run._model("own", all_rows=False).members
    rows = run.schema.features(pd.DataFrame(X).rename(columns=str), run.schema.style)
    mean = np.mean([member.predict(rows) for member in members], axis=0)
    assert len(members) == run.summary["members"][0] == 5
    np.testing.assert_allclose(run.predict(X)["prediction"], mean[:, 0])


@pytest.mark.parametrize(
    "settings", [{"models": {"linear": {"ensemble": False}}}, {"time": np.arange(500)}]
)
def test_a_plain_model_and_one_for_later_rows_are_refitted(settings):
    run = compare(X, Y, trials=1, **settings)
    assert (run.summary["members"][0], run.details["models"]["linear"]["is_bag"]) == (1, False)


def test_the_blend_beats_its_parts_and_stays_out_of_the_verdict():
    run = compare(X, Y, **PAIR, refit_all=True, report=True)
    summary = run.summary.set_index("model")
    assert (run.best, summary["validation_score"].idxmin(), "blend" in run.verdict) == (
        "blend",
        "blend",
        False,
    )
    assert summary["search_seconds"]["blend"] == pytest.approx(
        summary["search_seconds"][:2].sum(), abs=0.002
    )
    leader = summary["score"][:2].idxmin()
    assert run.comparisons.iloc[-1][["model_a", "model_b"]].tolist() == ["blend", leader]
    assert run.comparisons["gap"].iloc[-1] == pytest.approx(
        summary["score"]["blend"] - summary["score"][leader]
    )
    assert any(remark.startswith("The blend is") for remark in remarks(run))
    stored = run.predictions.query("model == 'blend'")
    opened = bakeoff.load(run.path)
    np.testing.assert_allclose(opened.predict(X[stored["row"]])["prediction"], stored["prediction"])
    refitted = opened.predict(X[stored["row"]], all_rows=True)["prediction"].to_numpy()
    assert np.std(refitted - Y[stored["row"]]) < summary["score"]["blend"]


@pytest.mark.parametrize("folds", [1, 3])
def test_the_blend_follows_an_extended_run(folds):
    settings = PAIR | {"folds": folds}
    assert compare(X, Y, **settings | {"models": "linear"}, out="run").summary[
        "model"
    ].tolist() == ["linear"]
    compare(X, Y, **settings, out="run")
    assert_same_results(
        compare(X, Y, **settings, trials=3, out="run"), compare(X, Y, **settings, trials=3)
    )


def test_weights_go_to_independent_errors_and_are_bounded():
    truth, *errors = np.random.default_rng(0).normal(size=(13, 8_000, 1))
    known = Predictions("regression", truth, truth)
    weights = blend_weights(
        known, [truth + errors[0], truth + errors[1], truth + 9 * errors[2]], "rmse", 8
    )
    assert weights.tolist() == pytest.approx([0.5, 0.5, 0], abs=0.07)
    assert (
        np.count_nonzero(blend_weights(known, [truth + error for error in errors], "rmse", 8)) == 8
    )


def test_the_temperature_undoes_overconfidence_but_not_on_a_few_rows():
    def temperature(rows):
        logits = np.random.default_rng(0).normal(0, 2, rows)
        truth = np.random.default_rng(1).random(rows) < expit(logits)
        return fit_temperature(
            Predictions("binary", truth * 1, expit(1.5 * np.column_stack([-logits, logits])))
        )

    assert temperature(10_000) == pytest.approx(1.5, abs=0.07)
    assert temperature(10) == pytest.approx(1, abs=0.1)


def limited(*data, **settings):
    return bakeoff.compare(*data, quiet=True, report=False, workers=2, **settings)


@pytest.mark.slow
def test_a_time_limit_uses_every_family_and_says_that_times_were_not_equal():
    run = limited(churn_table(), target="churn", time_limit=15)
    assert run.summary["model"].tolist() == [*ALL_MODELS, "blend"]
    assert set(run.trials["model"]) == set(ALL_MODELS)
    assert run.summary.set_index("model")["score"][run.best] > 0.75
    assert any("times were not equal" in remark for remark in remarks(run))


@pytest.mark.slow
def test_time_goes_to_the_model_that_pays_and_a_larger_limit_extends_the_run():
    def paused(low, high):
        return {
            "estimator": Faulty(pause=0.01),
            "params": {"C": {"low": low, "high": high, "log": True}},
        }

    settings = {
        "models": {"poor": paused(1e-7, 1e-6), "good": paused(0.1, 10.0)},
        "out": "run",
        "folds": 3,
    }
    first = limited(churn_table(), target="churn", time_limit=5, **settings).trials
    later = limited(churn_table(), target="churn", time_limit=9, **settings).trials
    seconds = later.groupby("model")["seconds"].sum()
    assert seconds["good"] > 2 * seconds["poor"]
    assert set(first["C"]) < set(later["C"])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"folds": 1}, {"time": "joined"}])
def test_a_limit_that_is_too_short_or_a_model_that_hangs_still_leaves_a_model(settings):
    frame = churn_table()
    assert len(limited(frame, target="churn", time_limit=0.01, **settings).predict(frame)) == 300
    began, models = time.monotonic(), {"stuck": Faulty("hang"), "linear": {}}
    run = limited(frame, target="churn", time_limit=3, models=models, **settings)
    # The stuck fit would take ten minutes.
    assert (run.best, time.monotonic() - began < 120) == ("linear", True)


@pytest.mark.parametrize(
    ("metric", "winner"),
    [
        ("root_mean_squared_error", 0),
        ("mean_absolute_percentage_error", 1),
        ("root_mean_squared_log_error", 1),
        ("mean_poisson_deviance", 1),
        ("mean_gamma_deviance", 1),
    ],
)
def test_the_weights_follow_a_regression_metric(metric, winner):
    truth = np.exp(np.random.default_rng(0).uniform(0, 9, (2_000, 1)))
    off_by_a_sum, off_by_a_share = truth + 40, truth * 1.1
    known = Predictions("regression", truth, off_by_a_sum, None)
    assert blend_weights(known, [off_by_a_sum, off_by_a_share], metric, 8).argmax() == winner


def test_the_cheaper_of_two_bags_is_known_from_the_time_of_their_trials(monkeypatch):
    # Other tests run beside this one.
    monkeypatch.setattr("bakeoff.evaluation.scores.was_busy", lambda *_: False)
    models = {
        "slow": {"estimator": Faulty(pause=0.4)},
        "quick": {"estimator": Faulty()},
    }
    verdict = compare(churn_table(), target="churn", models=models).verdict
    assert "quick is the cheaper" in verdict
    assert float(verdict.split(" against ")[-1].split()[0]) >= 5 * 0.4 / 2


def test_a_model_that_got_no_time_is_not_shown_as_failed():
    run = limited(churn_table(), target="churn", time_limit=0.01, models="linear,forest,xgboost")
    assert "no time" in leaderboard(run.summary, True)["accuracy"].tolist()
    assert not run.has_failures


def test_a_resumed_run_gives_its_last_repeat_only_its_share_of_the_limit():
    study = SimpleNamespace(time_limit=90, repeats=3)
    options = SimpleNamespace(began=time.monotonic(), report=False)
    assert 20 < workflow._clock(study, options, repeat=2).left() <= 30


def test_later_repeats_do_not_choose_the_default_model():
    """They validate on the test rows of the first, whose models are the saved ones."""
    comparison = SimpleNamespace(
        held_out=True, metric=SimpleNamespace(sign=1), study=SimpleNamespace(models=["a", "b"])
    )
    results = [
        SimpleNamespace(model=model, repeat=repeat, validation_score=score, is_preferred=False)
        for model, scores in {"a": [0.7, 0.9], "b": [0.8, 0.1]}.items()
        for repeat, score in enumerate(scores)
    ]
    assert default_model(comparison, results) == "b"
