"""Works out how a table writes its numbers and dates."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.data.dates import day_orders, looks_like_date
from bakeoff.data.numbers import decimal_marks, looks_like_number
from bakeoff.data.table import Table
from bakeoff.study import Reading

_CELLS_A_COLUMN, _CELLS = 300, 300_000
_ENOUGH_COLUMNS = 1_000
_STRAY_SHARE = 0.1
T = TypeVar("T")


def style_of(
    table: Table,
    reading: Reading,
    training: Style | None = None,
    names: Collection[str] | None = None,
) -> Style:
    """What the user said, else what the table's columns agree on, else what held in training.

    With `names`, only those columns are asked.
    """
    style = training or Style()
    if (style.decimal, table.separator) in ((",", ","), (".", ";")):
        style = replace(style, decimal=None, decimal_is_stated=False)
    numbers, dates = _written_values(table, names)
    marked = numbers[cells.matches(numbers, "[.,]")]
    decimal, decimal_is_stated = _settle(
        reading.decimal, decimal_marks(marked), len(marked), style.decimal, style.decimal_is_stated
    )
    day_first, day_first_is_stated = _settle(
        reading.day_first, day_orders(dates), len(dates), style.day_first, style.day_first_is_stated
    )
    # Where cells are not parted by semicolons, a lone 1.234 has a decimal point; 1,234 stays open.
    if decimal is None and table.separator != ";" and not cells.matches(marked, r"\d,\d{3}").any():
        decimal = "."
    return Style(decimal, day_first, decimal_is_stated, day_first_is_stated, style.format_1)


def _written_values(table: Table, names: Collection[str] | None) -> tuple[pd.Series, pd.Series]:
    """Some cells of every column that holds numbers as text, and of those that hold dates."""
    numbers, dates = [cells.NO_CELLS], [cells.NO_CELLS]
    count = min(_CELLS_A_COLUMN, _CELLS // table.frame.shape[1])
    for name in table.frame.columns if names is None else filter(table.frame.__contains__, names):
        column = table.frame[name]
        # In a wide table, yet another column of plain numbers is not worth the time.
        if len(numbers) > _ENOUGH_COLUMNS and cells.plain_numbers(column) is not None:
            continue
        if cells.is_textual(column) and cells.is_flat(column):
            typed = cells.typed_numbers(column)
            text = cells.sample_of(column[~typed] if typed.any() else column).iloc[:count]
            if looks_like_number(text).sum() > 0.9 * len(text):
                numbers.append(text)
            elif looks_like_date(text).sum() > 0.9 * len(text):
                dates.append(text)
    return pd.concat(numbers, ignore_index=True), pd.concat(dates, ignore_index=True)


def _settle(
    given: T | None, shown: Mapping[T, pd.Series], count: int, earlier: T | None, was_stated: bool
) -> tuple[T | None, bool]:
    """A convention, and whether the user stated it. In a new file, stray cells do not undo that."""
    if given is not None:
        return given, True
    against = sum(len(found) for way, found in shown.items() if way != earlier)
    if was_stated and against <= _STRAY_SHARE * count:
        return earlier, True
    return next(iter(shown)) if len(shown) == 1 else earlier, False
