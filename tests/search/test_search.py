import subprocess
import sys
import time
from itertools import product

import numpy as np
import pandas as pd
import psutil
import pytest
from optuna.distributions import FloatDistribution
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bakeoff
from bakeoff.data.splits import make_split
from bakeoff.machine import OtherWork
from bakeoff.processes import LocalCluster, default_workers
from bakeoff.runs.remarks import remarks
from bakeoff.search.proposer import Proposer
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.space import Space
from bakeoff.study import SplitSpec
from faulty import Faulty
from helpers import assert_same_results, churn_table, compare, load

ROWS = churn_table(150)
FREE_C = {"C": {"low": 1e-4, "high": 10.0, "log": True}}


@pytest.mark.slow
def test_the_clock_steers_nothing_under_trials():
    class Jittery(Faulty):
        def fit(self, X, y):
            time.sleep(np.random.default_rng().random() * 0.03)
            return super().fit(X, y)

    models = {"own": {"estimator": Jittery(), "params": FREE_C}}
    first, other, reseeded = (
        compare(
            ROWS,
            target="churn",
            models=models,
            trials=20,
            metric="log_loss",
            out=str(at),
            seed=at // 2,
        )
        for at in range(3)
    )
    assert_same_results(first, other)
    assert set(first.trials["state"]) == {"complete", "pruned"}
    assert first.trials["C"].is_unique
    assert not set(first.trials["C"][1:]) & set(reseeded.trials["C"])


def test_tpe_learns_from_every_trial_that_it_may_know_of():
    space = Space({}, {}, {}, {"x": FloatDistribution(0, 1)}, [])
    proposer, trials = Proposer(space, "tpe", sign=-1, seed=0), []
    for number in range(60):
        point = proposer.propose(number, trials, trials)
        assert point == Proposer(space, "tpe", sign=-1, seed=0).propose(number, trials, trials)
        trials.append(Trial(number, point, "complete", 0, loss=abs(point["x"] - 0.7)))
    assert np.median([trial.loss for trial in trials[40:]]) < 0.1


def test_a_study_fixes_values_and_narrows_ranges():
    params = {
        "max_depth": {"low": 2, "high": 3},
        "subsample": 0.9,
        "n_estimators": [3.0, 5],
        "reg_lambda": {"low": 1, "high": 2},
    }
    trials = compare(
        ROWS, target="churn", models={"xgboost": {"search": "random", "params": params}}, trials=8
    ).trials
    assert (set(trials["max_depth"]), set(trials["subsample"]), set(trials["n_estimators"])) == (
        {2, 3},
        {0.9},
        {3, 5},
    )
    assert trials["reg_lambda"].between(1, 2).all()
    assert trials["reg_lambda"].nunique() > 4


@pytest.mark.parametrize("search", ["grid", "tpe", "random"])
def test_a_small_space_is_tried_once_and_scored_as_scikit_learn_would(search):
    frame = ROWS[["age", "charge", "churn"]].dropna()
    params = {"n_neighbors": [5, 15, 25], "p": [1, 2]}
    run = compare(
        frame,
        target="churn",
        models={"near": {"estimator": KNeighborsClassifier(), "search": search, "params": params}},
        budget=30,
        metric="log_loss",
    )
    assert sorted(zip(run.trials["n_neighbors"], run.trials["p"], strict=True)) == list(
        product(*params.values())
    )
    split = make_split(load(frame, target="churn"), SplitSpec(), 0)
    train, folds = frame.iloc[split.train], [(fold.train, fold.valid) for fold in split.folds]
    for trial in run.trials.query("state == 'complete'").itertuples():
        model = make_pipeline(StandardScaler(), KNeighborsClassifier(trial.n_neighbors, p=trial.p))
        chances = cross_val_predict(
            model, train[["age", "charge"]], train["churn"], cv=folds, method="predict_proba"
        )
        assert trial.value == pytest.approx(log_loss(train["churn"], chances))


