"""Predictions all over the input space, where it has one or two dimensions, and during training."""

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset
from bakeoff.data.features import Features
from bakeoff.ensembling.planning import MemberConfig
from bakeoff.ensembling.refitting import training_rows
from bakeoff.models.pipeline import model_params, prepare_fit
from bakeoff.search.worker import installed

_GRID_SIDE, _LINE_POINTS = 48, 400


def input_grid(dataset: Dataset, train: Array) -> Features | None:
    schema, target = dataset.schema, dataset.target
    names = tuple(column.name for column in schema.inputs)
    is_drawable = len(names) == 1 or (len(names) == 2 and target.task in ("binary", "multiclass"))
    is_drawable &= len(target.names) == 1 and all(
        column.kind == "number" for column in schema.inputs
    )
    if not is_drawable or (schema.array_form and schema.array_form.columns != names):
        return None
    numbers = dataset.rows.features.numbers[train]
    if np.isnan(numbers).all(axis=0).any():
        return None
    low, high = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
    if (high == low).any():
        return None
    margin, count = (
        ((high - low) * 0.1, _GRID_SIDE) if len(names) == 2 else ((high - low) * 0.02, _LINE_POINTS)
    )
    axes = np.meshgrid(*np.linspace(low - margin, high + margin, count).T)
    points = {name: axis.ravel() for name, axis in zip(names, axes, strict=True)}
    return schema.features(pd.DataFrame(points), schema.style, points)


def drawable(outputs: Array, task: str) -> list[float]:
    """One number a point: the value, the chance of the positive class, or the likeliest class."""
    values = outputs.argmax(axis=1) if task == "multiclass" else outputs[:, -1]
    return [float(f"{value:.4g}") for value in values]


def replayed_outputs(run: str, config: MemberConfig, rows: Features) -> dict[int, Array]:
    """In a worker: trains a member again, and predicts the rows after some of its passes."""
    train, stopping = training_rows(run, config)
    family = config.family
    pipeline, data = prepare_fit(family, installed[run].problem, train, stopping, config.seed)
    X, outputs = pipeline.encoder.transform(rows), {}
    for passes, pipeline.model in family.replay(model_params(family, config.params), data):
        outputs[passes] = pipeline.predict_encoded(X)
    return outputs
