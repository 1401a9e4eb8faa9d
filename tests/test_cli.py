import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import bakeoff
from bakeoff.study import builtin_studies
from helpers import churn_table, cli


def imported_by(code):
    listing = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", listing], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_help_loads_no_heavy_library_and_the_coordinator_no_tensorflow():
    assert not imported_by("import bakeoff.cli") & {"numpy", "pandas", "pydantic"}
    assert not imported_by("import bakeoff.workflow") & {
        "tensorflow",
        "keras",
        "xgboost",
        "sklearn",
        "matplotlib",
    }


@pytest.mark.slow
def test_a_run_prints_clean_text_and_says_when_it_was_not_rerun():
    churn_table().rename(columns={"age": "[red]age\x1b[31m"}).to_csv("rows.csv", index=False)
    command = [
        "run",
        "rows.csv",
        "--target",
        "churn",
        "--models",
        "linear",
        "--trials",
        1,
        "--no-report",
    ]
    first, again = cli(*command), cli(*command)
    assert first.stdout.startswith("Use linear, because")
    assert "\nlinear reaches accuracy" in first.stdout
    assert "binary classification" in first.stderr
    assert r"[red]age\x1b[31m" in first.stderr
    assert "\x1b" not in first.stdout + first.stderr
    assert ("not rerun" in first.stdout, "not rerun" in again.stdout) == (False, True)
    assert [path.name for path in Path("results/runs").iterdir()] == ["rows"]
    other = cli(*command, "--seed", 1, "--models", "linear,xgboost")
    assert "rows-2, since results/runs/rows holds another: seed was 0 and is now 1" in other.stderr
    predicted = cli("predict", "results/runs/rows-2", "rows.csv")
    assert f"Predicted with {bakeoff.load('results/runs/rows-2').best}," in predicted.stderr


def test_bad_input_gets_one_line_status_2_and_no_folder():
    churn_table().to_csv("rows.csv", index=False)
    for arguments in (
        ["run", "rows.csv", "--target", "chrun"],
        ["run", "digitz"],
        ["predict", ".", "rows.csv"],
    ):
        done = cli(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert not Path("results").exists()


@pytest.mark.slow
def test_a_model_that_fails_makes_the_status_1():
    Path("study.toml").write_text(
        'trials = 1\n[data]\nbuiltin = "plane"\nrows = 60\n[models.linear]\n'
        '[models.bad]\nestimator = "sklearn.svm:SVC"\nparams = { C = -1 }'
    )
    done = cli("run", "study.toml", "--no-report")
    assert done.returncode == 1
    assert "linear reaches" in done.stdout
    assert "bad failed: every trial failed" in done.stdout


def test_the_version_is_shown():
    assert cli("--version").stdout == f"bakeoff {version('bakeoff')}\n"


def test_list_describes_every_study():
    lines = cli("list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == list(builtin_studies())
    assert min(map(len, lines)) > 40