@pytest.mark.slow
def test_bad_trials_fail_with_their_reason_and_the_search_goes_on():
    faults = {
        "estimator": Faulty(),
        "search": "grid",
        "params": {"fault": ["raise", "nan", "crash", "hang", "none"]},
    }
    run = compare(ROWS, target="churn", models={"own": faults}, trials=5, trial_timeout=3)
    assert run.trials["state"].tolist() == ["failed"] * 4 + ["complete"]
    for error, words in zip(
        run.trials["error"],
        ["ValueError: <b>no good", "NaN", "crashed", "timed out after 3"],
        strict=False,
    ):
        assert words in error
    assert run.summary["score"][0] > 0.7


@pytest.mark.slow
def test_a_hang_ends_with_the_budget():
    faults = {"estimator": Faulty(), "search": "grid", "params": {"fault": ["hang", "none"]}}
    run = compare(ROWS, target="churn", models={"own": faults}, budget=2)
    assert run.trials["state"].tolist() == ["failed", "complete"]
    assert "budget" in run.trials["error"][0]
    assert run.summary["score"][0] > 0.7


@pytest.mark.slow
def test_a_model_that_always_fails_leaves_the_others_reported():
    diverging = {"params": {"optimizer": "sgd", "learning_rate": 1e12, "epochs": 9}}
    run = compare(ROWS, target="age", models={"mlp": diverging, "linear": {}}, trials=1)
    assert "NaN" in run.summary["error"][0]
    assert run.best == "linear"
    assert np.isfinite(run.summary["score"][1])


def test_a_tiny_budget_still_gives_models():
    run = compare(churn_table(2_000), target="churn", models="mlp,xgboost,linear", budget=0.001)
    assert (run.summary["score"] > 0.7).all()


class Patient(bakeoff.ModelFamily):
    """The better configuration never ends by itself, but answers the deadline."""

    def space(self, data):
        return {"endless": [False, True]}

    def fit(self, params, data):
        while params["endless"] and not data.is_overdue:
            time.sleep(0.01)
        model = LogisticRegression(C=1 if params["endless"] else 1e-4).fit(data.X, data.y)
        return bakeoff.FitResult(model, cut_short=params["endless"])


def test_a_trial_that_is_cut_short_is_never_ranked():
    run = compare(ROWS, target="churn", models={"own": Patient()}, budget=2, metric="log_loss")
    trials = run.trials.set_index("endless")
    assert trials["state"].to_dict() == {False: "complete", True: "pruned"}
    assert (trials["error"][True], np.isnan(trials["value"][True])) == (CUT_SHORT, True)
    assert {member["trial"] for member in run.details["models"]["own"]["members"]} == {0}


class TooSlowToCrossValidate(Patient):
    def space(self, data):
        return {"endless": True, "unused": {"low": 0.0, "high": 1.0}}


@pytest.mark.slow
def test_a_budget_that_is_too_small_for_a_bag_goes_to_one_fit():
    run = compare(ROWS, target="churn", models={"own": TooSlowToCrossValidate()}, budget=5, folds=5)
    (row,) = run.summary.itertuples()
    assert set(run.trials["error"]) == {CUT_SHORT}
    # Doomed trials would otherwise take it all, and leave the fit its least time of 2 seconds.
    assert row.fit_seconds > 2.8


@pytest.mark.slow
def test_a_budget_is_used_and_kept():
    models = {"own": {"estimator": Faulty(pause=0.05), "params": FREE_C}}
    (row,) = compare(ROWS, target="churn", models=models, budget=4).summary.itertuples()
    # The space has no end, so only the budget can have ended the search.
    assert 2 < row.search_seconds + row.fit_seconds < 8
    assert row.trials > 3


