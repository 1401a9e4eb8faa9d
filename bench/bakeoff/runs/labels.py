"""A model's outputs as the columns that users read, with labels as they were typed."""

from typing import Any

import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.targets import Target
from bakeoff.metrics.predictions import decide


def value_columns(target: Target, prefix: str, values: Array) -> dict[str, Any]:
    """One column called `prefix`, or with several targets `prefix_<target>` for each."""
    columns = {}
    for index, column in enumerate(values.reshape(len(values), -1).T):
        name = prefix if len(target.names) == 1 else f"{prefix}_{target.names[index]}"
        columns[name] = (
            pd.Series(target.classes[index]).array.take(column) if target.classes else column
        )
    return columns


def prediction_columns(target: Target, outputs: Array, threshold: float) -> dict[str, Any]:
    columns = value_columns(target, "prediction", decide(target.task, outputs, threshold))
    if target.task == "regression":
        return columns
    names = target.names if target.task == "multilabel" else target.classes[0]
    return columns | {
        f"proba_{name}": column for name, column in zip(names, outputs.T, strict=True)
    }
