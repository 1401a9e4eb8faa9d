"""Only what bakeoff wrote is replaced or removed."""

import base64
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import bakeoff
from bakeoff.report.page import write_report
from bakeoff.runs.folder import RunFolder, stored_models
from frozen_format import FROZEN
from helpers import COMMAND, churn_table, compare
from in_process import invoke

ROWS = churn_table(100)
THEIRS = [
    "figures/mine.png", "figures/residuals.png", "figures/effects-mine.png", "models/mine.pkl",
    "models/linear/notes.txt", "models/linear/member-0.onnx", "models/linear-copy/model.json",
    "models/xgboost/notes.txt", "search/notes.txt", "search/linear/0/trial-best.npz",
    "pending/todo.txt", "pending/models/linear/notes.txt",
]  # fmt: skip


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix() for path in paths}


def add_theirs(folder):
    for name in THEIRS:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")


def assert_theirs_are_kept(folder):
    assert [Path(folder, name).read_text() for name in THEIRS] == ["mine"] * len(THEIRS)


def test_extending_reporting_and_starting_again_keep_a_users_files():
    compare(ROWS, target="churn", out="run")
    add_theirs("run")
    compare(ROWS, target="churn", out="run", trials=4, refit_all=True)
    assert invoke("report", "run") == ""
    assert Path("run/figures/scores.png").exists()
    compare(ROWS, target="churn", out="run", fresh=True, models={"other": {"kind": "linear"}})
    assert_theirs_are_kept("run")
    left = files_in("run") - set(THEIRS)
    assert not [name for name in left if "linear" in name or name.endswith((".png", ".html"))]


def test_clearing_leaves_nothing_of_ours(churn_run):
    folder = Path(shutil.copytree(churn_run.path, "run"))
    RunFolder(folder, {}).clear(stored_models(folder))
    assert {path.name for path in folder.iterdir()} - {".lock"} == {"state.json"}


def test_a_folder_of_the_first_release_is_cleared_alike(monkeypatch):
    shutil.copytree(FROZEN / "classes", "run")
    with monkeypatch.context() as patch:
        patch.setattr("bakeoff.report.canvas.FIGURE_MARK", None)
        # Its pages held each figure whole.
        patch.setattr(
            "bakeoff.report.canvas.Picture.images",
            property(lambda picture: [(base64.b64encode(picture.content).decode(), 1)]),
        )
        write_report(bakeoff.load("run"), Path("run"))
    assert "Software" not in Image.open("run/figures/scores.png").info
    add_theirs("run")
    compare(ROWS, target="churn", out="run", fresh=True)
    assert_theirs_are_kept("run")
    left = files_in("run") - set(THEIRS)
    assert not [name for name in left if "xgboost" in name or "residual" in name or "png" in name]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run/report.html", ["report", "run"]),
        ("both/across.csv", ["report", "run", "run", "-o", "both"]),
        ("both/across.html", ["report", "run", "run", "-o", "both"]),
        ("both/notes.csv", ["baseline", "run", "other", "-o", "both/notes.csv"]),
    ],
)
def test_reports_and_baselines_replace_only_their_own_kind(file, command):
    compare(ROWS, target="churn", out="run")
    compare(ROWS, target="churn", out="other", seed=1)
    Path("both").mkdir()
    Path(file).write_text("a,b\n1,2\n")
    assert Path(file).name in invoke(*command)
    assert Path(file).read_text() == "a,b\n1,2\n"
    Path(file).unlink()
    assert [invoke(*command), invoke(*command)] == ["", ""]


@pytest.mark.parametrize("target", ["churn", "age"])
def test_predict_replaces_only_earlier_predictions(target):
    ROWS.drop(columns=target).assign(prediction=ROWS[target]).to_csv("train.csv", index=False)
    ROWS.to_csv("new.csv", index=False)
    compare("train.csv", target="prediction", out="run")
    Path("notes.txt").write_text("mine")
    Path("link.csv").symlink_to("train.csv")
    predict = ["predict", "run", "new.csv", "-o"]
    for name in ("train.csv", "link.csv", "new.csv", "run/predictions.csv", "notes.txt"):
        before = Path(name).read_bytes()
        assert "--force" in invoke(*predict, name)
        assert Path(name).read_bytes() == before
    assert invoke(*predict, "notes.txt", "--force", "--keep", "id") == ""
    assert invoke(*predict, "notes.txt") == ""
    assert Path("notes.txt").read_text().startswith("prediction")


def test_predict_writes_through_links_and_pipes():
    ROWS.to_csv("rows.csv", index=False)
    compare("rows.csv", target="churn", out="run")
    predict = ["predict", "run", "rows.csv", "-o"]
    Path("link.csv").symlink_to("real.csv")
    assert invoke(*predict, "link.csv") == ""
    text = Path("real.csv").read_text()
    assert (Path("link.csv").is_symlink(), text.count("\n")) == (True, 101)
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert invoke(*predict, "pipe") == ""
        assert pipe.read() == text
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run([*COMMAND, *predict, "/dev/stdout"], stdout=log, check=True, timeout=120)
    assert Path("log").read_text() == "earlier\n" + text
