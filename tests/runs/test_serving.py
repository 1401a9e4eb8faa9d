"""A stored model in use: as an estimator, scored again, and on input that has broken."""

import io
import shutil
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.calibration import CalibrationDisplay
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

import bakeoff
from bakeoff.runs.leaderboard import new_scores_as_text
from helpers import churn_table, cli, compare


def test_the_estimator_works_with_scikit_learns_tools():
    # The positive class is the first in the alphabet, and so not the last of `classes_`.
    frame = churn_table().replace({"churn": {"Yes": "gone", "No": "stayed"}}).astype({"age": float})
    X, y = frame.drop(columns="churn"), frame["churn"]
    run = compare(frame, target="churn", positive="gone", metric="f2", out="run")
    expected = run.predict(X)
    joblib.dump(run.estimator(), "model.joblib")
    shutil.rmtree("run")
    model = joblib.load("model.joblib")
    assert (model.classes_.tolist(), model.feature_names_in_.tolist()) == (
        ["gone", "stayed"],
        X.columns.tolist(),
    )
    np.testing.assert_array_equal(model.predict(X), expected["prediction"])
    np.testing.assert_array_equal(model.predict_proba(X.to_numpy())[:, 0], expected["proba_gone"])
    assert get_scorer("roc_auc")(model, X, y) > 0.9
    assert (
        X.columns[permutation_importance(model, X, y, n_repeats=1).importances_mean.argmax()]
        == "age"
    )
    dependence = PartialDependenceDisplay.from_estimator(
        model, X, ["age"], grid_resolution=4, ax=Figure().subplots()
    )
    assert (np.diff(dependence.pd_results[0]["average"]) < 0).all()
    curve = CalibrationDisplay.from_estimator(
        model, X, y, pos_label="gone", n_bins=3, ax=Figure().subplots()
    )
    np.testing.assert_allclose(curve.prob_true, curve.prob_pred, atol=0.15)
    with pytest.raises(ValueError, match="already fitted"):
        cross_val_score(model, X, y)


def test_score_repeats_the_test_scores_on_the_test_rows_and_writes_nothing(churn_run):
    def files():
        return {path: path.stat().st_mtime_ns for path in churn_run.path.rglob("*")}

    rows, before = churn_table().iloc[churn_run.predictions["row"].unique()], files()
    rows.to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(cli("score", churn_run.path, "new.csv").stdout))
    for key in ("score", "ci_low", "ci_high"):
        np.testing.assert_allclose(table[key], churn_run.summary[key])
        np.testing.assert_allclose(table[f"test_{key}"], churn_run.summary[key])
    assert files() == before
    assert (
        churn_run.score(rows.drop(columns="churn"), rows["churn"], model="linear")["score"][0]
        == table["score"][2]
    )
    with pytest.raises(bakeoff.BadInput, match="lack the target 'churn'"):
        churn_run.score(rows.drop(columns="churn"))
    with pytest.raises(bakeoff.BadInput, match="'Maybe'"):
        churn_run.score(rows.replace({"churn": {"No": "Maybe"}}))


def warnings_of(call, rows):
    with warnings.catch_warnings(record=True, action="always") as said:
        call(rows)
    return [str(warning.message) for warning in said]


def test_broken_columns_get_one_warning_and_ordinary_rows_none(churn_run):
    for seed, count in enumerate([1, 1, 3, 12, 12, 40, 40, 2_000], 1):
        assert warnings_of(churn_run.predict, churn_table(count, seed)) == []
    new = churn_table(60, seed=9)
    assert warnings_of(churn_run.predict, new.assign(joined="2031-01-01")) == []
    for name, broken in (
        ("charge", new["charge"] * 100),
        ("charge", new["charge"] / 1_000),
        ("age", new["age"] * 12),
        ("age", new["age"].where(new.index % 3 > 0)),
        ("age", new["age"].astype(str).where(new.index % 2 > 0, "soon")),
        ("plan", None),
    ):
        for call in (churn_run.predict, churn_run.score):
            (said,) = warnings_of(call, new.assign(**{name: broken}))
            assert repr(name) in said
    assert len(warnings_of(churn_run.predict, new.assign(age=9_000)[:1])) == 1


def test_predicting_imports_no_training_or_plotting_library(churn_run):
    program = (
        "import sys, bakeoff; run = bakeoff.load(sys.argv[1]); rows = sys.argv[2]\n"
        "[run.predict(rows, model) for model in run.summary['model']]; run.score(rows); run.estimator().predict(rows)\n"
        "print(*{'tensorflow', 'keras', 'optuna', 'matplotlib', 'seaborn'} & sys.modules.keys())"
    )
    churn_table().to_csv("new.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-c", program, churn_run.path, "new.csv"], capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("", "")


def test_new_scores_fit_a_terminal_of_80_columns(churn_run):
    scores = churn_run.score(churn_table())
    shown = new_scores_as_text(scores)
    assert shown["test score"].tolist() == [f"{score:.1%}" for score in scores["test_score"]]
    assert max(map(len, shown.to_string(index=False).splitlines())) <= 80


def three_classes(labels):
    x = np.tile([0.0, 1.0, 2.0], 40) + np.random.default_rng(0).normal(size=120) / 20
    return pd.DataFrame({"x": x, "y": np.tile(labels, 40)})


def test_score_tells_classes_apart_that_differ_only_in_case():
    rows = three_classes(["AA", "Aa", "aa"])
    assert bakeoff.load(compare(rows, target="y").path).score(rows)["score"].tolist() == [1]


def test_an_own_metric_scores_a_class_that_training_never_saw():
    rows = three_classes(["a", "b", "c"])
    run = compare(rows, target="y", metric=lambda truth, said: np.mean(truth == said))
    rows.loc[:29, "y"] = "d"
    assert run.score(rows)["score"].tolist() == [0.75]


def test_score_says_when_only_the_test_scores_are_weighted():
    rows = three_classes(["a", "b", "c"])
    run = compare(rows[["x"]].to_numpy(), rows["y"], weight=np.arange(1, 121))
    with pytest.warns(UserWarning, match="no weights"):
        run.score(rows[["x"]].to_numpy(), rows["y"])
