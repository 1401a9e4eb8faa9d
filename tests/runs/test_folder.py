import errno
import json
import os
import resource
from pathlib import Path

import pytest

import bakeoff
from bakeoff.atomic import PARTIAL
from bakeoff.runs.claim import locked
from bakeoff.runs.remarks import remarks
from helpers import assert_same_results, churn_table, cli, compare

ROWS = churn_table(100)


def contents(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*.*")
        if path.suffix in (".csv", ".npy") or path.name == "run.json"
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"target": "paperless"}, "target was"),
        ({"metric": "roc_auc"}, "metric was 'accuracy'"),
        ({"test": 0.3}, "split.test was 0.2"),
        (
            {"models": {"linear": {"params": {"C": 2}}}},
            "models.linear.params.C was None and is now 2",
        ),
        ({"models": "xgboost"}, "has the model linear"),
        ({"trials": 1}, "trials was 2"),
        ({"X": ROWS.assign(age=ROWS["age"] + 1)}, "the data differs"),
    ],
)
def test_another_study_is_refused_or_gets_a_new_folder(change, message):
    first = compare(ROWS, target="churn")
    before, settings = contents(first.path), {"target": "churn"} | change
    rows = settings.pop("X", ROWS)
    with pytest.raises(bakeoff.BadInput, match=message):
        compare(rows, out=first.path, **settings)
    assert compare(rows, **settings).path.name == "data-2"
    assert contents(first.path) == before


def test_another_version_is_refused_and_a_newer_format_is_not_opened():
    compare(ROWS, target="churn", out="run")
    state = json.loads(Path("run/state.json").read_text())
    state["identity"]["settings"]["bakeoff version"] = "0.0.1"
    Path("run/state.json").write_text(json.dumps(state))
    with pytest.raises(bakeoff.BadInput, match="bakeoff version was"):
        compare(ROWS, target="churn", out="run")
    Path("run/run.json").write_text('{"tool": "bakeoff", "format": 99}')
    with pytest.raises(bakeoff.BadInput, match="newer bakeoff"):
        bakeoff.load("run")


def test_more_trials_and_another_model_extend_a_run():
    compare(ROWS, target="churn", trials=5, out="run")
    assert not compare(ROWS, target="churn", trials=5, out="run").was_rerun
    compare(ROWS, target="churn", trials=9, out="run")
    extended = compare(ROWS, target="churn", trials=9, models="linear,xgboost", out="run")
    assert extended.summary["test_looks"].tolist() == [2, 1, 1]
    assert any("scored 2 times" in remark for remark in remarks(extended))
    assert_same_results(
        extended, compare(ROWS, target="churn", trials=9, models="linear,xgboost", out="other")
    )


def test_only_our_own_files_are_ever_cleared():
    Path("theirs/models").mkdir(parents=True)
    Path("theirs/run.json").write_text("{}")
    with pytest.raises(bakeoff.BadInput, match="no run of bakeoff's"):
        compare(ROWS, target="churn", out="theirs", fresh=True)
    assert sorted(path.name for path in Path("theirs").iterdir()) == ["models", "run.json"]
    compare(ROWS, target="churn", out="run")
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(bakeoff.BadInput, match="unknown target"):
        compare(ROWS, target="nothing", out="run", fresh=True)
    assert Path("run/summary.csv").exists()
    assert (
        compare(ROWS, target="churn", out="run", fresh=True, seed=3).summary["test_looks"][0] == 1
    )
    assert Path("run/notes.txt").read_text() == "mine"


def test_a_busy_folder_is_refused():
    with locked(Path("run")), pytest.raises(bakeoff.BadInput, match="busy"):
        compare(ROWS, target="churn", out="run")


@pytest.mark.parametrize("file", ["member-0.npy", "predictions.csv", "run.json"])
def test_a_disk_that_fills_up_leaves_earlier_results_whole(file, monkeypatch):
    compare(ROWS, target="churn", out="run")
    before, opened = contents("run"), Path.open

    def full(path, *arguments, **options):
        if path.name == file + PARTIAL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(bakeoff.RunFailed, match="No space left"):
        patch.setattr(Path, "open", full)
        compare(ROWS, target="churn", out="run", trials=6)
    assert {
        path: content for path, content in contents("run").items() if "pending" not in path.parts
    } == before
    assert_same_results(
        compare(ROWS, target="churn", out="run", trials=6), compare(ROWS, target="churn", trials=6)
    )


@pytest.mark.slow
def test_a_database_that_cannot_grow_gets_a_clear_message():
    ROWS.to_csv("rows.csv", index=False)
    compare("rows.csv", target="churn", out="run")
    before = contents("run")
    command = [
        "run",
        "rows.csv",
        "--target",
        "churn",
        "--models",
        "linear",
        "--trials",
        200,
        "--out",
        "run",
    ]
    done = cli(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Earlier results are whole" in done.stderr
    assert contents("run") == before
