"""Ablations: their statistics by simulation, and the answers that the classics know."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff.evaluation import intervals
from bakeoff.evaluation.effects import effects
from bakeoff.metrics.metric import get_metric
from bakeoff.metrics.predictions import Predictions
from helpers import churn_table, compare
from in_process import invoke


@pytest.mark.parametrize(
    ("seed_noise", "harm", "least", "most"),
    [(0.0, 0, 0, 0.07), (0.1, 0, 0, 0.07), (0.02, 0.5, 0.9, 1)],
)
def test_how_often_a_parameter_is_called_important(monkeypatch, seed_noise, harm, least, most):
    monkeypatch.setattr(intervals, "_DRAWS", 100)
    rng, truth, called = np.random.default_rng(0), np.zeros((150, 1)), []

    def seeds(scale):
        """Errors that differ by row, by row and seed, and by the luck of a whole seed."""
        own = rng.normal(size=truth.shape)
        luck = scale + seed_noise * rng.normal(size=3)
        return [
            Predictions(
                "regression",
                truth,
                size * (shared + 0.3 * own + 0.3 * rng.normal(size=truth.shape)),
            )
            for size in luck
        ]

    for _ in range(400):
        shared = rng.normal(size=truth.shape)
        fits = {"best": seeds(1), "a": seeds(1 + harm), "b": seeds(1), "c": seeds(1)}
        bootstrap = intervals.PairedBootstrap(get_metric("rmse"), fits, None, None)
        called.append(any(gap.excludes_zero for gap in effects(bootstrap, "best").values()))
    assert least <= np.mean(called) <= most


@pytest.mark.parametrize(
    ("study", "needs_a_layer"), [("moons", True), ("saturn", True), ("linear", False)]
)
def test_a_hidden_layer_matters_where_the_classics_say(study, needs_a_layer):
    run = bakeoff.run(study, models="mlp", report=False, quiet=True)
    found = run.ablate(params={"depth": [0]}, quiet=True)
    assert found.clear_effects["value"].tolist() == ["0"] * needs_a_layer
    assert ("depth 0 is worse" in found.verdict) == needs_a_layer


@pytest.mark.slow
def test_any_family_from_the_command_line_without_the_test_rows():
    frame = churn_table()
    frame.to_csv("rows.csv", index=False)
    models = {"xgboost": {"params": {"n_estimators": 20}}}
    run = compare(
        "rows.csv",
        target="churn",
        metric="log_loss",
        models=models,
        folds=2,
        out="run",
        report=True,
    )
    assert invoke("ablate", "run", "--param", "n_estimators=1,40", "--param", "max_depth") == ""
    table = pd.read_csv("run/ablation.csv")
    assert table.columns[:8].tolist() == [
        "model",
        "parameter",
        "value",
        "score",
        "gap",
        "ci_low",
        "ci_high",
        "seconds",
    ]
    np.testing.assert_allclose(
        table["gap"], table["score"] - table.query("is_best")["score"].iloc[0], atol=1e-12
    )
    assert table.query("parameter == 'n_estimators'")["value"].tolist() == [1, 20, 40]
    assert "n_estimators 1 is worse" in Path("run/report.html").read_text()

    # With the test rows given, other labels on them change nothing.
    test = frame.iloc[run.predictions["row"]]
    tables = [
        compare(frame.drop(test.index), target="churn", test=rows)
        .ablate(params="C", quiet=True)
        .table.drop(columns="seconds")
        for rows in (test, test.assign(churn=test["churn"].to_numpy()[::-1]))
    ]
    pd.testing.assert_frame_equal(*tables)

    assert "Did you mean 'max_depth'" in invoke("ablate", "run", "--param", "depth")
    shutil.move("rows.csv", "moved.csv")
    assert "--data" in invoke("ablate", "run")
    assert invoke("ablate", "run", "--data", "moved.csv", "--param", "gamma=5") == ""
    assert pd.read_csv("run/ablation.csv")["parameter"].nunique() == 3
    frame[1:].to_csv("rows.csv", index=False)
    assert "data has changed" in invoke("ablate", "run")
    compare("rows.csv", target="churn", out="run", fresh=True)
    assert not Path("run/ablation.csv").exists()


def test_the_given_data_stands_in_for_a_frame_that_has_changed():
    frame = churn_table()
    run = compare(frame, target="churn", folds=2)
    frame["age"] = frame["age"][::-1].to_numpy()
    assert (
        run.ablate(params={"C": [1e-6]}, data=churn_table(), quiet=True)
        .table["score"]
        .notna()
        .all()
    )
