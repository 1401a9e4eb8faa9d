"""Permutation importance: how much worse a model gets when one column is shuffled."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset, LabelledRows
from bakeoff.data.features import Features, Slot
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.ensemble import Ensemble, Files

_MOST_COLUMNS, _MATRIX_COLUMNS = 100, 25
_RANKING_ROWS = 5_000
_IMPORTANCE_SECONDS = 1.5
_IMPORTANCE_ROWS = (100, 2_000)
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 8_192, 1_000_000


def columns_to_explain(dataset: Dataset, train: LabelledRows) -> dict[str, Slot]:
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
    return {
        names[at] if names else f"column {at}": Slot("matrix", at, at + 1, place=at)
        for at in chosen
    }


def importances(
    run: str,
    files: Files,
    test: LabelledRows,
    outputs: Array,
    seconds: float,
    slots: dict[str, Slot],
    smooth: Metric,
) -> dict[str, float]:
    """In a worker, on as many rows as are quick. `outputs` for all test rows took `seconds`."""
    model, features, rng = Ensemble.from_files(files), test.features, np.random.default_rng(0)
    cells = features.numbers.size + features.categories.size
    cells += sum(block.nnz for block in features.counts) + outputs.size
    at_once = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE * len(test) // cells)
    quick = _IMPORTANCE_SECONDS * len(test) / (seconds * len(slots) + 1e-9)
    chosen = rng.permutation(len(test))[: int(np.clip(min(quick, at_once), *_IMPORTANCE_ROWS))]
    rows, order = test.take(chosen), rng.permutation(len(chosen))
    predictions = Predictions(model.members[0].target.task, rows.y, outputs[chosen], rows.weight)
    columns, step, scores = list(slots.values()), max(1, at_once // len(chosen)), []
    for start in range(0, len(columns), step):
        batch = [rows.features.shuffled(slot, order) for slot in columns[start : start + step]]
        shuffled = np.split(model.predict(Features.stack(batch)), len(batch))
        scores += [smooth.score(replace(predictions, outputs=changed)) for changed in shuffled]
    plain = smooth.score(predictions)
    return {name: smooth.sign * (plain - score) for name, score in zip(slots, scores, strict=True)}
