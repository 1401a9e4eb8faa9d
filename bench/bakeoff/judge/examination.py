"""The one look at the test rows: a worker opens the saved model, as a user would, and predicts."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset, Labelled
from bakeoff.data.features import Features, Slot
from bakeoff.metrics.answers import Answers
from bakeoff.metrics.metric import Metric
from bakeoff.models.base import Contender
from bakeoff.models.exported import ExportedModel, Files

_MOST_COLUMNS, _MATRIX_COLUMNS = 100, 25
_RANKING_ROWS = 5_000
_IMPORTANCE_SECONDS = 1.5
_IMPORTANCE_ROWS = (100, 2_000)
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 8_192, 1_000_000
GRID_SIDE, _LINE_POINTS = 48, 400


@dataclass(frozen=True)
class Examined:
    outputs: Array
    seconds: float


def columns_to_explain(dataset: Dataset, train: Labelled) -> dict[str, Slot]:
    """All of a table's columns; of very many, those that go most with the training target."""
    if dataset.schema.matrix_width is None:
        slots = dataset.schema.slots()
        if len(slots) <= _MOST_COLUMNS:
            return slots
        numbers = train.features.numbers[:_RANKING_ROWS]
        target = pd.Series(train.y.reshape(len(train), -1)[:_RANKING_ROWS, 0])
        blocks = np.array_split(numbers, 1 + numbers.size // _CELLS_AT_ONCE, axis=1)
        with np.errstate(all="ignore"):
            links = [pd.DataFrame(block).corrwith(target).to_numpy(float) for block in blocks]
        link = np.nan_to_num(np.abs(np.concatenate(links)))
        ranked = sorted(
            slots,
            key=lambda name: -link[slots[name].start] if slots[name].block == "numbers" else -1,
        )
        return {name: slots[name] for name in ranked[:_MOST_COLUMNS]}
    present = sparse.csr_array(train.features.counts[0] != 0, dtype=float)
    wanted = train.y if train.y.ndim == 2 else train.y[:, None] == np.arange(dataset.target.outputs)
    together = present.T @ (wanted - wanted.mean(axis=0))
    seen = present.sum(axis=0)
    strength = (together**2).sum(axis=1) / (1 + seen * (1 - seen / len(train)))
    names = dataset.column_names
    chosen = np.argsort(-strength, kind="stable")[:_MATRIX_COLUMNS].tolist()
    return {names[at] if names else f"column {at}": Slot("matrix", at, at + 1) for at in chosen}


def input_grid(dataset: Dataset, train: Array) -> Features | None:
    inputs = dataset.schema.inputs
    drawable = len(inputs) == 1 or (
        len(inputs) == 2 and dataset.target.task in ("binary", "multiclass")
    )
    if not drawable or len(dataset.target.names) > 1 or any(one.kind != "number" for one in inputs):
        return None
    numbers = dataset.rows.features.numbers[train]
    if np.isnan(numbers).all(axis=0).any():
        return None
    low, high = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
    if (high == low).any():
        return None
    margin = (high - low) * (0.1 if len(inputs) == 2 else 0.02)
    axes = np.linspace(
        low - margin, high + margin, GRID_SIDE if len(inputs) == 2 else _LINE_POINTS
    ).T
    points = np.column_stack([one.ravel() for one in np.meshgrid(*axes)])
    return Features(points, np.empty((len(points), 0), np.uint64))


def _open(files: Files) -> ExportedModel:
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return ExportedModel.load(Path(folder), trust=True)


def examine(run: str, files: Files, test: Features) -> Examined:
    model = _open(files)
    # The first call compiles, which a model in use does only once.
    model.predict(test.take(slice(1)))
    began = time.monotonic()
    outputs = model.predict(test)
    return Examined(outputs, time.monotonic() - began)


def predict_grid(run: str, files: Files, grid: Features) -> Array:
    return _open(files).predict(grid)


def gallery(run: str, contender: Contender, choices: dict[str, list[Any]]) -> dict[str, Any]:
    return contender.gallery(choices)


def importances(
    run: str,
    files: Files,
    test: Labelled,
    examined: Examined,
    slots: dict[str, Slot],
    smooth: Metric,
) -> dict[str, float]:
    """How much worse the smooth metric gets when one column is shuffled, on as many rows as are quick."""
    model, features, rng = _open(files), test.features, np.random.default_rng(0)
    cells = features.numbers.size + features.categories.size
    cells += sum(block.nnz for block in features.counts) + examined.outputs.size
    at_once = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE * len(test) // cells)
    quick = _IMPORTANCE_SECONDS * len(test) / (examined.seconds * len(slots) + 1e-9)
    chosen = rng.permutation(len(test))[: int(np.clip(min(quick, at_once), *_IMPORTANCE_ROWS))]
    rows, order = test.take(chosen), rng.permutation(len(chosen))
    answers = Answers(model.members[0].task, rows.y, examined.outputs[chosen], rows.weight)
    columns, step, scores = list(slots.values()), max(1, at_once // len(chosen)), []
    for start in range(0, len(columns), step):
        batch = [rows.features.shuffled(slot, order) for slot in columns[start : start + step]]
        shuffled = np.split(model.predict(Features.stack(batch)), len(batch))
        scores += [smooth.score(replace(answers, outputs=outputs)) for outputs in shuffled]
    plain = smooth.score(answers)
    return {name: smooth.sign * (plain - score) for name, score in zip(slots, scores, strict=True)}
