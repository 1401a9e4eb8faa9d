"""Whichever file of a run is lost or cut short, a command answers rightly or refuses in one line."""

import shutil
from pathlib import Path
from unittest.mock import MagicMock

import optuna
import pandas as pd
import pytest

import bakeoff
from bakeoff.report import page
from helpers import assert_same_results, churn_table, compare
from in_process import invoke

ROWS = churn_table(60)[["age", "charge", "plan", "churn"]]
SETTINGS = {"target": "churn", "folds": 1, "models": "linear,xgboost", "trials": 1}
DAMAGES = {
    "missing": lambda content: None,
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "last line lost": lambda content: content[: content.rfind(b"\n", 0, -1) + 1],
}


def long(*damages):
    return [pytest.param(damage, marks=pytest.mark.long) for damage in damages]


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    ROWS.to_csv(folder / "rows.csv", index=False)
    runs = [compare(ROWS, **SETTINGS, out=folder / str(seed), seed=seed) for seed in (0, 1)]
    bakeoff.baseline(runs, folder / "baseline.csv")
    return runs[0]


def damaged_copies(run, damage):
    for file in sorted(path for path in run.path.rglob("*.*") if path.is_file()):
        shutil.rmtree("run", ignore_errors=True)
        copy = shutil.copytree(run.path, Path("run")) / file.relative_to(run.path)
        copy.unlink()
        if (content := DAMAGES[damage](file.read_bytes())) is not None:
            copy.write_bytes(content)
        yield copy


@pytest.mark.parametrize("damage", ["missing", *long("emptied", "halved", "last line lost")])
@pytest.mark.slow
def test_reading_commands(intact, damage, monkeypatch):
    # Figures are slow, and the page's tables read the same files.
    monkeypatch.setattr(page, "_FIGURES", {part: [] for part in page._FIGURES})
    monkeypatch.setattr("bakeoff.dashboard.make_server", MagicMock())
    monkeypatch.setattr("os.nice", MagicMock())
    rows, baseline = intact.path.with_name("rows.csv"), intact.path.with_name("baseline.csv")
    commands = {
        "linear.csv": ["predict", "run", rows, "--model", "linear", "-o", "linear.csv"],
        "xgboost.csv": ["predict", "run", rows, "--model", "xgboost", "-o", "xgboost.csv"],
        "run/report.html": ["report", "run"],
    }
    shutil.copytree(intact.path, "run")
    right = {name: invoke(*command) or Path(name).read_text() for name, command in commands.items()}
    for file in damaged_copies(intact, damage):
        for name, command in commands.items():
            assert invoke(*command) or Path(name).read_text() == right[name], file
        invoke("check", "run", "--baseline", baseline)
        if file.name in ("optuna.db", "state.json") and not invoke("dashboard", "run"):
            assert len(optuna.get_all_study_names("sqlite:///run/optuna.db")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["halved", *long("missing", "emptied")])
def test_the_same_command_mends_the_folder(damage):
    settings, refused = SETTINGS | {"models": "linear"}, set()
    first = compare(ROWS, **settings, out="first")
    for file in damaged_copies(first, damage):
        try:
            mended = compare(ROWS, **settings, out="run")
        except (bakeoff.BadInput, bakeoff.RunFailed) as error:
            assert "--fresh" in str(error)
            refused.add(file.name)
            mended = compare(ROWS, **settings, out="run", fresh=True)
        assert_same_results(mended, first)
        assert mended.was_rerun or "models" not in file.parts
        pd.testing.assert_frame_equal(mended.predict(ROWS), first.predict(ROWS))
    assert refused == {"state.json"}


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["halved", *long("missing", "emptied")])
def test_a_search_with_damaged_files_is_extended_rightly(damage):
    settings = SETTINGS | {"models": "linear"}
    longer = compare(ROWS, **settings | {"trials": 2})
    for file in damaged_copies(compare(ROWS, **settings, out="first"), damage):
        if "search" in file.parts or file.name == "optuna.db":
            try:
                assert_same_results(compare(ROWS, **settings | {"trials": 2}, out="run"), longer)
            except bakeoff.RunFailed as error:
                assert (file.name, damage, "delete it" in str(error)) == (
                    "optuna.db",
                    "halved",
                    True,
                )
