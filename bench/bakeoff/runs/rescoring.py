"""Scores a run's stored models on newly labelled rows."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.beside import target_frames
from bakeoff.data.loading import read_role, rows_with_target
from bakeoff.data.targets import Target, encode_target, with_test_classes
from bakeoff.errors import BadInput
from bakeoff.evaluation.intervals import PairedBootstrap
from bakeoff.evaluation.own_metric import OwnMetric
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.ensemble import Ensemble
from bakeoff.runs.new_rows import NewRows


def score_models(
    models: Mapping[str, Ensemble], rows: NewRows, y: Any, target: Target, metric: Metric
) -> pd.DataFrame:
    """`y` holds the targets if the rows do not."""
    notes: list[str] = []
    given = _targets(rows, y, target)
    known = rows_with_target(given, list(target.names), notes)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    places = given.index.get_indexer(known.index)
    target = with_test_classes(target, known)
    if isinstance(own := metric.function, OwnMetric) and own.labels:
        metric = replace(metric, function=replace(own, labels=target.classes[0]))
    truth, features = encode_target(target, known, rows.style), rows.features.take(places)
    if metric.domain and metric.domain.excludes(truth).any():
        raise BadInput(f"the metric {metric.name} needs a target {metric.domain.needs}")
    weight, groups = (_role(rows, role, places) for role in ("weight", "group"))
    predictions = {}
    for name, model in models.items():
        outputs = model.predict(features, in_parallel=True)
        # No model gives a chance to a class that training never saw.
        outputs = np.pad(outputs, ((0, 0), (0, target.outputs - outputs.shape[1])))
        predictions[name] = [Predictions(target.task, truth, outputs, weight, model.threshold)]
    bootstrap = PairedBootstrap(metric, predictions, groups, overlap=None)
    if not all(np.isfinite(scores).all() for scores in bootstrap.scores.values()):
        raise BadInput(
            f"{metric.name} cannot be computed on these rows, which are too few or lack a class"
        )
    intervals = {name: bootstrap.score(name) for name in models}
    return pd.DataFrame(
        [
            (name, metric.name, score.value, score.low, score.high, len(truth))
            for name, score in intervals.items()
        ],
        columns=["model", "metric", "score", "ci_low", "ci_high", "rows"],
    )


def _targets(rows: NewRows, y: Any, target: Target) -> pd.DataFrame:
    if y is not None:
        (frame,) = target_frames([(y, None, len(rows.features))], target.kind)
        if frame.shape[1] != len(target.names):
            raise BadInput(f"y has {frame.shape[1]} columns; expected {len(target.names)}")
        return frame.set_axis(list(target.names), axis=1)
    for name in target.names:
        if rows.table is None or name not in rows.table.frame:
            raise BadInput(f"the rows lack the target {name!r}, which scoring needs")
    assert rows.table
    return rows.table.frame[list(target.names)]


def _role(rows: NewRows, role: str, places: Array) -> Array | None:
    if (name := rows.column_of(role)) is None or rows.table is None:
        return None
    if name not in rows.table.frame:
        raise BadInput(f"the rows lack the {role} column {name!r}, which the test scores used")
    return read_role(role, "number", rows.table.frame[name].iloc[places], rows.style)
