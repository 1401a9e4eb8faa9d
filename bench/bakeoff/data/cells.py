"""What the readers of numbers, dates and categories share: cells as text, and the marks for missing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from pyarrow import compute

from bakeoff.arrays import Array

MISSING = frozenset({
    "", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "?", "-",
    "--", "\u2013", "\u2014", ".", "#n/a", "#n/a n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!",
    "#null!", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "\\n",
})  # fmt: skip
_MISSING_ARRAY, _NO_TEXT = pa.array(sorted(MISSING)), pa.scalar(None, pa.large_string())
_EMPTY = pa.scalar("", pa.large_string())
UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
"""A character of Thai, Japanese or Chinese."""
NO_CELLS = pd.Series([], dtype="str")
_SAMPLE = 2_000


@dataclass(frozen=True)
class Style:
    """How a file writes numbers and dates, for the cells that do not show it themselves."""

    decimal: str | None = None
    day_first: bool | None = None
    decimal_is_stated: bool = False
    """The user gave it, so a cell that shows otherwise is unreadable."""
    day_first_is_stated: bool = False
    format_1: bool = False
    """Cells mean what they did to a model of that format: 12% is 12, times are in UTC, "None" is a
    category, T among numbers is 1, and accents stay as they were typed."""


def is_textual(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufmM"


def is_flat(column: pd.Series) -> bool:
    """Whether each cell is one value, and no list, struct or bytes."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.head(_SAMPLE).astype(object)
    kinds = set(map(type, column.tolist())) if types.is_object_dtype(column) else ()
    return column.dtype.kind != "S" and not any(
        issubclass(kind, list | tuple | set | dict | bytes | np.ndarray) for kind in kinds
    )


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with "" where nothing is."""
    text = column.astype("str")
    return (text.fillna("") if text.hasnans else text).str.strip()


def distinct(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's index into a list of trimmed spellings. For one row, pandas's own way takes a millisecond."""
    text = column if isinstance(column.dtype, pd.StringDtype) else as_text(column)
    codes, spellings = text.array.factorize(use_na_sentinel=False)
    return codes, [word.strip() if isinstance(word, str) else "" for word in spellings.tolist()]


def typed_numbers(column: pd.Series) -> Array:
    """Which cells of a column of mixed objects are numbers already, and must not be read as text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        by_level = np.append(typed_numbers(pd.Series(column.cat.categories)), False)
        return np.asarray(by_level[column.cat.codes])
    if not types.is_object_dtype(column):
        return np.full(len(column), types.is_numeric_dtype(column))
    return np.array([isinstance(cell, Number | np.bool_) for cell in column.tolist()], bool)


def is_missing(text: pd.Series) -> pd.Series:
    # pandas's own `isin` converts the marks anew for each column, which wide tables feel.
    found = compute.is_in(compute.utf8_lower(pa.array(text.array)), _MISSING_ARRAY)
    return pd.Series(found.to_numpy(zero_copy_only=False), text.index)


def as_floats(text: pd.Series) -> Array:
    cells = pa.array(text.array)
    filled = compute.if_else(compute.equal(cells, _EMPTY), _NO_TEXT, cells)
    return np.asarray(filled.cast(pa.float64()).to_numpy(zero_copy_only=False))


def plain_numbers(column: pd.Series) -> Array | None:
    """The values, if all are written as a program would. Far quicker than any pattern."""
    with suppress(pa.ArrowInvalid):
        return as_floats(column) if isinstance(column.dtype, pd.StringDtype) else None
    return None


def sample_of(column: pd.Series) -> pd.Series:
    """The filled cells among some that are spread over the column, as text."""
    step = len(column) // _SAMPLE
    if step > 1 and len(some := _filled(column.iloc[::step])) >= _SAMPLE // 10:
        return some
    return _filled(column)


def _filled(column: pd.Series) -> pd.Series:
    if (plain := plain_numbers(column)) is not None:
        return column[~np.isnan(plain)] if np.isnan(plain).any() else column
    text = as_text(column)
    return text[~is_missing(text)]


def matches(text: pd.Series, pattern: str) -> Array:
    """Which cells hold the pattern somewhere, at a tenth of pandas's cost for a short column."""
    found = compute.match_substring_regex(pa.array(text.array), pattern)
    return np.asarray(found.fill_null(False).to_numpy(zero_copy_only=False))


def read_distinct(
    column: pd.Series, parse: Callable[[pd.Series], Array]
) -> tuple[Array, pd.Series]:
    """Parses each spelling once. Gives the values, NaN where missing, and the unreadable cells."""
    text = as_text(column)
    codes, spellings = pd.factorize(text)
    once = pd.Series(spellings, name=column.name)
    values = parse(once)
    return values[codes], text[(np.isnan(values) & ~is_missing(once).to_numpy())[codes]]
