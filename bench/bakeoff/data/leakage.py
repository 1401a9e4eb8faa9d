"""Finds target leakage: columns that by themselves nearly predict the target."""

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.data.dataset import Dataset, LabelledRows
from bakeoff.data.features import row_hashes

_ROWS, _ROWS_OF_A_CLASS = 10_000, 200
_ERROR_LEFT = 0.05
_LEAST_EVIDENCE = 3.0
"""How many changes of the target a column must avoid, since a few are avoided by luck."""
_NAMES_SHOWN = 20


def leakage_notes(dataset: Dataset, train: Array) -> list[str]:
    rows = dataset.rows.take(_sample(dataset, train))
    numeric = dataset.target.task == "regression"
    targets = [
        pd.Series(y).rank().to_numpy() if numeric else y for y in rows.y.reshape(len(rows), -1).T
    ]
    found = dict.fromkeys(name for y in targets for name in _leaking(dataset, rows, y, numeric))
    if not found:
        return []
    names = ", ".join(map(repr, list(found)[:_NAMES_SHOWN]))
    names += f" and {len(found) - _NAMES_SHOWN:,} more" * (len(found) > _NAMES_SHOWN)
    subject = f"Column {names} by itself" if len(found) == 1 else f"Each of the columns {names}"
    return [
        f"{subject} nearly gives away the target. "
        "If it is not known when you predict, leave it out with --drop."
    ]


def _sample(dataset: Dataset, train: Array) -> Array:
    """In random order, and with enough rows of each rare class."""
    order = np.random.default_rng(0).permutation(train)
    kept = np.arange(len(order)) < _ROWS
    if dataset.rows.y.ndim == 1:
        y = pd.Series(dataset.rows.y[order])
        kept |= y.groupby(y).cumcount().to_numpy() < _ROWS_OF_A_CLASS
    return np.asarray(order[kept])


def _leaking(dataset: Dataset, rows: LabelledRows, y: Array, numeric: bool) -> list[str]:
    features, names = rows.features, dataset.column_names
    if dataset.schema.matrix_width is not None:
        columns = _telling_words(features.counts[0], y, numeric)
        return [names[at] if names else f"column {at}" for at in columns.tolist()]
    units = np.arange(len(rows)) if rows.units is None else rows.units
    found = []
    for name, slot in dataset.schema.slots().items():
        if slot.block == "counts":
            block = features.counts[slot.start]
            leaks = len(_telling_words(block, y, numeric)) > 0
            leaks |= _predicts(row_hashes(block), y, units, numeric, ordered=False)
        else:
            parts = getattr(features, slot.block)[:, slot.start : slot.stop].T
            leaks = any(
                _predicts(part, y, units, numeric, slot.block == "numbers") for part in parts
            )
        found += [name] * leaks
    return found


def _predicts(values: Array, y: Array, units: Array, numeric: bool, ordered: bool) -> bool:
    """Whether rows that are neighbours in this column agree on the target, far more than any two do."""
    values = np.nan_to_num(values, nan=np.inf)
    order = np.argsort(values, kind="stable")
    values, y, units = values[order], y[order], units[order]
    if numeric:
        differences, by_chance, borders = np.diff(y) ** 2, 2 * y.var(), 0
    else:
        shares = np.bincount(y) / len(y)
        differences, by_chance = y[1:] != y[:-1], 1 - (shares**2).sum()
        borders = int((shares > 0).sum()) - 1
    # A row's copies, and its group, agree with it whatever the column.
    apart, equal = units[1:] != units[:-1], values[1:] == values[:-1]
    checks = [(apart & equal, 0)] * bool(equal.mean() > 0.3) + [(apart, borders)] * ordered
    for pairs, unavoidable in checks:
        expected = pairs.sum() * by_chance - unavoidable
        evidence = pairs.sum() / 4 if numeric else expected
        left = differences[pairs].sum() - unavoidable
        if (
            evidence >= _LEAST_EVIDENCE * (1 if unavoidable else 3)
            and left < _ERROR_LEFT * expected
        ):
            return True
    return False


def _telling_words(block: Matrix, y: Array, numeric: bool) -> Array:
    """The columns whose presence marks exactly one class, if they tell all classes apart."""
    if numeric:
        return np.zeros(0, int)
    words, word = np.unique(block.indices, return_inverse=True)
    classes = np.repeat(y, np.diff(block.indptr))
    both = sparse.csr_array(
        (np.ones(len(word)), (word, classes)), (len(words), y.max() + 1)
    ).tocoo()
    sizes = np.bincount(y)
    size, seen = sizes[both.col], np.bincount(word)[both.row]
    mistakes = size + seen - 2 * both.data
    smaller = np.minimum(size, len(y) - size)
    marks = (mistakes < _ERROR_LEFT * smaller) & (smaller >= 2 * _LEAST_EVIDENCE)
    complete = len(np.unique(both.col[marks])) >= (sizes > 0).sum() - 1
    return np.asarray(words[np.unique(both.row[marks & complete])])
