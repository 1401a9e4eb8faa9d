"""What Python callers pass beside X: the target, and any groups, times and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.errors import BadInput


def beside(values: Any, X: Any, count: int, what: str) -> pd.DataFrame:
    """The values as a frame whose rows are X's, counted from 0."""
    try:
        frame = pd.DataFrame(values.toarray() if sparse.issparse(values) else values)
    except (ValueError, TypeError):
        raise BadInput(f"{what} must hold a value, or a row of values, for each row of X") from None
    if len(frame) != count:
        raise BadInput(f"X has {count} rows but {what} has {len(frame)}")
    if isinstance(X, pd.DataFrame | pd.Series) and isinstance(values, pd.DataFrame | pd.Series):
        reordered = not frame.index.equals(X.index) and frame.index.isin(X.index).all()
        if reordered and X.index.isin(frame.index).all():
            raise BadInput(
                f"{what} has the index of X in another order. Give {what}.loc[X.index] to match "
                f"the rows by index, or {what}.to_numpy() to match them by position"
            )
    return frame.reset_index(drop=True)


def target_frames(parts: list[tuple[Any, Any, int]], task: str | None) -> list[pd.DataFrame]:
    """From (y, X, rows) of the training and any test rows. One-hot columns become their class."""
    frames = [beside(y, X, count, "y") for y, X, count in parts]
    if task != "regression" and _is_one_hot(frames[0]):
        if not all(map(_is_one_hot, frames[1:])):
            raise BadInput("y is one-hot in the training rows, but not in the test rows")
        return [frame.idxmax(axis=1).to_frame("target") for frame in frames]
    width = frames[0].shape[1]
    unnamed = {at: "target" if width == 1 else f"target_{at}" for at in range(width)}
    return [frame.rename(columns=unnamed).rename(columns=str) for frame in frames]


def _is_one_hot(frame: pd.DataFrame) -> bool:
    is_binary = frame.shape[1] > 1 and frame.isin([0, 1]).all(axis=None)
    return bool(is_binary and (frame.sum(axis=1) == 1).all())


def role_columns(
    parts: list[tuple[Any, int]], arrays: Mapping[str, Any], names: Mapping[str, str | int]
) -> dict[str, list[pd.Series]]:
    """For each (X, rows): the groups, times and weights that are arrays, or levels of X's index.

    With test rows, an array holds the training rows' values and then theirs.
    """
    counts, found = [count for _, count in parts], {}
    for role, values in arrays.items():
        X = parts[0][0] if len(parts) == 1 else None
        column = beside(values, X, sum(counts), role).iloc[:, 0].rename(role)
        found[role] = [
            column.iloc[end - count : end].reset_index(drop=True)
            for count, end in zip(counts, np.cumsum(counts), strict=True)
        ]
    for role, name in names.items():
        frames = [X for X, _ in parts if isinstance(X, pd.DataFrame) and name in X.index.names]
        if len(frames) == len(parts) and name not in frames[0].columns:
            found[role] = [pd.Series(X.index.get_level_values(name)) for X in frames]
    return found
