"""What each column looked like in training, and how new rows differ from that when a feed has broken."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.dataset import Dataset
from bakeoff.data.features import Features, Slot
from bakeoff.data.schema import Schema

Profile = dict[str, dict[str, float]]
_MOST_ROWS = 50_000
_ROWS_FOR_MEDIAN = 10
_MORE_MISSING, _CHANCE = 0.15, 1e-6


def _is_missing(features: Features, slot: Slot) -> Array:
    if slot.block == "counts":
        return np.asarray(np.diff(features.counts[slot.start].indptr) == 0)
    values = getattr(features, slot.block)[:, slot.start]
    return np.asarray(np.isnan(values) if slot.block == "numbers" else values == 0)


def profile_of(dataset: Dataset, train: Array) -> Profile:
    rows = dataset.rows.take(train[:: 1 + len(train) // _MOST_ROWS])
    features = rows.features
    slots, profile = dataset.schema.slots(), Profile()
    for column in dataset.schema.inputs:
        missing = _is_missing(features, slots[column.name])
        profile[column.name] = {"missing": float((missing.sum() + 1) / (len(missing) + 2))}
        if column.kind == "category":
            # Good and Turing: new values are as common as those that occurred once.
            sizes = np.unique(features.categories[:, slots[column.name].start], return_counts=True)[
                1
            ]
            profile[column.name]["unseen"] = float((sizes == 1).sum() / len(missing))
        # Dates, and whatever orders the rows, move on by nature.
        if column.kind in ("number", "duration") and not missing.all():
            values = features.numbers[:, slots[column.name].start]
            if rows.times is None or not np.array_equal(values, rows.times):
                profile[column.name] |= _range_of(values[~missing])
    return profile


def _range_of(values: Array) -> dict[str, float]:
    ends = np.quantile(values, [0, 0.005, 0.995, 1]).tolist()
    sizes = abs(values[values != 0])
    found = dict(zip(("least", "low", "high", "most"), ends, strict=True))
    return found | {"small": float(np.quantile(sizes, 0.02)) if len(sizes) else 0.0}


def broken_columns(
    profile: Profile, schema: Schema, features: Features, frame: pd.DataFrame
) -> Iterator[tuple[str, str]]:
    """The name of each suspect column, and what is wrong with it."""
    for name, slot in schema.slots().items() if profile else ():
        usual, missing = profile[name], _is_missing(features, slot)
        # Cells that could not be read have had their own warning.
        if _is_too_often(missing, usual["missing"]) and _is_too_often(
            _is_blank(frame[name]), usual["missing"]
        ):
            yield (
                name,
                f"{missing.mean():.0%} of the rows have no value, against {usual['missing']:.0%} in training",
            )
        elif (
            "least" in usual
            and (odd := _odd_value(features.numbers[~missing, slot.start], usual)) is not None
        ):
            yield (
                name,
                (
                    f"values such as {odd:.4g} are far from those in training, which were mostly "
                    f"{usual['low']:.4g} to {usual['high']:.4g}. Has its unit changed?"
                ),
            )


def _is_blank(column: pd.Series) -> Array:
    return np.asarray(cells.is_missing(cells.as_text(column)))


def _is_too_often(missing: Array, usual: float) -> bool:
    count = int(missing.sum())
    # One row may always lack a value.
    is_more = count > max(2, (usual + _MORE_MISSING * (1 - usual)) * len(missing))
    return is_more and bool(bdtrc(count - 1, len(missing), usual) < _CHANCE)


def _odd_value(values: Array, usual: Mapping[str, float]) -> float | None:
    """A value that stands for many which are far off. One outlier among many rows is ordinary."""
    span = usual["most"] - usual["least"]
    if not (len(values) and span):
        return None
    is_few = len(values) < _ROWS_FOR_MEDIAN
    beyond = np.maximum(usual["least"] - values, values - usual["most"]) / span
    if len(far := values[beyond > (3 if is_few else 1)]) > max(0.1 * len(values), 1 - is_few):
        return float(far[0])
    if is_few:
        return None
    middle, margin = float(np.median(values)), (usual["high"] - usual["low"]) / 4
    if margin and not usual["low"] - margin <= middle <= usual["high"] + margin:
        return middle
    # In a larger unit, values shrink towards 0, which may well lie inside the range.
    sizes = abs(values[values != 0])
    return (
        float(np.median(sizes))
        if len(sizes) >= _ROWS_FOR_MEDIAN and np.median(sizes) < usual["small"] / 3
        else None
    )
