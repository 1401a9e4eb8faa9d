"""Our own scores, behind our own gate. After a deliberate change: make baselines."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import bakeoff
from helpers import needs
from score_runs import BASELINES, score_run

NEW_SEED = 5


@pytest.mark.parametrize(
    "study", ["digits", "diabetes", pytest.param("reuters", marks=pytest.mark.scores)]
)
def test_scores_have_not_fallen(study, tmp_path):
    if study == "reuters":
        needs("reuters.npz")
    bakeoff.assert_no_regression(score_run(study, NEW_SEED, tmp_path), BASELINES)


@pytest.mark.scores
@pytest.mark.parametrize("seed", range(NEW_SEED + 1, NEW_SEED + 11))
@pytest.mark.parametrize("study", ["digits", "diabetes"])
def test_the_gate_passes_new_seeds(study, seed, tmp_path):
    bakeoff.assert_no_regression(score_run(study, seed, tmp_path), BASELINES)


class ShuffledLabels(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, np.random.default_rng(0).permutation(y))


@pytest.mark.scores
def test_the_gate_fails_on_sabotage(tmp_path):
    # The MLP barely learns, and XGBoost is removed.
    models = {
        "mlp": {"params": {"learning_rate": 1e-5}},
        "linear": {"estimator": ShuffledLabels()},
    }
    table = bakeoff.check(score_run("digits", NEW_SEED, tmp_path, models=models), BASELINES)
    assert dict(zip(table["model"], table["reason"], strict=True)) == {
        "blend": "worse than allowed",
        "mlp": "worse than allowed",
        "linear": "worse than allowed",
        "xgboost": "the model is missing from the run",
    }


@pytest.mark.scores
def test_the_gate_fails_a_regression_that_only_guesses(tmp_path):
    run = score_run("diabetes", NEW_SEED, tmp_path, models={"linear": {"params": {"C": 1e-9}}})
    assert not bakeoff.check(run, BASELINES)["passed"].any()
