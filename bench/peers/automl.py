"""`--time-limit` against AutoGluon, and against itself with more time, on the same rows and cores."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import gmean

import bakeoff
from peers.autogluon_fit import TARGET, TIMED_ROWS
from peers.harness import RESULTS, RUNS, Case, Row, command, timed
from peers.problems import peer_error, table_problem
from tables import HELD_BACK, development_tables

_PEER = "AutoGluon, 60 s"


def _measure(data: str, limit: int | None) -> list[Row]:
    """Ours under a limit, as a whole command; or with None, the peer."""
    problem, truth = table_problem(data, seed=0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        problem.train.assign(**{TARGET: problem.y}).to_parquet(
            folder / "train.parquet", index=False
        )
        if limit is None:
            problem.test.to_parquet(folder / "test.parquet", index=False)
            python = os.environ.get("AUTOGLUON_PYTHON") or sys.exit(
                "set AUTOGLUON_PYTHON to a Python that has AutoGluon"
            )
            script = Path(__file__).with_name("autogluon_fit.py")
            subprocess.run(
                [python, "-P", script, folder, str(problem.classes), "60"],
                check=True,
                capture_output=True,
            )
            error = peer_error(problem, truth, np.load(folder / "outputs.npy"))
            return [{"error": error} | json.loads((folder / "facts.json").read_text())]
        problem.test.assign(**{TARGET: truth}).to_parquet(folder / "test.parquet", index=False)
        flags = (
            "--target",
            TARGET,
            "--test",
            folder / "test.parquet",
            "--metric",
            "log_loss" if problem.classes else "rmse",
        )
        took = command(
            "run",
            folder / "train.parquet",
            *flags,
            "--time-limit",
            limit,
            "--no-report",
            "--fresh",
            "--out",
            RUNS / "automl",
        )
    run = bakeoff.load(RUNS / "automl")
    return [
        {
            "error": peer_error(
                problem,
                truth,
                run.predict(problem.test)
                .filter(regex="^proba_" if problem.classes else "^prediction")
                .sort_index(axis=1, key=_class_numbers)
                .to_numpy()
                .squeeze(),
            ),
            "seconds": took["command_seconds"],
            "megabytes": sum(
                file.stat().st_size for file in (run.path / "models" / run.best).iterdir()
            )
            / 1e6,
            "predict_seconds": timed(
                run.predict, problem.test.sample(TIMED_ROWS, replace=True, random_state=0)
            ),
        }
    ]


def _class_numbers(columns: pd.Index) -> pd.Index:
    return columns.map(lambda name: int(name.partition("_")[2] or 0))


def cases() -> Iterator[Case]:
    groups = {
        "held back": (HELD_BACK, (None, 30, 10)),
        "development": (development_tables(), (None, 10, 30, 90)),
    }
    for group, (names, limits) in groups.items():
        for data in names:
            for limit in limits:
                keys = {"group": group, "data": data, "side": f"{limit} s" if limit else _PEER}
                yield Case(keys, partial(_measure, data, limit))


def summarise() -> None:
    errors = pd.read_csv(RESULTS / "automl.csv").pivot_table("error", ["group", "data"], "side")
    if _PEER in errors:
        ratios = (
            errors.drop(columns=_PEER)
            .div(errors[_PEER], axis=0)
            .stack()
            .dropna()
            .groupby(["group", "side"])
        )
        figures = ratios.agg(
            tables="size", geometric_mean=gmean, won=lambda ratio: (ratio < 1).sum(), worst="max"
        )
        print(figures.to_string(float_format="{:.3f}".format))
