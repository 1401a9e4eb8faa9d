"""Real signals to real processes."""

import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from helpers import ROOT, assert_same_results, churn_table, cli, ended_trials, start, wait_for

STUDY = """
trials = 12
metric = "log_loss"
[data]
path = "rows.csv"
target = "churn"
[split]
folds = 3
[models.xgboost]
[models.slow]
estimator = "faulty:Faulty"
params = { pause = 0.03, C = { low = 1e-3, high = 10.0, log = true } }
"""


def prepare(folder, study):
    churn_table().to_csv(folder / "rows.csv", index=False)
    shutil.copy(ROOT / "tests/faulty.py", folder)
    (folder / "study.toml").write_text(study)
    command = ["run", folder / "study.toml", "--workers", 2, "--no-report", "--out"]
    began = time.monotonic()
    assert cli(*command, folder / "unbroken").returncode == 0
    return command, folder / "unbroken", time.monotonic() - began


def stop(process, number):
    """Sends the signal as a terminal or an administrator would, and sees that no worker lives on."""
    family = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    errors = process.communicate(timeout=60)[1]

    def is_gone(member):
        try:
            return member.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(is_gone, family)), 30)
    return errors


@pytest.mark.slow
def test_a_run_that_is_stopped_in_every_way_equals_an_unbroken_one(tmp_path):
    command, unbroken, _ = prepare(tmp_path, STUDY)
    kept = set()
    for number, trials in (
        (signal.SIGKILL, 2),
        (signal.SIGINT, 7),
        (signal.SIGKILL, 12),
        (signal.SIGTERM, 16),
    ):
        process = start(*command, "run")
        wait_for(lambda: len(ended_trials("run")) >= trials)
        errors = stop(process, number)
        assert "Warning" not in errors
        if number != signal.SIGKILL:
            assert (process.returncode, "carries on" in errors, "Traceback" in errors) == (
                130,
                True,
                False,
            ), errors
        assert kept <= set(ended_trials("run"))
        kept = set(ended_trials("run"))
    assert cli(*command, "run").returncode == 0
    assert kept <= set(ended_trials("run"))
    assert_same_results("run", unbroken)


@pytest.mark.chaos
def test_thirty_kills_at_random_moments(tmp_path):
    command, unbroken, seconds = prepare(tmp_path, STUDY + "[models.mlp.params]\nepochs = 3\n")
    rng, kills, runs = np.random.default_rng(0), 0, 0
    while kills < 30:
        runs += 1
        folder, kept = Path(f"run-{runs}"), set()
        while True:
            process = start(*command, folder)
            # Most moments fall after the imports, where there is something to lose.
            if rng.random() < 0.9:
                count = len(kept)
                wait_for(
                    lambda: (
                        len(ended_trials(folder)) > count
                        or count == 36
                        or process.poll() is not None
                    )
                )
            moment = time.monotonic() + rng.exponential(seconds / 25)
            wait_for(lambda: time.monotonic() > moment or process.poll() is not None)
            if process.poll() is None and kills < 30 and len(kept) < 36:
                stop(process, signal.SIGKILL)
                kills += 1
            else:
                assert process.wait(120) == 0, process.communicate()
                break
            assert kept <= set(ended_trials(folder))
            kept = set(ended_trials(folder))
        assert_same_results(folder, unbroken)
