"""The rows as a user's own model asks for them: as a typed frame, or as the array that was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.categories import category_keys
from bakeoff.data.cells import Style
from bakeoff.data.columns import Column
from bakeoff.data.numbers import BOOLEANS, read_numbers
from bakeoff.errors import BadInput


def as_prose(column: pd.Series, style: Style) -> pd.Series:
    """A text column with composed accents, and "" where it is missing."""
    text = cells.as_text(column) if style.format_1 else cells.as_text(column).str.normalize("NFC")
    return text.mask(cells.is_missing(text), "")


@dataclass(frozen=True)
class FrameForm:
    """What makes new rows look like the training rows, however they were spelled."""

    spellings: dict[str, dict[str, Any]]
    """For each column of words: the commonest way in which the training rows wrote each value."""
    categorical: tuple[str, ...]
    """The columns that came with pandas's category type."""

    @classmethod
    def of(cls, frame: pd.DataFrame, inputs: Sequence[Column], style: Style) -> Self:
        spellings, categorical = {}, []
        for column in inputs:
            series = frame[column.name]
            is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
            if column.kind not in ("category", "boolean"):
                continue
            written = (series if is_categorical else cells.as_text(series)).value_counts().index
            words = pd.Series(written.tolist(), dtype=object)
            if column.kind == "category":
                codes, keys = category_keys(words, column.case, style)
                pairs = zip((keys[code] for code in codes), words, strict=True)
            else:
                # True and False are not words, since pandas reads them as booleans.
                words = words[words.astype("str").str.lower().isin(["yes", "no", "y", "n"])]
                pairs = zip((str(BOOLEANS[word.lower()]) for word in words), words, strict=True)
            usual = {key: word for key, word in reversed(list(pairs)) if key}
            if usual or column.kind == "category":
                plain = (str, int, float)
                spellings[column.name] = {
                    key: usual[key] if isinstance(usual[key], plain) else str(usual[key])
                    for key in sorted(usual)
                }
                categorical += [column.name] * (is_categorical and column.kind == "category")
        return cls(spellings, tuple(categorical))

    def build(
        self, frame: pd.DataFrame, inputs: Sequence[Column], values: dict[str, Array], style: Style
    ) -> pd.DataFrame:
        """`values` holds the columns that were read as numbers."""
        columns = {
            column.name: self._typed(column, frame[column.name], values.get(column.name), style)
            for column in inputs
        }
        return pd.DataFrame(columns)

    def _typed(self, column: Column, series: pd.Series, values: Array | None, style: Style) -> Any:
        usual = self.spellings.get(column.name, {})
        if column.kind == "text":
            return as_prose(series, style).array
        if values is None:
            codes, keys = category_keys(series, column.case, style)
            written = cells.as_text(series).iloc[np.unique(codes, return_index=True)[1]]
            words = [
                usual.get(key, word) if key else None
                for key, word in zip(keys, written, strict=True)
            ]
            if column.name not in self.categorical:
                return pd.array(words, "str")[codes]
            levels = pd.Index(list(usual.values()))
            return pd.Categorical.from_codes(levels.get_indexer(words)[codes], levels)
        if column.kind == "date":
            return pd.to_datetime(values, unit="D").round("ms").as_unit("us")
        if usual:
            return (
                pd.Series(values)
                .map({float(key): word for key, word in usual.items()})
                .astype("str")
                .array
            )
        return values


@dataclass(frozen=True)
class ArrayForm:
    """Every column that has no other role, IDs and constants included, in the shape that it came in."""

    columns: tuple[str, ...]
    row_shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Sequence[Column], given: Any) -> Self:
        kinds = ("target", "dropped", "group", "weight")
        chosen = [column for column in columns if column.kind not in kinds]
        names = tuple(column.name for column in chosen)
        row_shape = (len(names),)
        if isinstance(given, np.ndarray | list | pd.Series):
            shape = np.shape(given[:1])[1:]
            row_shape = shape if np.prod(shape) == len(names) else row_shape
        dtypes = set(frame.dtypes[list(names)])
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return cls(names, row_shape, np.result_type(*dtypes).name)
        is_worded = any(column.kind in ("category", "text", "date") for column in chosen)
        return cls(names, row_shape, "object" if is_worded else "float64")

    def build(self, frame: pd.DataFrame, style: Style) -> Array:
        if lacking := [name for name in self.columns if name not in frame.columns]:
            raise BadInput(f"the rows lack the column {lacking[0]!r}, which the model needs")
        chosen = frame[list(self.columns)]
        if self.dtype == "object":
            array = chosen.to_numpy(object)
        elif all(
            isinstance(dtype, np.dtype) and types.is_numeric_dtype(dtype) for dtype in chosen.dtypes
        ):
            array = chosen.to_numpy()
        else:
            array = np.column_stack([_numbers(series, style) for _, series in chosen.items()])
        with np.errstate(invalid="ignore"):
            cast = array.astype(self.dtype)
        # Whole numbers in training are no reason to cut the decimals off new ones.
        keeps_values = cast.dtype.kind in "fO" or np.array_equal(cast, array)
        return np.ascontiguousarray(cast if keeps_values else array).reshape(
            len(frame), *self.row_shape
        )


def _numbers(series: pd.Series, style: Style) -> Array:
    values, unread = read_numbers(series, style, boolean=True)
    if len(unread):
        raise BadInput(
            f'input = "array" needs numbers, but column {series.name!r} holds {unread.iloc[0][:30]!r}; '
            "leave it out with --drop"
        )
    return values
