"""Regression models learn what the metric rewards, and know how wrong they may be."""

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff.study import ALL_MODELS
from helpers import churn_table, compare
from in_process import invoke

QUICK = {name: {} for name in ALL_MODELS}


def skewed(rows, seed=0):
    """For x = 0 and 1: a median of 1 and 20, and a mean 1.65 times that."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=rows)
    return pd.DataFrame({"x": x, "y": 20.0**x * rng.lognormal(size=rows)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "best"),
    [("mae", 20), ("rmsle", 20.6), ("mape", 7.4), ("poisson", 33), ("gamma", 33)],
)
def test_every_family_finds_the_metrics_own_optimum(metric, best):
    run = compare(
        skewed(2_500), target="y", metric=metric, models=QUICK, trials=1, folds=1, copies="mixed"
    )
    assert run.summary["error"].isna().all()
    predicted = {model: run.predict({"x": 1}, model)["prediction"][0] for model in QUICK}
    assert predicted == pytest.approx(dict.fromkeys(QUICK, best), rel=0.25)


def test_intervals_cover_and_widen_where_the_errors_are_larger():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        x, kind = rng.normal(size=count), rng.choice(["calm", "wild"], count)
        return pd.DataFrame(
            {
                "x": x,
                "kind": kind,
                "y": 3 * x + np.where(kind == "wild", 4, 1) * rng.normal(size=count),
            }
        )

    run, new = compare(rows(2_000, 0), target="y", out="run", refit_all=True), rows(4_000, 1)
    for level in (0.5, 0.9):
        found = run.predict(new, interval=level)
        covered = new["y"].between(found["lower"], found["upper"]).groupby(new["kind"]).mean()
        assert covered.tolist() == pytest.approx([level] * 2, abs=0.07)
        assert covered.mean() == pytest.approx(level, abs=0.03)
    widths = (found["upper"] - found["lower"]).groupby(new["kind"]).mean()
    assert widths["wild"] > 2.5 * widths["calm"]
    tested = run.predict(rows(2_000, 0).iloc[run.predictions["row"]], interval=0.9)
    assert run.summary["coverage"][0] == pytest.approx(
        run.predictions["truth"].between(tested["lower"].values, tested["upper"].values).mean()
    )
    new.to_csv("new.csv", index=False)
    for _ in range(2):
        assert (
            invoke("predict", "run", "new.csv", "--interval", 0.9, "--all-rows", "-o", "out.csv")
            == ""
        )
    assert pd.read_csv("out.csv").columns.tolist() == ["prediction", "lower", "upper"]
    for level, words in ((90, "between 0 and 1"), (0.99999, "validation rows")):
        with pytest.raises(bakeoff.BadInput, match=words):
            run.predict(new, interval=level)


def test_classes_have_no_intervals(churn_run):
    with pytest.raises(bakeoff.BadInput, match="for a regression"):
        churn_run.predict(churn_table(), interval=0.9)
