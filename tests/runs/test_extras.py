"""Importances, figures and the refit come beside a scored model, and never cost it."""

import os
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import bakeoff
from bakeoff.data.dataset import LabelledRows
from bakeoff.data.features import Features, Slot
from bakeoff.diagnostics.importance import importances
from bakeoff.evaluation.result import timed_prediction
from bakeoff.metrics.metric import get_metric
from bakeoff.report import page
from bakeoff.runs.remarks import remarks
from helpers import churn_table, compare
from in_process import invoke

ROWS = churn_table(100)


class Small(LogisticRegression):
    """Fails on more rows than a split of ROWS has."""

    def fit(self, X, y):
        if len(y) > 90:
            raise MemoryError("too many rows")
        return super().fit(X, y)

    def predict_proba(self, X):
        if len(X) > 90:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().predict_proba(X)


def test_a_failed_importance_refit_and_figure_leave_the_model_and_the_page(monkeypatch):
    def broken(run):
        raise ValueError("no ink")

    monkeypatch.setitem(page._FIGURES, "search", [broken])
    with pytest.warns(UserWarning) as warned:
        run = compare(
            ROWS, target="churn", models={"own": Small()}, refit_all=True, report=True, folds=1
        )
    assert len(run.predict(ROWS.head())) == 5
    said, html = " ".join(str(w.message) for w in warned), (run.path / "report.html").read_text()
    for words in ("importances failed: the worker crashed", "refit on all rows failed", "no ink"):
        assert words in said
        assert words in html
    assert (run.path / "figures/scores.png").exists()
    assert not any("--all-rows uses" in remark for remark in remarks(run))
    with pytest.raises(bakeoff.BadInput, match="too many rows"):
        run.predict(ROWS, all_rows=True)


def test_no_report_skips_importances_and_a_later_page_says_so():
    run = compare(ROWS, target="churn", out="run")
    assert run.details["models"]["linear"]["importance"] == {}
    assert invoke("report", "run") == ""
    assert "importances were not measured for linear" in Path("run/report.html").read_text()


def test_importances_of_a_wide_table_take_little_memory():
    X = np.random.default_rng(0).normal(size=(100, 2_000))
    y = 10 * X[:, :1]
    run = compare(X[:40], y[:40], trials=1, folds=1)
    files = {path.name: path.read_bytes() for path in (run.path / "models/linear").iterdir()}
    test = LabelledRows(Features(X, np.empty((100, 0), np.uint64)), y)
    slots = {str(at): Slot("numbers", at, at + 1) for at in range(100)}
    measured, metric = timed_prediction("", files, test.features), get_metric("r2")
    tracemalloc.start()
    found = importances("", files, test, *measured[:2], slots, metric).losses
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(found, key=found.get) == "0"
    assert peak < 40 * X.nbytes