def test_a_poor_trial_ends_on_the_screening_sample(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7_000, 3))

    class Counting(LogisticRegression):
        def fit(self, X, y):
            (tmp_path / f"{self.C} {len(y)}").touch()
            return super().fit(X, y)

    models = {
        "own": {
            "estimator": Counting(),
            "search": "random",
            "params": {"C": {"low": 1e-6, "high": 1.0, "log": True}},
        }
    }
    run = compare(
        X, X[:, 0] > rng.logistic(size=7_000), models=models, trials=20, metric="log_loss", folds=1
    )
    fits = pd.DataFrame(
        [map(float, file.name.split()) for file in tmp_path.glob("* *")], columns=["C", "rows"]
    )
    pruned, complete = (run.trials.query(f"state == '{state}'") for state in ("pruned", "complete"))
    assert len(pruned) >= 3
    assert pruned["C"].median() < complete["C"].median()
    most_rows = fits.groupby("C")["rows"].max()
    assert most_rows.reindex(pruned["C"], method="nearest").tolist() == [4_480 / 4] * len(pruned)
    assert (most_rows.reindex(complete["C"], method="nearest") >= 4_480).all()


@pytest.mark.slow
def test_a_users_optuna_logging_is_left_alone():
    code = (
        "import optuna, numpy, bakeoff; optuna.logging.set_verbosity(optuna.logging.DEBUG)\n"
        "x = numpy.arange(60.0)[:, None] / 7\n"
        "bakeoff.compare(x, x[:, 0] > 4, models='linear', trials=9, quiet=True, report=False)\n"
        "print(optuna.logging.get_verbosity())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("10\n", "")


@pytest.mark.slow
def test_a_larger_budget_counts_what_was_spent():
    models = {"own": {"estimator": Faulty(pause=0.02), "params": FREE_C}}
    first = compare(ROWS, target="churn", models=models, budget=1.5, out="run")
    trials, spent = first.trials, first.summary["search_seconds"][0]
    later = compare(ROWS, target="churn", models=models, budget=4, out="run").trials
    assert later["C"][: len(trials)].tolist() == trials["C"].tolist()
    assert later["ended_at"][len(trials) :].min() > spent


def test_workers_follow_cpu_affinity_and_use_one_thread():
    me = psutil.Process()
    cores = me.cpu_affinity()
    try:
        me.cpu_affinity(cores[:1])
        assert default_workers() == 1
    finally:
        me.cpu_affinity(cores)

    class Counting(Faulty):
        def fit(self, X, y):
            from threadpoolctl import threadpool_info

            assert {pool["num_threads"] for pool in threadpool_info()} == {1}
            return super().fit(X, y)

    assert compare(ROWS, target="churn", models={"own": Counting()}).summary["error"].isna().all()


def test_another_programs_work_is_noticed(monkeypatch):
    monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [])
    meter = OtherWork()
    psutil.Popen(["timeout", "1.5", "sh", "-c", "while :; do :; done"])
    time.sleep(1.2)
    assert meter.cores() > 0.25


@pytest.mark.chaos
def test_memory_is_flat_over_a_thousand_mlp_trials(monkeypatch):
    LocalCluster.stop_spare()
    used = {}

    def measure(self, share, trials, best):
        if trials >= 100 and trials // 50 not in used:
            me = psutil.Process()
            used[trials // 50] = sum(
                member.memory_info().rss for member in (me, *me.children(recursive=True))
            )

    monkeypatch.setattr("bakeoff.listener.Listener.progress", measure)
    compare(ROWS, target="churn", models={"mlp": {"params": {"epochs": 2}}}, trials=1_000, folds=2)
    assert used[20] < 1.2 * used[2], used


@pytest.mark.slow
def test_a_grid_that_ran_out_of_time_is_completed_by_a_larger_budget():
    grid = {"estimator": Faulty(pause=0.15), "search": "grid", "params": {"C": list(range(1, 11))}}
    first = compare(ROWS, target="churn", models={"own": grid}, budget=0.2, out="run")
    assert "pruned" in set(first.trials["state"])
    assert any("of its grid's 10 points" in remark for remark in remarks(first))
    whole = compare(ROWS, target="churn", models={"own": grid}, budget=60, out="run")
    assert sorted(whole.trials.query("state == 'complete'")["C"]) == list(range(1, 11))
