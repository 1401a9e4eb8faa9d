"""Opens the run that was frozen at format 1. A script too, for environments without pytest."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import bakeoff
from bakeoff.report.page import write_report

FROZEN = Path(__file__).parent / "fixtures/format-1"


def check_frozen_run():
    run = bakeoff.load(FROZEN / "run")
    assert run.summary["model"].tolist() == ["mlp", "xgboost", "linear"]
    for name, stored in run.predictions.groupby("model"):
        again = run.predict(FROZEN / "rows.csv", name).iloc[stored["row"]]
        assert again["prediction"].tolist() == stored["prediction"].tolist()
        np.testing.assert_allclose(again["proba_Yes"], stored["proba_Yes"], atol=1e-5)
    bakeoff.assert_no_regression(run, FROZEN / "baseline.csv")
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(run.path, Path(folder, "run"))
        write_report(bakeoff.load(copy), copy)
        assert "Paired gaps" in (copy / "report.html").read_text()


if __name__ == "__main__":
    check_frozen_run()
