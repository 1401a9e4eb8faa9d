"""A table's training and test rows in a form that every tool takes, and one measure of error for all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from bakeoff.arrays import Array
from bakeoff.data.loading import load_dataset
from bakeoff.data.splits import make_split
from bakeoff.study import build_study
from tables import table_file, table_task


@dataclass(frozen=True)
class Problem:
    train: pd.DataFrame
    y: Array
    test: pd.DataFrame
    classes: int
    """0 for regression."""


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
