"""A better model in half the time: our test error over a peer's, on the same rows and cores."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error

import bakeoff
from bakeoff.arrays import Array
from bakeoff.data.loading import load_dataset
from bakeoff.data.splits import make_split
from bakeoff.processes import LocalCluster
from bakeoff.study import build_study
from peers import tuners
from peers.harness import RESULTS, RUNS, Case, Row, in_new_process
from peers.tuners import Problem
from tables import table_file, table_task

GROUPS = {
    "held back": ("titanic", "phoneme", "ames", "adult"),
    "development": ("pima", "telco", "california", "letter"),
}
# FLAML's linear learner fails under today's scikit-learn.
_ALL_LEARNERS = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth"]
_TARGET = "_target"
_LONGEST_BUDGET = 60


def table_problem(data: str, seed: int) -> tuple[Problem, Array]:
    """Every side gets the table without its IDs and constant columns."""
    path, target = table_file(data)
    study = build_study({"name": data}, path=path, target=target, task=table_task(data))
    dataset = load_dataset(study)
    split, schema = make_split(dataset, study.split, seed), dataset.schema
    names = [column.name for column in schema.columns]
    frame = pd.read_csv(
        path,
        names=names,
        header=0 if schema.has_header else None,
        skipinitialspace=True,
        na_values="?",
    )
    frame = frame.iloc[dataset.numbering][[column.name for column in schema.inputs]].add_prefix(
        "x_"
    )
    # Libraries differ in which of pandas's string types they take; all take this one.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("str").columns, object))
    y = dataset.rows.y.ravel()
    classes = len(dataset.target.classes[0]) if dataset.target.classes else 0
    return Problem(frame.iloc[split.train], y[split.train], frame.iloc[split.test], classes), y[
        split.test
    ]


def peer_error(problem: Problem, truth: Array, outputs: Array) -> float:
    outputs = np.asarray(outputs, float)
    if not problem.classes:
        return float(root_mean_squared_error(truth, outputs))
    chances = outputs / outputs.sum(axis=1, keepdims=True)
    return float(log_loss(truth, chances, labels=range(problem.classes)))


def _peer(problem: Problem, truth: Array, result: tuple[Array, float]) -> Row:
    return {"error": peer_error(problem, truth, result[0]), "seconds": result[1]}


def _ours(problem: Problem, truth: Array, models: str, budget: float) -> Row:
    # As with the peers, new processes: no trace is left from an earlier case.
    LocalCluster.stop_spare()
    run = bakeoff.compare(
        problem.train.assign(**{_TARGET: problem.y}),
        target=_TARGET,
        test=problem.test.assign(**{_TARGET: truth}),
        metric="log_loss" if problem.classes else "rmse",
        models=models,
        budget=budget,
        out=RUNS / "quality",
        fresh=True,
        report=False,
        quiet=True,
    )
    seconds = (
        run.summary.query("model != 'blend'")[["search_seconds", "fit_seconds"]].to_numpy().sum()
    )
    return {"error": run.summary.set_index("model")["score"][run.best], "seconds": seconds}


def _realmlp(problem: Problem) -> tuple[Array, float]:
    python = os.environ.get("REALMLP_PYTHON") or sys.exit(
        "set REALMLP_PYTHON to a Python that has pytabkit"
    )
    with TemporaryDirectory() as name:
        folder = Path(name)
        pd.concat([problem.train, problem.test]).to_csv(folder / "rows.csv", index=False)
        np.save(folder / "y.npy", problem.y)
        script = Path(__file__).with_name("realmlp.py")
        subprocess.run(
            [python, "-P", script, folder, str(problem.classes)],
            check=True,
            cwd=folder,
            capture_output=True,
        )
        return np.load(folder / "outputs.npy"), float((folder / "seconds.txt").read_text())


def _measure(contest: str, data: str, seed: int) -> list[Row]:
    problem, truth = table_problem(data, seed)
    ours = partial(_ours, problem, truth)

    def peer(tuner: Any, *arguments: Any) -> Row:
        return _peer(problem, truth, in_new_process(tuner, problem, *arguments))

    if contest == "mlp":
        mine = ours("mlp", 15)
        pairs = {
            "Optuna with Keras": (mine, peer(tuners.optuna_keras, 30)),
            "KerasTuner": (mine, peer(tuners.keras_tuner, 30)),
        }
    elif contest == "xgboost":
        pairs = {"FLAML's XGBoost": (ours("xgboost", 15), peer(tuners.flaml, 30, ["xgboost"]))}
    elif contest == "best":
        pairs = {"FLAML": (ours("mlp,xgboost,linear", 10), peer(tuners.flaml, 60, _ALL_LEARNERS))}
    elif contest == "realmlp":
        theirs = _peer(problem, truth, _realmlp(problem))
        pairs = {"RealMLP": (ours("mlp", min(theirs["seconds"] / 2, _LONGEST_BUDGET)), theirs)}
    else:
        pairs = {}
        for model in ("mlp", "xgboost"):
            short, middle, long = (ours(model, budget) for budget in (5, 15, _LONGEST_BUDGET))
            pairs |= {
                f"{model}: 15 s against 5": (middle, short),
                f"{model}: 60 s against 15": (long, middle),
            }
    return [
        {"against": name, "ratio": mine["error"] / theirs["error"]}
        | {f"our_{key}": value for key, value in mine.items()}
        | {f"their_{key}": value for key, value in theirs.items()}
        for name, (mine, theirs) in pairs.items()
    ]


def cases() -> Iterator[Case]:
    for seed, (group, names) in product((0, 1), GROUPS.items()):
        contests = ["mlp", "xgboost", "best", "realmlp"]
        contests += ["budgets"] * (seed == 0 and group == "held back")
        for contest, data in product(contests, names):
            keys = {"group": group, "contest": contest, "data": data, "split": seed}
            yield Case(keys, partial(_measure, contest, data, seed))


def summarise() -> None:
    ratios = pd.read_csv(RESULTS / "quality.csv").groupby(["group", "against"])["ratio"]
    print(ratios.agg(cases="size", geometric_mean=gmean).to_string(float_format="{:.3f}".format))
