import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff.data.builtin import Source, fetch
from bakeoff.data.loading import load_dataset
from bakeoff.errors import DataUnavailable
from bakeoff.study import build_study

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "bakeoff"]


def churn_table(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"C-{at:05}" for at in range(rows)],
            "age": rng.integers(18, 80, rows),
            "charge": rng.gamma(2, 700, rows).round(2),
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "paperless": rng.choice(["Yes", "No"], rows),
            "joined": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D")
            ).strftime("%Y-%m-%d"),
        }
    )
    odds = (
        (frame["age"] - 50) / 8 + 2 * (frame["plan"] == "basic") - 1 + rng.logistic(size=rows) / 2
    )
    frame.loc[rng.choice(rows, rows // 30, replace=False), "charge"] = np.nan
    return frame.assign(churn=np.where(odds > 0, "Yes", "No"))


def compare(*data, **settings):
    """A quick, repeatable run."""
    usual = {"models": "linear", "report": False, "quiet": True, "workers": 2}
    return bakeoff.compare(
        *data, **usual | ({} if "budget" in settings else {"trials": 2}) | settings
    )


def load(data, y=None, **settings):
    return load_dataset(build_study({"name": "test"}, **settings), Source(data, y))


def cli(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def start(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs ignore Ctrl-C, and pass that on to their children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def stored_trials(folder):
    """(study, number, state) of each trial in a run's database, also while it is being written."""
    import sqlite3
    from contextlib import closing

    try:
        with closing(sqlite3.connect(f"file:{folder}/optuna.db?mode=ro", uri=True)) as database:
            return database.execute(
                "select study_id, number, state, datetime_complete from trials"
            ).fetchall()
    except sqlite3.OperationalError:
        return []


def ended_trials(folder):
    return [trial for trial in stored_trials(folder) if trial[2] != "RUNNING"]


def assert_same_results(first, other):
    first, other = (
        bakeoff.load(run) if isinstance(run, str | os.PathLike) else run for run in (first, other)
    )
    clock = ["seconds", "ended_at"]
    pd.testing.assert_frame_equal(
        first.trials.drop(columns=clock), other.trials.drop(columns=clock), check_exact=True
    )
    pd.testing.assert_frame_equal(first.predictions, other.predictions, check_exact=True)


def needs(file):
    try:
        fetch(file, download=False)
    except DataUnavailable:
        pytest.skip(f"{file} is not at hand; set BAKEOFF_DATA")
