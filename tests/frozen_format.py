"""Opens the runs that were frozen at each format. A script too, for environments without pytest."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna
import pandas as pd

import bakeoff
from bakeoff.report.page import write_report
from bakeoff.search.storage import open_storage

FROZEN = Path(__file__).parent / "fixtures/format-1"
ROWS = FROZEN / "rows.csv"
MODELS = {
    "run": ["mlp", "xgboost", "linear"],
    "classes": ["xgboost", "residual"],
    "numbers": ["mlp", "linear"],
}


def assert_same_predictions(again, stored):
    stored = stored.filter(regex="^(prediction|proba_)").reset_index(drop=True)
    pd.testing.assert_frame_equal(again.reset_index(drop=True), stored, rtol=1e-5, atol=1e-5)


def check_frozen_runs():
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(FROZEN, Path(folder, "copy")))
        runs = {name: bakeoff.load(copy / name, trust=True) for name in MODELS}
        for name, run in runs.items():
            assert run.predictions["model"].unique().tolist() == MODELS[name]
            for model, stored in run.predictions.groupby("model"):
                assert_same_predictions(run.predict(ROWS, model).iloc[stored["row"]], stored)
            write_report(run, run.path)
            assert "Paired gaps" in (run.path / "report.html").read_text()

        bakeoff.assert_no_regression(runs["run"], FROZEN / "baseline.csv")
        refit = runs["numbers"].predict(ROWS, "mlp", all_rows=True)
        assert_same_predictions(refit[:10], pd.read_csv(FROZEN / "numbers-all-rows.csv"))
        studies = optuna.get_all_study_summaries(open_storage(copy / "classes/optuna.db"))
        values = pd.Series([study.best_trial.value for study in studies], name="value")
        pd.testing.assert_series_equal(values, runs["classes"].trials["value"])


def check_format_2():
    """`numbers` has every family, a blend and intervals. `costs` has an own metric and an ablation."""
    frozen = FROZEN.with_name("format-2")
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(frozen, Path(folder, "copy")))
        numbers, costs = (bakeoff.load(copy / name, trust=True) for name in ("numbers", "costs"))
        for run in (numbers, costs):
            tested = pd.read_csv(ROWS).iloc[run.predictions["row"].unique()]
            for model, stored in run.predictions.groupby("model"):
                assert_same_predictions(run.predict(ROWS, model).iloc[stored["row"]], stored)
            pd.testing.assert_series_equal(
                run.score(tested)["score"], run.summary["score"], rtol=1e-4
            )
        bounds = numbers.predict(ROWS, "blend", interval=0.8)[:10]
        pd.testing.assert_frame_equal(bounds, pd.read_csv(frozen / "intervals.csv"), rtol=1e-4)
        write_report(costs, costs.path)
        assert "One change at a time" in (costs.path / "report.html").read_text()


if __name__ == "__main__":
    check_frozen_runs()
    check_format_2()
