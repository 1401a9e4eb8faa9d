"""Finds columns that by themselves nearly give the target away."""

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset

_ROWS = 10_000
_BINS = 64
_ERROR_LEFT = 0.05


def giveaway_notes(dataset: Dataset, train: Array) -> list[str]:
    """Looks each column up in one half of the training rows to predict the other half."""
    if len(train) < 60 or len(dataset.schema.inputs) < 2 or len(dataset.target.names) > 1:
        return []
    rows = dataset.rows.take(np.random.default_rng(0).permutation(train)[:_ROWS])
    if dataset.target.task == "regression":
        wanted = pd.Series(rows.y[:, 0]).rank().to_numpy()[:, None]
    else:
        wanted = rows.y[:, None] == np.argsort(-np.bincount(rows.y))[:30]
    wanted = wanted - wanted.mean(axis=0)
    half, notes = len(rows) // 2, []
    for name, slot in dataset.schema.slots().items():
        if slot.block == "counts":
            continue
        values = getattr(rows.features, slot.block)[:, slot.start]
        if slot.block == "numbers" and len(np.unique(values)) > _BINS:
            values = pd.Series(values).rank().to_numpy() * min(_BINS, half // 5) // (len(rows) + 1)
        level = np.unique(values, return_inverse=True)[1]
        sums = np.zeros((level.max() + 1, wanted.shape[1]))
        np.add.at(sums, level[:half], wanted[:half])
        means = sums / np.maximum(np.bincount(level[:half], minlength=len(sums)), 1)[:, None]
        if np.sum((wanted[half:] - means[level[half:]]) ** 2) < _ERROR_LEFT * np.sum(
            wanted[half:] ** 2
        ):
            notes.append(
                f"Column {name!r} by itself nearly gives away the target. "
                "If it is not known when you predict, leave it out with --drop."
            )
    return notes
