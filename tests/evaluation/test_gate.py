from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bakeoff
from bakeoff.evaluation.gate import check_scores, make_baseline
from bakeoff.runs.baselines import check_run, record_baseline
from helpers import churn_table, cli, compare


def summary(score, seed=0, **changes):
    row = {
        "study": "s",
        "model": "m",
        "metric": "log_loss",
        "higher_is_better": False,
        "score": score,
        "seed": seed,
    }
    return pd.DataFrame(
        [
            row
            | {"data_hash": "h", "test_rows": 500, "search_seconds": 10.0, "fit_seconds": 1.0}
            | changes
        ]
    )


SCORES = [0.50, 0.51, 0.49, 0.50, 0.52]
BASELINE = make_baseline([summary(score, seed) for seed, score in enumerate(SCORES)])


def test_the_tolerance_is_a_t_prediction_bound_in_the_metrics_direction():
    allowed = stats.t.ppf(0.999, 4) * np.std(SCORES, ddof=1) * np.sqrt(1.2)
    passed = [
        check_scores(summary(np.mean(SCORES) + change), BASELINE)["passed"][0]
        for change in (-0.4, allowed * 0.99, allowed * 1.01)
    ]
    assert passed == [True, True, False]


def test_seeds_that_agree_by_chance_leave_a_floor():
    baseline = make_baseline([summary(0.5, seed) for seed in range(5)])
    assert [check_scores(summary(score), baseline)["passed"][0] for score in (0.502, 0.503)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    "run",
    [
        summary(np.nan),
        summary(0.1, model="x"),
        summary(0.1, data_hash="x"),
        summary(0.1, metric="x"),
        summary(0.1, study="x"),
    ],
)
def test_what_cannot_be_compared_fails(run):
    assert not check_scores(run, BASELINE)["passed"].any()


def test_a_damaged_baseline_fails():
    assert not any(
        check_scores(summary(0.1), BASELINE.assign(**{key: np.nan}))["passed"][0]
        for key in ("mean", "std")
    )


def test_times_are_gated_only_on_request():
    slow = summary(0.5, search_seconds=30.0)
    assert check_scores(slow, BASELINE)["passed"].all()
    assert check_scores(slow, BASELINE, times=True)["passed"].tolist() == [True, False]


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1e-3, 1e12, 1e30])
def test_a_stored_baseline_gates_alike_in_any_unit(unit, tmp_path):
    def run(score, seed=0):
        facts = {"study": {"seed": seed}, "data_hash": "h", "metric": {"definition": ""}}
        return SimpleNamespace(summary=summary(unit * score), facts=facts)

    path = tmp_path / "baseline.csv"
    record_baseline([run(score, seed) for seed, score in enumerate(SCORES)], path)
    passed = [check_run(run(score), path, times=False)["passed"][0] for score in (0.59, 0.60)]
    assert passed == [True, False]


def test_one_seed_is_no_baseline():
    with pytest.raises(bakeoff.BadInput, match="two seeds"):
        make_baseline([summary(0.5), summary(0.5)])


def test_the_commands_and_the_assertion():
    settings = {"target": "churn", "test": churn_table(seed=1)}
    runs = [compare(churn_table(), seed=seed, **settings).path for seed in range(5)]
    assert cli("baseline", *runs, "-o", "baseline.csv").returncode == 0
    pd.read_csv("baseline.csv", dtype={"data_hash": str}).to_csv(
        "resaved.csv", sep=";", decimal=",", index=False
    )
    bakeoff.assert_no_regression(compare(churn_table(), seed=9, **settings), "resaved.csv")
    worse = compare(
        churn_table(), models={"linear": {"params": {"C": 1e-9, "loss": "logistic"}}}, **settings
    )
    with pytest.raises(AssertionError, match="worse than allowed"):
        bakeoff.assert_no_regression(worse, "baseline.csv")
    done = cli("check", worse.path, "--baseline", "baseline.csv")
    assert (done.returncode, "allowed" in done.stdout) == (1, True)
